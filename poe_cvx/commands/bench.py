from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import print_json, print_note, print_paragraph, print_table
from poe_cvx.commands.study_loading import load_study
from poe_cvx.common.choices import BENCHMARK_SOLVERS, DEFAULT_BENCHMARK_SOLVERS
from poe_cvx.files.output_paths import CHART_FORMAT, check_output_path


class SizeListType(click.ParamType):
    name = "n,n"

    def __init__(self, minimum: int, maximum: int) -> None:
        self._range = click.IntRange(minimum, maximum)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int]:
        return sorted({self._range.convert(size, param, ctx) for size in value.split(",") if size.strip()})


@click.command("bench", context_settings={"show_default": True})
@click.option(
    "--data", type=options.CheckedPath(), metavar="DIR", help="Use subsets of this data set, not synthetic problems."
)
@click.option(
    "--solvers", metavar="a,b", default=",".join(DEFAULT_BENCHMARK_SOLVERS), help=f"Of {', '.join(BENCHMARK_SOLVERS)}."
)
@click.option("--repeats", type=options.POSITIVE_INT, default=1, help="Runs of each case; the median is reported.")
@click.option(
    "--items", type=SizeListType(3, 10_000), default="10,15,22,33,50,100,200,400,800", help="Numbers of items."
)
@click.option("--comparisons", type=SizeListType(1, 10**7), default="50,200,800", help="Numbers of comparisons.")
@click.option("--kernels", type=SizeListType(1, 100), default="1,2,4,8", help="Numbers of kernels.")
@click.option("--max-seconds", type=options.POSITIVE_FLOAT, default=15.0, help="The time limit of each run.")
@click.option("--max-memory", type=options.POSITIVE_FLOAT, default=2048.0, help="The memory limit of each run, in MiB.")
@click.option("--tol", type=options.POSITIVE_FLOAT, default=1e-4, help="The relative gap to certify.")
@click.option(
    "--out",
    type=options.make_output_type(CHART_FORMAT),
    help="The plot: .png, .svg or .pdf.  [default: a new bench.png]",
)
@click.option(
    "--save",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write the problems and their certified optima to this directory.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of the problems.")
@options.as_json
@click.pass_context
def command(
    context: click.Context,
    data: Path | None,
    solvers: str,
    repeats: int,
    max_seconds: float,
    max_memory: float,
    tol: float,
    out: Path | None,
    output_directory: Path | None,
    seed: int,
    as_json: bool,
    **size_options: list[int],
) -> None:
    """Measure how the solvers scale, on synthetic problems or on subsets of a data set.

    Each run has a process of its own. One size varies at a time, from 16 items, 10 comparisons an item and 2 kernels.
    An empty list skips that size. With --data, only --items varies, and the settings are the defaults.
    """
    from poe_cvx.bench.instances import MIN_SIZES, generate_instances, save_instances
    from poe_cvx.bench.scaling import compute_growth_exponent, group_series, measure_scaling
    from poe_cvx.parallel import Workers
    from poe_cvx.settings import Settings

    sizes = {
        name: size_options[name]
        for name in MIN_SIZES
        if size_options[name]
        and (not data or name == "items" or context.get_parameter_source(name) != ParameterSource.DEFAULT)
    }
    if not sizes:
        raise click.UsageError("give at least one size to --items, --comparisons or --kernels")
    out = out or _find_unused_plot_path()
    check_output_path(out)
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)  # fail before the measurements
    study = load_study(data, Settings(seed=seed), Workers(1))[1] if data else None

    solver_names = [name.strip().lower() for name in solvers.split(",")]
    rows, case_count = [], len(set(solver_names)) * sum(map(len, sizes.values()))
    limits = {"tol": tol, "max_seconds": max_seconds, "max_megabytes": max_memory}
    with progress.track_progress() as on_progress:
        for row in measure_scaling(generate_instances(sizes, study, seed), solver_names, repeats=repeats, **limits):
            rows.append(row)
            on_progress("Measuring, cases", len(rows), case_count)
    series = group_series(rows)
    growth_exponents = [
        {"varied": varied, "solver": solver}
        | {metric: compute_growth_exponent(measurements, metric) for metric in ("seconds", "megabytes")}
        for (varied, solver), measurements in series.items()
    ]
    records: list[dict[str, Any]] = [
        row.to_dict() | {"tol": tol, "seed": seed} for measurements in series.values() for row in measurements
    ]
    title = f"Subsets of {data.resolve().name}" if data else "Synthetic problems"
    if as_json:
        is_synthetic = study is None or study.synthetic
        print_json({"rows": records, "growth": growth_exponents, "plot": str(out), "synthetic": is_synthetic})
    else:
        click.echo(f"{title}, to a gap of {tol:g}; each run capped at {max_seconds:g} s and {max_memory:g} MiB")
        formats = {"varied": "", "solver": "", "status": "", "items": ",", "comparisons": ",", "kernels": ""}
        formats |= {"seconds": ".3f"} | dict.fromkeys(("fastest", "slowest") if repeats > 1 else (), ".3f")
        for record in records:
            seconds = record["all_seconds"]
            record |= {"fastest": min(seconds, default=None), "slowest": max(seconds, default=None)}
        _print_records(records, formats | {"megabytes": ".1f", "gap": ".1e"}, "<<<>")
        print_paragraph("Growth between the two largest certified sizes, as a power of the size varied:")
        _print_records(growth_exponents, {"varied": "", "solver": "", "seconds": ".1f", "megabytes": ".1f"}, "<<>")

    from poe_cvx.bench.plot import plot_scaling

    plot_scaling(out, rows, title)
    print_note(f"Saved the plot to {out}")
    if output_directory:
        paths = save_instances(generate_instances(sizes, study, seed), output_directory)
        print_note(f"Saved the problems to {output_directory}; {paths[-1].name} lists their optima")


def _find_unused_plot_path() -> Path:
    """Return a default output path that does not overwrite an existing file."""
    path, suffix = Path("bench.png"), 1
    while path.exists():
        path = Path(f"bench-{(suffix := suffix + 1)}.png")
    return path


def _print_records(records: list[dict[str, Any]], formats: dict[str, str], align: str) -> None:
    rows = [
        ["" if record[key] is None else format(record[key], spec) for key, spec in formats.items()]
        for record in records
    ]
    print_table([[key.capitalize() for key in formats], *rows], align)
