"""The text output of `evaluate`."""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING

import click

from poe_cvx.commands.printing import print_paragraph, print_table
from poe_cvx.commands.solve_output import format_settings, print_judge_agreements, print_paper_grid_note

if TYPE_CHECKING:
    from poe_cvx.evaluation import FoldResult
    from poe_cvx.evaluation.dimensions import DimensionCurve
    from poe_cvx.evaluation.sweep import Sweep
    from poe_cvx.results.evaluate import EvaluationSummary


def print_evaluation_summary(summary: "EvaluationSummary") -> None:
    size = f"{summary.test_answer_count:,} test answers"
    if summary.test_count > summary.test_answer_count:
        size += f", in {summary.test_count:,} tests"
    click.echo(f"{summary.title}: {size}{'; mean +- standard deviation' * (summary.fold_count > 1)}\n")

    _print_accuracies(summary)
    if test := summary.external_test:
        matched = f"{test.matched_count:,} are training items, matched by id"
        click.echo(f"Of the tested items, {matched}, and {test.embedded_count:,} are embedded from their features.")
    if missing := [f"{count:,} lack {name}" for name, count in summary.missing_counts.items() if count]:
        click.echo(f"Of {summary.item_count:,} items, {', '.join(missing)}.")
    _print_list_scores(summary)
    _print_differences(summary)
    _print_settings(summary)
    for kernel_set in summary.kernel_sets:
        if kernel_set.dimensions:
            _print_dimensions(kernel_set.label, kernel_set.dimensions)
        if kernel_set.sweep:
            _print_sweep(kernel_set.label, kernel_set.sweep)
        print_judge_agreements(kernel_set.judge_agreements or [], f"the held-out predictions of {kernel_set.label}")


def _print_accuracies(summary: "EvaluationSummary") -> None:
    def format_score(scores: dict[str, float], key: str) -> str:
        deviation = f" +- {scores[f'{key}_std']:.3f}" if summary.fold_count > 1 and f"{key}_std" in scores else ""
        return "none" if math.isnan(scores[key]) else f"{scores[key]:.3f}{deviation}"

    kernel_sets = summary.kernel_sets
    columns = {
        heading: key
        for heading, key in {"Native": "native_accuracy", "Cosine": "cosine_accuracy"}.items()
        if not all(math.isnan(kernel_set.scores[key]) for kernel_set in kernel_sets)
    }
    if summary.settings.score_contradicted:
        columns |= {"Learned, all answers": "accuracy", "Uncontradicted only": "accuracy_uncontradicted"}
    else:
        columns |= {"Learned, uncontradicted only": "accuracy", "All answers": "accuracy_all_answers"}
    if any(summary.missing_counts.values()):
        columns["Without featureless items"] = "accuracy_without_featureless"
    if summary.repeated_answer_count:
        columns["New questions only"] = "accuracy_without_repeated"
    columns["Log loss"] = "log_loss"
    rows = [
        (kernel_set.label, *(format_score(kernel_set.scores, key) for key in columns.values()))
        for kernel_set in kernel_sets
    ]
    print_table([("Kernels", *columns), *rows], "<>")
    first_scores = kernel_sets[0].scores
    print_paragraph(f"On all answers, the judges' disagreement sets a ceiling of {first_scores['ceiling']:.3f}.")
    click.echo(f"The log loss is of calibrated probabilities; guessing scores {first_scores['chance_log_loss']:.3f}.")
    click.echo("Uncontradicted only is the paper's measure: it leaves out the questions that test answers disagree on.")
    if "Cosine" in columns:
        click.echo("Native is the paper's baseline, N = I. Cosine is the features' own similarity, with no learning.")
    if summary.repeated_answer_count:
        counts = f"{summary.repeated_answer_count:,} of the {summary.test_answer_count:,} test answers"
        click.echo(f"{counts} are to questions that are also learned from, so memory alone can get them right.")


