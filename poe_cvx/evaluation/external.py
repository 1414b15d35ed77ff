"""Test on answers from outside a study, whose items need not be the study's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from poe_cvx.common.arrays import IntArray
from poe_cvx.common.choices import FEATURELESS_KERNELS
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.comparison_files import ComparisonFile
from poe_cvx.data.dataset import Dataset, read_dataset
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.items import Items
from poe_cvx.data.sources import Sources
from poe_cvx.evaluation.folds import Fold, held_out_fold
from poe_cvx.kernels.fitted import SourceSummaries
from poe_cvx.parallel import Workers
from poe_cvx.study import Study

NEW_ITEM_SUFFIX = " (test)"  # for a test item whose id is that of a different training item


@dataclass(frozen=True, eq=False)
class ExternalTest:
    """The result of `load_external_test`. Score it with ``evaluate(test.study, [test.fold])``.

    Attributes
    ----------
    study : Study
        The training items, followed by the test's new items.
    fold : Fold
        It trains on the training items and all their answers.
    matched_count : int
        The tested items that are training items, matched by id.
    embedded_count : int
        The tested items that are embedded from their features.
    """

    study: Study
    fold: Fold
    matched_count: int
    embedded_count: int


def load_external_test(
    study: Study,
    data: Dataset,
    path: str | Path,
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
) -> ExternalTest:
    """Read test answers, and match their items to the training items or prepare to embed them.

    A test item is a training item if it has the same id and no different features. Any other item is embedded from
    its features, and nothing is fitted on it. Answers about an item that is neither are left out.

    Parameters
    ----------
    study : Study
    data : Dataset
        The data set from which `study` was prepared.
    path : str or Path
        Another study's data directory, with its own features; or a file of comparisons, whose items' features are
        in the directory of `data`.
    workers : Workers, optional
    progress : callable, optional
        For the audio and encoded kernels. `progress` is called with (label, done, total).

    Returns
    -------
    ExternalTest

    Raises
    ------
    InputError
        If `path` is training data, or none of its answers can be tested.

    Warns
    -----
    DataWarning
        If answers are left out.
    """
    training = study.training_study
    test = read_dataset(path) if Path(path).is_dir() else _read_test_file(study, data, Path(path))
    data.check_not_training_files(test.files)
    test_summaries = {
        source.builder.name: source.item_summaries
        if test.sources is data.sources
        else source.builder.summarize_items(test.sources, workers, progress)
        for source in study.summaries
        if source.kind not in FEATURELESS_KERNELS
    }
    indices = _match_items(training, test.ids, test_summaries)
    # A test item that the training data only describes is unseen, so its features must not be fitted on.
    unseen = np.setdiff1d(indices[test.comparisons.pairs], np.append(training.survey.comparisons.pairs, -1))
    if test_summaries and len(unseen):
        training = training.subset(np.delete(np.arange(len(training.items)), unseen))
        indices = _match_items(training, test.ids, test_summaries)
    unmatched_indices = np.intersect1d(np.flatnonzero(indices < 0), test.comparisons.pairs).tolist()
    new_indices = [
        index for index in unmatched_indices if any(values[index] is not None for values in test_summaries.values())
    ]
    indices[new_indices] = len(training.items) + np.arange(len(new_indices))

    survey = replace(test.survey, comparisons=replace(test.comparisons, pairs=indices[test.comparisons.pairs]))
    survey = survey[survey.reduce_all_by_answer(survey.comparisons.pairs.min(axis=1) >= 0)]
    if unknown_count := len(unmatched_indices) - len(new_indices):
        obstacle = (
            "have no features for the kernels" if test_summaries else "a model without features cannot embed them"
        )
        cause = f"{path}: {unknown_count:,} items are not training items, and {obstacle}"
        if not len(survey):
            raise InputError(f"{cause}; no answer is left to test, so check the ids, or give both studies features")
        counts = f"{test.survey.n_answers - survey.n_answers:,} of {test.survey.n_answers:,}"
        warnings.warn(f"{cause}, so {counts} answers are left out", DataWarning, stacklevel=2)
    fold = held_out_fold(survey)
    is_matched = np.unique(fold.test.comparisons.pairs) < len(training.items)
    if new_indices:
        fold = replace(fold, train_items=np.arange(len(training.items)))
        training = _append_items(training, test.items, test_summaries, new_indices)
    return ExternalTest(training, fold, int(is_matched.sum()), int((~is_matched).sum()))


def _read_test_file(study: Study, data: Dataset, path: Path) -> Dataset:
    """Read answers about the items of `data`, and about any others that its source files describe."""
    data.check_not_training_files([path])
    file, items, sources = ComparisonFile.from_file(path, items=data.sources), data.items, data.sources
    if other_ids := file.get_item_ids().difference(sources.match_labels(file.get_item_ids())):
        source_names = filter(None, (source.builder.source for source in study.summaries))
        if new_ids := other_ids.intersection(chain.from_iterable(map(sources.read_source_ids, source_names))):
            items = Items.from_ids([*items.ids, *sorted(new_ids)])
            sources = Sources(items.ids, sources.data_directory)
    return Dataset(items, file.to_survey(sources), sources, files=(path,))


def _match_items(training: Study, ids: Sequence[str], summaries: Mapping[str, Sequence[Any]]) -> IntArray:
    """Return each item's training index, or -1. Two studies may give one id, such as 1, to different items."""
    index_by_id = ItemIndex(training.items.ids).match_labels(ids)
    indices = np.array([index_by_id.get(item, -1) for item in ids], dtype=np.int64)
    for source in training.summaries:
        for index, summary in enumerate(summaries.get(source.builder.name, ())):
            if summary is not None and indices[index] >= 0:
                known_summary = source.item_summaries[indices[index]]
                if summary is not known_summary and joblib.hash(summary) != joblib.hash(known_summary):
                    indices[index] = -1
    return indices


def _append_items(training: Study, items: Items, summaries: Mapping[str, Sequence[Any]], indices: list[int]) -> Study:
    """Return `training` followed by the `items` at `indices`, which have no answers."""
    new_items, training_ids = items.select_items(indices), set(training.items.ids)
    ids = tuple(item + NEW_ITEM_SUFFIX * (item in training_ids) for item in new_items.ids)

    def extend_source(source: SourceSummaries) -> SourceSummaries:
        values = summaries.get(source.builder.name)
        new_values = ids if values is None else [values[index] for index in indices]  # a featureless kernel takes ids
        return replace(source, item_summaries=[*source.item_summaries, *new_values])

    all_items = Items(training.items.ids + ids, training.items.names + new_items.names)
    return replace(training, items=all_items, summaries=tuple(map(extend_source, training.summaries)))
