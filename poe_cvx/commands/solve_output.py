"""The text output of `solve`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from poe_cvx.commands.printing import format_comparison, print_paragraph, print_table
from poe_cvx.common.choices import FEATURELESS_KERNELS
from poe_cvx.common.paper_grid import describe_weights_outside_paper_grid

if TYPE_CHECKING:
    from poe_cvx.data.items import Items
    from poe_cvx.diagnosis import JudgeAgreement
    from poe_cvx.evaluation.shepard import ShepardDiagram
    from poe_cvx.results.solve import Diagnosis, SolveSummary
    from poe_cvx.settings import Settings


def format_settings(settings: "Settings") -> str:
    """Return one line that describes resolved settings."""
    parts = [f"beta {settings.beta:.6g}", f"gamma {settings.gamma:.6g}"]
    parts += [f"constraints {settings.constraints}", "with variance" if settings.variance else "no variance"]
    optional_parts = {
        "diagonal W": settings.diagonal,
        f"rank {settings.rank}": settings.rank,
        "raw term counts": settings.term_counts == "raw",
        "no prior": not settings.prior,
        "logistic loss": settings.loss == "logistic",
    }
    return ", ".join(parts + [part for part, applies in optional_parts.items() if applies])


def print_paper_grid_note(settings: "Settings") -> None:
    """Under the `paper` preset, say if beta or gamma is outside the range that the paper swept."""
    if settings.paper and (note := describe_weights_outside_paper_grid(settings.beta or 0.0, settings.gamma or 0.0)):
        click.echo(note)


def print_solve_summary(summary: "SolveSummary") -> None:
    solution, certificate, tol = summary.solution, summary.solution.certificate, summary.settings.tol
    constraint_count, satisfied_count = summary.constraint_count, summary.satisfied_count
    click.echo(
        f"{summary.item_count:,} items; {constraint_count:,} constraints from {summary.comparison_count:,} comparisons"
    )
    if implied_count := summary.implied_count:
        click.echo(
            f"With {implied_count:,} implied constraints, the program has {constraint_count + implied_count:,} rows"
        )
    if summary.training_item_count < summary.item_count:
        click.echo(
            f"Learned on the {summary.training_item_count:,} compared items; all are kept on {summary.axis_count} axes"
        )
    diameter_text = f" (diameter {summary.diameter:g}, Delta_C {summary.delta:,.10g})" if summary.delta else ""
    click.echo(format_settings(summary.settings) + diameter_text)
    print_paper_grid_note(summary.settings)
    if summary.departures:
        print_paragraph("Differences from Algorithm 1 as published, which --paper gives:")
        print_table([(f"- {departure.summary_text}",) for departure in summary.departures], "<")
    if solution.certified:
        print_paragraph(f"Certified optimal to within {tol:g}.")
    elif solution.is_finished:
        print_paragraph(
            f"A local fit of rank {summary.settings.rank}, not certified. The bound is that of the convex program."
        )
    else:
        print_paragraph(f"NOT CERTIFIED to within {tol:g}: {solution.stop_message}.")
    formula = f"variance {certificate.variance:.7g} - slack {certificate.slack:.7g} - trace {certificate.trace:.7g}"
    satisfied_text = (
        f"{satisfied_count:,} of {constraint_count:,} constraints ({satisfied_count / constraint_count:.1%})"
    )
    slack_text = f"{summary.slack_count or 0:,} of {constraint_count:,} constraints miss their margin"
    rows = [
        ("Objective", f"{certificate.objective:.8g} = {formula}"),
        ("Upper bound", f"{certificate.bound:.8g}"),
        ("Gap", f"{certificate.gap:.1e}, the cost of {certificate.gap_in_violations:,.2f} unit violations"),
        ("Right order", f"{satisfied_text}; {summary.training_accuracy:.1%} of all the training answers"),
        *([] if summary.slack_count is None else [("With slack", slack_text)]),
        *(_format_rating_rows(summary.shepard_diagram) if summary.shepard_diagram else ()),
        ("Solver", f"{solution.method}: {solution.iterations:,} iterations, {solution.seconds:.2f} s"),
    ]
    print_table(rows, "<")
    click.echo()
    kernel_rows = [
        (name, str(summary.ranks.get(name, "")), f"{fraction:.1%}", f"{summary.missing_counts[name]:,}")
        for name, fraction in summary.variance_fractions.items()
    ]
    print_table([("Kernel", "Rank", "Share of variance", "Items lacking it"), *kernel_rows], "<>")
    if summary.featureless_count:
        cause = "comparisons" if set(summary.missing_counts) <= set(FEATURELESS_KERNELS) else "features"
        print_paragraph(
            f"{summary.featureless_count:,} items have no {cause}: they sit at the mean, and are never recommended."
        )


def _format_rating_rows(diagram: "ShepardDiagram") -> list[tuple[str, str]]:
    dims_text = f"{diagram.dims} dimension{'s' * (diagram.dims != 1)}"
    return [
        ("Stress-1", f"{diagram.stress:.3f} in {dims_text}, over the {len(diagram.pairs):,} rated pairs"),
        ("Rank correlation", f"{diagram.rank_correlation:.3f} between distance and dissimilarity"),
    ]


def print_diagnosis(diagnosis: "Diagnosis", items: "Items") -> None:
    names_by_id = dict(zip(items.ids, items.names, strict=True))
    rows = [
        (
            f"{violation.excess:.4g}",
            f"{violation.votes:g}",
            format_comparison([names_by_id[item] for item in violation.items]),
        )
        for violation in diagnosis.violations
    ]
    print_paragraph("Most violated comparisons:" if rows else "No comparison is violated.")
    if rows:
        print_table([("Off by", "Votes", "Comparison"), *rows], ">><")
    print_judge_agreements(diagnosis.judge_agreements, "the model, on the answers that it learned from")


def print_judge_agreements(agreements: Sequence["JudgeAgreement"], reference_description: str) -> None:
    if agreements:
        print_paragraph(f"Each judge's agreement with {reference_description}:")
        rows = [(entry.judge, f"{entry.answers:,}", f"{entry.agreement:.3f}") for entry in agreements]
        print_table([("Judge", "Answers", "Agreement"), *rows], "<>")
