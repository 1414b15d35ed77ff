"""Write evaluations to files: the folds, the predictions, and the paper's Figure 4."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from poe_cvx.data.items import Items
from poe_cvx.evaluation.cross_validation import Evaluation
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.files.output_paths import CHART_FORMAT, CSV_FORMAT, check_output_path


def make_fold_records(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Return evaluation fold's scores, settings and solver status."""
    setting_names = ("beta", "gamma", "constraints", "variance", "diagonal", "term_counts", "prior", "loss", "tol")
    return [
        {
            "fold": index + 1,
            "n_test": len(np.unique(result.fold.test.answers[result.fold.is_scored])),
            **evaluation.scores_by_fold[index],
            **{name: getattr(result.settings, name) for name in setting_names},
            **{name: getattr(result, name) for name in ("n_constraints", "gap", "certified", "seconds")},
        }
        for index, result in enumerate(evaluation.folds)
    ]


def write_folds(path: str | Path, evaluations: Sequence[Evaluation]) -> None:
    check_output_path(path, CSV_FORMAT)
    records = [
        {"kernels": ",".join(evaluation.kernels), **record}
        for evaluation in evaluations
        for record in make_fold_records(evaluation)
    ]
    write_csv(path, list(records[0]), (record.values() for record in records))


def write_predictions(path: str | Path, evaluations: Sequence[Evaluation], items: Items) -> None:
    """Write a row for evaluation test comparison, in which a and b were judged more similar than c and d."""
    check_output_path(path, CSV_FORMAT)
    header = ["kernels", "fold", "a", "b", "c", "d", "judge", "weight", "counted", "lead", "right", "native_right"]
    header += ["uncontradicted", "repeated", "probability"]
    write_csv(path, header, (row for evaluation in evaluations for row in _iter_prediction_rows(evaluation, items)))


def _iter_prediction_rows(evaluation: Evaluation, items: Items) -> Iterator[list[object]]:
    for index, result in enumerate(evaluation.folds):
        test = result.fold.test
        judges = (*test.judge_names, "")
        columns = (
            test.answer_weights,
            result.fold.is_scored * 1,
            result.distance_differences,
            result.correct * 1,
            np.full(len(test), "") if result.native_correct is None else result.native_correct * 1,
            result.fold.is_uncontradicted * 1,
            result.is_repeated * 1,
            evaluation.probabilities[index],
        )
        for pair, judge, *values in zip(
            test.comparisons.pairs, test.judges, *(column.tolist() for column in columns), strict=True
        ):
            yield [",".join(evaluation.kernels), index + 1, *(items.ids[item] for item in pair), judges[judge], *values]


def plot_accuracies(path: str | Path, evaluations: Sequence[Evaluation], title: str) -> None:
    """Plot bars of accuracy before and after learning, with the standard deviation over folds."""
    from matplotlib.figure import Figure  # slow to import

    check_output_path(path, CHART_FORMAT)
    scores, positions = [evaluation.scores for evaluation in evaluations], np.arange(len(evaluations))
    figure = Figure(figsize=(7, 1.6 + 0.9 * len(evaluations)), layout="constrained")
    axes = figure.subplots()
    for offset, name, label, colour in [
        (-0.28, "native_accuracy", "Native (N = I)", "#d3d8e0"),
        (0, "cosine_accuracy", "Cosine", "#97a2b3"),
        (0.28, "accuracy", "Learned", "#2563a8"),
    ]:
        means, deviations = ([row[key] for row in scores] for key in (name, f"{name}_std"))
        if np.isnan(means).all():
            continue
        errors = deviations if len(evaluations[0].folds) > 1 else None
        bars = axes.barh(positions + offset, means, 0.26, xerr=errors, color=colour, label=label)
        axes.bar_label(bars, fmt="%.3f", padding=4)
    axes.set_yticks(positions, [" + ".join(evaluation.kernels) for evaluation in evaluations], parse_math=False)
    axes.invert_yaxis()
    axes.set(xlim=(0, 1), xlabel="Accuracy")
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=200)
