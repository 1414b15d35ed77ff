from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import print_json, print_note, print_table, sanitize_text, write_or_print_table
from poe_cvx.commands.study_loading import load_study
from poe_cvx.files.output_paths import TABLE_FORMAT

if TYPE_CHECKING:
    from poe_cvx.inference import Uncertainty
    from poe_cvx.model import Model


@click.command("uncertainty")
@click.argument("item", required=False)
@click.argument("other", required=False)
@options.data
@options.kernels
@click.option("-k", type=options.POSITIVE_INT, default=10, help="The number of neighbours.  [default: 10]")
@click.option(
    "--level",
    type=options.FiniteFloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    help="The confidence level of the intervals and regions.  [default: 0.9]",
)
@click.option("--resamples", type=click.IntRange(5, 1000), default=20, help="The number of refits.  [default: 20]")
@click.option(
    "--out", type=options.make_output_type(TABLE_FORMAT), help="Without ITEM: a .csv, .tsv or .parquet file to write."
)
@options.settings
@options.jobs
@options.scheduler
@options.as_json
def command(
    item: str | None,
    other: str | None,
    data: Path | None,
    k: int,
    level: float,
    resamples: int,
    out: Path | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **setting_values: Any,
) -> None:
    """Estimate the uncertainty of distances, neighbours and positions.

    With ITEM and OTHER: an interval for their distance. With ITEM: its neighbours, each with an interval, and how
    often it stays a neighbour. With neither: a table of every item's ellipse on the map.

    The model is learned from all the answers, and again from random halves of the judges.
    """
    from poe_cvx.inference import resample
    from poe_cvx.parallel import Workers
    from poe_cvx.settings import Settings

    if out and item is not None:
        raise click.UsageError("--out writes every item's region; omit either ITEM or --out.")
    workers = Workers(jobs, scheduler)
    study = load_study(data, Settings(**setting_values), workers)[1].training_study
    item_indices = [study.items.find_index(name) for name in (item, other) if name is not None]
    with progress.track_solve() as on_solve_progress:
        model = study.learn(progress=on_solve_progress)
    with progress.track_progress() as on_progress:
        uncertainty = resample(study, model, resamples, level, workers, on_progress)
    sample = f"{resamples} random halves of the {uncertainty.n_units:,} {uncertainty.unit}"
    print_note(f"{level * 100:g}% intervals, from {sample}. {uncertainty.coverage_statement}")

    summary = {
        "level": level,
        "resamples": resamples,
        "unit": uncertainty.unit,
        "rank": uncertainty.rank,
        "synthetic": study.synthetic,
    }
    if item_indices:
        records = _make_distance_records(uncertainty, item_indices, k)
        summary |= {"item": study.items.ids[item_indices[0]], "distances": records}
        if not as_json:
            _print_distances(study.items.names[item_indices[0]], records)
    else:
        summary["regions"] = records = _make_region_records(uncertainty, model, k)
        if out or not as_json:
            write_or_print_table(out, list(records[0]), (record.values() for record in records))
    if as_json:
        print_json(summary)


def _make_distance_records(uncertainty: "Uncertainty", item_indices: list[int], k: int) -> list[dict[str, Any]]:
    """Return the distance intervals from the first item to the second, or to its `k` neighbours if it is alone."""
    query_index, items = item_indices[0], uncertainty.embedding.items
    other_indices = item_indices[1:] or [
        neighbour.index for neighbour in uncertainty.embedding.neighbours(query_index, k)
    ]
    records = [
        {"id": items.ids[index], "name": items.names[index], **asdict(uncertainty.interval(query_index, index))}
        for index in other_indices
    ]
    if len(item_indices) == 1:
        for record, fraction in zip(records, uncertainty.stability(k, query_index)[0].tolist(), strict=True):
            record["stays"] = fraction
    return records


def _print_distances(name: str, records: list[dict[str, Any]]) -> None:
    click.echo(f"Distances from {sanitize_text(name)}. A percentile is among all pairs of items, and 0 is the closest.")
    header = ["Name", "Distance", "Interval", "Percentile", "Interval"]
    if "stays" in records[0]:
        header.append("Stays a neighbour")
    rows = [
        [
            record["name"],
            f"{record['distance']:.3g}",
            f"{record['low']:.3g} to {record['high']:.3g}",
            f"{record['percentile']:.1f}",
            f"{record['percentile_low']:.1f} to {record['percentile_high']:.1f}",
            *([f"{record['stays']:.0%}"] if "stays" in record else []),
        ]
        for record in records
    ]
    print_table([header, *rows], "<>")


def _make_region_records(uncertainty: "Uncertainty", model: "Model", k: int) -> list[dict[str, Any]]:
    import numpy as np

    from poe_cvx.maps.layout import ItemMap

    item_map = ItemMap.of(model)
    regions = uncertainty.regions(item_map.points)
    mean_stability = uncertainty.stability(k).mean(axis=1)
    rows = np.column_stack([regions.centres, regions.radii, regions.angles, mean_stability]).tolist()
    header = ("id", "x", "y", "long_radius", "short_radius", "angle", "neighbours_kept")
    return [dict(zip(header, [item, *row], strict=True)) for item, row in zip(item_map.items.ids, rows, strict=True)]
