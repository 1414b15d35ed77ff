from pathlib import Path
from typing import Any

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import EXIT_UNCERTIFIED, print_json, print_paragraph, print_table, sanitize_text
from poe_cvx.commands.study_loading import load_dataset
from poe_cvx.files.output_paths import PAGE_FORMAT

MAX_LISTED_FLAGGED_JUDGES = 10


@click.command("report")
@options.data
@options.kernels
@click.option("--out", type=options.make_output_type(PAGE_FORMAT), help="The .html file to write.")
@click.option("--title", default="Similarity study", help="The page's heading.  [default: Similarity study]")
@click.option(
    "--resamples",
    type=click.IntRange(0, 1000),
    default=10,
    help="Refits for the map's regions: 5 or more, or 0 for no regions.  [default: 10]",
)
@click.option(
    "--correlate",
    "columns",
    metavar="COLUMN",
    multiple=True,
    help="Also correlate this numeric column of items.csv with the axes; may be repeated.",
)
@options.settings
@options.jobs
@options.scheduler
@options.as_json
def command(
    data: Path | None,
    out: Path | None,
    title: str,
    resamples: int,
    columns: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **setting_values: Any,
) -> None:
    """Write a study's report, as one page that works offline.

    It says how many dimensions there are, whether there are enough answers, what each axis means, which judges are
    no better than chance, and how well each feature set matches the judgements. It ends with a methods paragraph.
    """
    from poe_cvx.parallel import Workers
    from poe_cvx.report import make_report
    from poe_cvx.settings import Settings

    if not (out or as_json):
        raise click.UsageError("Give --out FILE.html for the page, or --json for its figures.")
    settings, workers, dataset = Settings(**setting_values), Workers(jobs, scheduler), load_dataset(data)
    with progress.track_progress() as on_progress, progress.track_solve() as on_solve_progress:
        report = make_report(
            dataset,
            settings,
            resamples=resamples,
            columns=columns,
            workers=workers,
            progress=on_progress,
            solver_progress=on_solve_progress,
        )
    if out:
        report.save(out, title, workers)
    if as_json:
        print_json(report.facts)
    else:
        print_table(_format_summary_rows(report.facts), "<")
        print_paragraph(f"Saved the report to {sanitize_text(str(out))}")
    if not report.facts["certificate"]["finished"]:
        raise click.exceptions.Exit(EXIT_UNCERTIFIED)


def _format_summary_rows(report_data: dict[str, Any]) -> list[tuple[str, str]]:
    rows = []
    if scores := report_data["accuracy"]:
        cosine_text = f", cosine {scores['cosine_accuracy']:.3f}" if scores["cosine_accuracy"] is not None else ""
        dims = report_data["dimensions"]["recommended"]
        dims = f"more than {report_data['dimensions']['dims'][-1]}" if dims is None else dims
        label = "Held-out accuracy" + ", uncontradicted" * scores["uncontradicted_only"]
        rows += [(label, f"{scores['accuracy']:.3f} (chance {scores['chance']:.3f}{cosine_text})")]
        rows += [("Dimensions", str(dims))]
    if ratings := report_data["ratings"]:
        rows += [("Stress-1", f"{ratings['stress']:.3f} (rank correlation {ratings['rank_correlation']:.3f})")]
    rare_count = len(report_data["sufficiency"]["rare_items"])
    rare_text = f"; items with one answer or none: {rare_count:,}" * bool(rare_count)
    rows += [("Enough answers", ("yes" if report_data["sufficiency"]["enough"] else "no") + rare_text)]
    if curve := report_data["learning_curve"]:
        rows += [("Twice the answers", f"about {curve['gain']:+.3f}")]
    if judges := report_data["judges"]:
        flagged_ids = [record["judge"] for record in judges if record["flagged"]]
        listing = f": {', '.join(flagged_ids[:MAX_LISTED_FLAGGED_JUDGES])}" if flagged_ids else ""
        listing += ", ..." * (len(flagged_ids) > MAX_LISTED_FLAGGED_JUDGES)
        rows += [("Flagged judges", f"{len(flagged_ids):,} of {len(judges):,}{listing}")]
    return rows + [
        (f"No {section.replace('_', ' ')}", reason) for section, reason in report_data["unavailable"].items()
    ]
