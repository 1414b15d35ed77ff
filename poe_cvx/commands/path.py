from pathlib import Path
from typing import Any

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import EXIT_UNCERTIFIED, print_json, print_paragraph, print_table
from poe_cvx.commands.study_loading import load_study


def _parse_gammas(text: str) -> list[float]:
    return [options.FiniteFloatRange(min=0)(value) for value in text.split(",")]


@click.command("path")
@options.data
@options.kernels
@click.option(
    "--gammas", type=_parse_gammas, metavar="a,b", help="The values to solve at.  [default: ten, from where W = 0]"
)
@click.option("--plot", type=options.FILE, help="Plot the path to this .png, .svg or .pdf file.")
@options.settings
@options.jobs
@options.as_json
@click.pass_context
def command(
    context: click.Context,
    data: Path | None,
    gammas: list[float] | None,
    plot: Path | None,
    jobs: int | None,
    as_json: bool,
    **setting_values: Any,
) -> None:
    """Solve at each gamma of the regularisation path.

    It starts at the gamma at which W = 0, and keeps beta and the kernels fixed. Each step has its own certificate.
    Exits with 3 if a step is not certified.
    """
    from poe_cvx.evaluation.regularization_path import solve_path
    from poe_cvx.parallel import Workers
    from poe_cvx.settings import Settings

    _, study = load_study(data, Settings(**setting_values), Workers(jobs))
    with progress.track_progress() as on_progress:
        result = solve_path(study, gammas, on_progress)
    if plot:
        result.save_plot(plot)
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(
            f"At beta {result.beta:.6g}, the solution is 0 from gamma {result.gamma_max:.6g}; the default gamma is "
            f"{result.default_gamma:.6g}. The program has {result.n_constraints:,} comparisons.\n"
        )
        rank_headings = [f"Rank {name}" for name in result.path[0].ranks]
        rows = [
            (
                f"{step.gamma:.6g}",
                f"{step.objective:.8g}",
                f"{step.gap:.1e}",
                "yes" if step.certified else "NO",
                *map(str, step.ranks.values()),
                f"{step.support_count:,}",
                f"{step.training_accuracy:.1%}",
            )
            for step in result.path
        ]
        headings = ("gamma", "Objective", "Gap", "Certified", *rank_headings, "Support", "Training accuracy")
        print_table([headings, *rows], ">")
        if plot:
            print_paragraph(f"Wrote {plot}.")
    if not all(step.certified for step in result.path):
        context.exit(EXIT_UNCERTIFIED)
