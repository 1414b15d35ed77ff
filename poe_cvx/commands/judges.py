from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import print_json, print_paragraph, print_table, write_or_print_table
from poe_cvx.commands.study_loading import load_study
from poe_cvx.files.output_paths import TABLE_FORMAT

MAX_LISTED_JUDGES = 15  # flagged judges are listed regardless


@click.command("judges")
@options.data
@options.kernels
@click.option(
    "--out", type=options.make_output_type(TABLE_FORMAT), help="Write every judge to a .csv, .tsv or .parquet file."
)
@options.settings
@options.jobs
@options.scheduler
@options.as_json
def command(
    data: Path | None, out: Path | None, jobs: int | None, scheduler: str | None, as_json: bool, **setting_values: Any
) -> None:
    """Rate each judge, and flag those no better than chance.

    A judge's reliability is the fraction of the study's comparisons on which they would agree with a model that never
    saw their answers. Chance is 50%. `solve --judges unflagged` excludes the flagged judges.
    """
    from statistics import median

    from poe_cvx.inference import judge_reliability
    from poe_cvx.parallel import Workers
    from poe_cvx.settings import Settings

    workers = Workers(jobs, scheduler)
    study = load_study(data, Settings(**setting_values), workers)[1].training_study
    with progress.track_progress() as on_progress:
        judges = judge_reliability(study, workers, on_progress)
    records = [asdict(judge) for judge in judges]
    flagged_count = sum(judge.flagged for judge in judges)
    if out:
        write_or_print_table(out, list(records[0]), (record.values() for record in records))
    if as_json:
        return print_json({"judges": records, "flagged": flagged_count, "synthetic": study.synthetic})
    median_reliability = median(judge.reliability for judge in judges)
    click.echo(
        f"{flagged_count:,} of {len(judges):,} judges are flagged. "
        f"The median reliability is {median_reliability:.0%}; chance is 50%."
    )
    rows = [
        [
            judge.judge,
            f"{judge.answers:,}",
            f"{judge.agreement:.0%}",
            f"{judge.reliability:.0%}",
            f"{judge.low:.0%} to {judge.high:.0%}",
            "no better than chance" * judge.flagged,
        ]
        for rank, judge in enumerate(judges)
        if rank < MAX_LISTED_JUDGES or judge.flagged
    ]
    print_table([["Judge", "Answers", "Agreement", "Reliability", "90% interval", ""], *rows], "<>>>><")
    if out:
        print_paragraph(f"Wrote every judge to {out}")
    elif len(rows) < len(judges):
        print_paragraph("These are the least reliable. --out FILE writes every judge.")
    return None