def _print_list_scores(summary: "EvaluationSummary") -> None:
    from poe_cvx.evaluation.recall import LIST_METHOD_PREFIXES, LIST_METRICS

    def format_score(scores: dict[str, float], key: str) -> str:
        low, high = scores[f"{key}_low"], scores[f"{key}_high"]
        return f"{scores[key]:.3f}" + ("" if math.isnan(low) else f" ({low:.3f} to {high:.3f})")

    rows = [
        (
            kernel_set.label,
            "Random" if method == "chance" else method.capitalize(),
            *(format_score(kernel_set.scores, prefix + metric) for metric in LIST_METRICS),
        )
        for kernel_set in summary.kernel_sets
        if not math.isnan(kernel_set.scores["recall_at_10"])
        for method, prefix in LIST_METHOD_PREFIXES.items()
    ]
    if rows:
        print_paragraph("Each unseen item's ten nearest, against its ten or fewer most picked items; 95% intervals:")
        print_table([("Kernels", "Lists", "Recall at 10", "NDCG at 10"), *rows], "<<>")
        print_paragraph("Popularity lists the most picked items. Ridge adds a regression on the picks to the cosine.")


def _print_differences(summary: "EvaluationSummary") -> None:
    rows = [
        (
            ",".join(difference.kernels),
            ",".join(difference.baseline_kernels),
            f"{difference.difference:+.3f}",
            f"{difference.low:+.3f} to {difference.high:+.3f}",
        )
        for difference in summary.differences
    ]
    if rows:
        print_paragraph("Paired differences in learned accuracy:")
        print_table([("Kernels", "Against", "Difference", "95% interval"), *rows], "<<>")


def _print_settings(summary: "EvaluationSummary") -> None:
    """Print a row for each combination of discrete settings that some fold used, the most frequent first."""
    origin = "chosen inside each fold's training data" if summary.tuned else "as solved"
    print_paragraph(f"Settings, {origin}; beta and gamma are medians over folds:")
    rows, row_settings = [], []
    for kernel_set in summary.kernel_sets:
        results_by_variant: dict[tuple[object, ...], list[FoldResult]] = defaultdict(list)
        for result in kernel_set.evaluation.folds:
            settings = result.settings
            variant = settings.constraints, settings.variance, settings.term_counts, settings.prior
            results_by_variant[variant].append(result)
        for results in sorted(results_by_variant.values(), key=len, reverse=True):
            median_settings = replace(
                results[0].settings,
                beta=median(result.settings.beta or 0.0 for result in results),
                gamma=median(result.settings.gamma or 0.0 for result in results),
            )
            frequency = f"{len(results)} of {summary.fold_count}"
            gap_text = f"gap at most {max(result.gap for result in results):.1e}"
            rows.append((kernel_set.label, frequency, format_settings(median_settings), gap_text))
            row_settings.append(median_settings)
    print_table(rows, "<")
    for settings in row_settings:
        print_paper_grid_note(settings)


def _print_dimensions(label: str, curve: "DimensionCurve") -> None:
    print_paragraph(f"Accuracy of {label} in fewer dimensions, over the answers of all folds:")
    columns = zip(curve.dims, curve.accuracy, curve.fitted_accuracy, curve.fitted_error, strict=True)
    rows = [
        (str(dims), *(f"{value:.3f}" for value in values), "recommended" * (dims == curve.recommended))
        for dims, *values in columns
    ]
    all_axes_row = ("all", f"{curve.accuracy_all_axes:.3f}", "", "", "recommended" * (curve.recommended is None))
    header = ("Dimensions", "Principal components", "Refitted", "Standard error", "")
    print_table([header, *rows, all_axes_row], ">>>><")
    if curve.recommended == 0:
        click.echo("No number of dimensions predicts better than chance.")


def _print_sweep(label: str, grid: "Sweep") -> None:
    print_paragraph(f"Test accuracy of {label} over beta (rows) and gamma (columns):")
    rows = [
        (f"{beta:g}", *(f"{value:.3f}{'' if flag else '*'}" for value, flag in zip(values, flags, strict=True)))
        for beta, values, flags in zip(grid.betas, grid.accuracy, grid.certified, strict=True)
    ]
    print_table([("", *(f"{gamma:g}" for gamma in grid.gammas)), *rows], ">")
    legend = "" if grid.certified.all() else " A star marks an uncertified solve."
    click.echo(f"The best cell is selected on the test data, so it is optimistic; --tune avoids that.{legend}")
