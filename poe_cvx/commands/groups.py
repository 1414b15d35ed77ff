from pathlib import Path
from typing import Any

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import print_json, print_paragraph, print_table
from poe_cvx.commands.study_loading import load_study

SIGNIFICANCE_LEVEL = 0.05


@click.command("groups")
@click.argument("group_names", metavar="[GROUP]...", nargs=-1)
@options.data
@options.kernels
@options.group_column
@click.option("--each-judge", "per_judge", is_flag=True, help="Fit weights per judge instead of per group.")
@options.settings
@options.jobs
@options.as_json
def command(
    group_names: tuple[str, ...],
    data: Path | None,
    group_column: str,
    per_judge: bool,
    jobs: int | None,
    as_json: bool,
    **setting_values: Any,
) -> None:
    """Test whether groups of judges weigh the axes differently.

    \b
    The groups are in the data directory's judges.csv:
        judge,group
        ann,musician
    Name some GROUPs to compare only those.
    """
    from poe_cvx.inference import Tastes, read_groups
    from poe_cvx.parallel import Workers
    from poe_cvx.settings import Settings

    if group_names and per_judge:
        raise click.UsageError("give either GROUPs or --each-judge.")
    dataset, full_study = load_study(data, Settings(**setting_values), Workers(jobs))
    study = full_study.training_study
    groups = {} if per_judge else read_groups(dataset, group_column, group_names)
    with progress.track_solve() as on_solve_progress:
        tastes = Tastes.of(study.learn(progress=on_solve_progress), dataset)
    tastes_by_name = tastes.of_judges() if per_judge else tastes.of_groups(groups)
    p_value = None if per_judge else tastes.p_value(groups, seed=study.settings.seed)
    reliability_p_value = None if per_judge else tastes.compute_reliability_p_value(groups, seed=study.settings.seed)
    if as_json:
        records = [
            {
                "name": name,
                "judges": taste.judge_count,
                "answers": taste.answer_count,
                "weights": taste.weights,
                "agreement": taste.agreement,
            }
            for name, taste in tastes_by_name.items()
        ]
        summary = {
            "p_value": p_value,
            "reliability_p_value": reliability_p_value,
            "shares": tastes.variance_fractions,
            "spread": tastes.weight_std,
            "synthetic": study.synthetic,
        }
        return print_json({"groups": records, **summary})
    click.echo("Weights on the leading axes, where everyone's are 1. Axes 1 and 2 are those of the map.")
    click.echo("Agreement is the fraction of answers that a model fitted without the judge predicts.")
    axis_headings = [f"Axis {axis} ({fraction:.0%})" for axis, fraction in enumerate(tastes.variance_fractions, 1)]
    rows = [
        [
            name,
            f"{taste.judge_count:,}",
            f"{taste.answer_count:,}",
            f"{taste.agreement:.1%}",
            *(f"{weight:.2f}" for weight in taste.weights),
        ]
        for name, taste in tastes_by_name.items()
    ]
    print_table([["", "Judges", "Answers", "Agreement", *axis_headings], *rows], "<>")
    if p_value is None or reliability_p_value is None:
        return print_paragraph(f"A weight varies among judges with a standard deviation of {tastes.weight_std:.2f}.")
    print_paragraph(_format_test_result("weights", p_value))
    return print_paragraph(_format_test_result("reliability, as measured by agreement", reliability_p_value))


def _format_test_result(quantity: str, p_value: float) -> str:
    conclusion = (
        "The groups differ" if p_value < SIGNIFICANCE_LEVEL else "The answers show no difference between the groups"
    )
    return f"{conclusion} in {quantity}: p = {p_value:.2g}, by a permutation test over judges."
