"""A data set: items, the comparisons between them, and the sources that describe them."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.data.comparison_files import ComparisonFile
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.item_inference import infer_items
from poe_cvx.data.items import Items
from poe_cvx.data.ratings import Ratings
from poe_cvx.data.sources import Sources
from poe_cvx.data.survey import Survey
from poe_cvx.files.directories import (
    COMPARISON_TABLES,
    MATRIX_DIRECTORIES,
    METADATA_TABLES,
    DirectoryListing,
    describe_misnamed_files,
    find_file,
)
from poe_cvx.program.comparisons import Comparisons

UNKNOWN_IDS = "unknown_ids"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The items, their comparisons and their sources, as returned by `load_data`.

    Attributes
    ----------
    items : Items
        The ids, names and metadata of the items.
    survey : Survey
        The comparisons as read, including degenerate ones.
    sources : Sources
        The data from which kernels are built.
    synthetic : bool
        True for the built-in demo.
    files : tuple of Path
        The files from which the comparisons were read.
    ratings : Ratings or None
        The ratings from which comparisons were derived. Of several files of ratings, the one that has the most.
    dropped_counts : mapping of str to int
        The rows of `files` that are not in `survey`, by cause.
    """

    items: Items
    survey: Survey
    sources: Sources
    synthetic: bool = False
    files: tuple[Path, ...] = ()
    ratings: Ratings | None = None
    dropped_counts: Mapping[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self.items):,} items and {len(self.survey):,} comparisons>"

    @property
    def comparisons(self) -> Comparisons:
        """The comparisons. `pairs` has shape (n_comparisons, 4): item indices (a, b, c, d), with (a, b) closer."""
        return self.survey.comparisons

    @property
    def ids(self) -> tuple[str, ...]:
        """The item ids, in the order of the item indices."""
        return self.items.ids

    def read_comparisons(self, path: str | Path) -> Survey:
        """Read additional comparisons between these items, such as a test set.

        Parameters
        ----------
        path : str or Path
            A file of comparisons in any supported format.

        Returns
        -------
        Survey
            The comparisons whose ids all match an item.

        Raises
        ------
        InputError
            If the file is invalid, or is one of `files`.

        Warns
        -----
        DataWarning
            If rows are dropped or ids match no item.
        """
        file = ComparisonFile.from_file(path, items=self.sources)
        self.check_not_training_files([path])
        return file.to_survey(self.sources)

    def check_not_training_files(self, paths: Iterable[str | Path]) -> None:
        """Raise `InputError` if a file of test data is one of `files`.

        Parameters
        ----------
        paths : iterable of str or Path
        """
        for path in filter(os.path.exists, paths):
            if any(training_file.samefile(path) for training_file in self.files):
                cause = "is learned from, as is every comparison file in its data directory"
                raise InputError(f"{path} {cause}; move or rename it to use it as test data")


def read_dataset(data_path: str | Path, *, needs_answers: bool = True) -> Dataset:
    """Read the items and comparisons of a data directory, or of a single comparison file.

    A directory without comparisons, as before a survey, is rejected unless `needs_answers` is false.
    """
    path = Path(data_path)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a data directory or a file of comparisons")
    items_path = find_file(path, "items.csv")
    listed_items = Items.from_file(items_path) if items_path else None
    item_index = ItemIndex(listed_items.ids) if listed_items else None
    files = (
        ComparisonFile.read_directory(path, needs_answers, item_index)
        if path.is_dir()
        else [ComparisonFile.from_file(path)]
    )
    items = listed_items or infer_items(set().union(*(file.get_item_ids() for file in files)), path, needs_answers)
    if not needs_answers and not len(items):
        raise InputError(f"{path} has no items; add image or audio files, or list ids in items.csv")
    sources = Sources(items.ids, path if path.is_dir() else None)
    if path.is_dir():
        matrix_sources = [
            f"{kind}/{name}" for kind in MATRIX_DIRECTORIES for name in sources.list_names(kind) or ["NAME"]
        ]
        filenames = [f"{name}.csv" for name in (*COMPARISON_TABLES, *METADATA_TABLES, *matrix_sources)]
        for message in describe_misnamed_files(DirectoryListing(path), filenames):
            warnings.warn(f"in {path}, {message}", DataWarning, stacklevel=2)
    survey = Survey.concatenate(
        [file.to_survey(sources) for file in files]
        or [Survey.from_comparisons(Comparisons.from_rows(np.empty((0, 3))))]
    )
    limits.check_limit(len(survey), limits.MAX_COMPARISONS, f"comparisons in {path}", "use fewer")
    if not len(survey) and (needs_answers or any(len(file.table) for file in files)):
        names = " and ".join(str(file.table.path) for file in files)
        remedy = "use the ids of items.csv" if items_path and any(len(file.table) for file in files) else "add some"
        raise InputError(f"no comparison between the items is given in {names}; {remedy}")
    return Dataset(
        items,
        survey,
        sources,
        files=tuple(file.table.path for file in files),
        ratings=max(
            filter(None, (file.layout.read_ratings(file.table, sources) for file in files)), key=len, default=None
        ),
        dropped_counts=dict(sum((_count_dropped_rows(file, sources) for file in files), Counter[str]())),
    )


def _count_dropped_rows(file: ComparisonFile, items: ItemIndex) -> Counter[str]:
    has_unknown_id = items.match_cells(file.table, *file.layout.item_columns).min(axis=0) < 0
    return Counter({**file.dropped_counts, UNKNOWN_IDS: int(has_unknown_id.sum())})
