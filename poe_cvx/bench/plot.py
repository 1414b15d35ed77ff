"""The log-log plot of `poe-cvx bench`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poe_cvx.bench.scaling import ScalingMeasurement, compute_growth_exponent, group_series
from poe_cvx.common.choices import BENCHMARK_SOLVERS
from poe_cvx.files.atomic_write import write_atomically

METRIC_LABELS = {"seconds": "Seconds", "megabytes": "Peak memory (MiB)"}


def plot_scaling(path: str | Path, measurements: Sequence[ScalingMeasurement], title: str) -> None:
    """Save a figure with a row for each metric and a column for each varied dimension."""
    dimensions = list(dict.fromkeys(measurement.varied_dimension for measurement in measurements))
    figure = Figure(figsize=(4 * len(dimensions) + 1, 7), layout="constrained")
    grid = figure.subplots(len(METRIC_LABELS), len(dimensions), squeeze=False, sharey="row")
    for panels, (metric, label) in zip(grid, METRIC_LABELS.items(), strict=True):
        panels[0].set_ylabel(label)
        for axes, dimension in zip(panels, dimensions, strict=True):
            for (varied_dimension, solver), series in group_series(measurements).items():
                if varied_dimension == dimension:
                    _plot_series(axes, series, metric, f"C{BENCHMARK_SOLVERS.index(solver)}")
            sizes = sorted(
                {measurement.size for measurement in measurements if measurement.varied_dimension == dimension}
            )
            axes.set(xscale="log", yscale="log", xlabel=dimension.capitalize())
            axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
            axes.set_xticks([], minor=True)
            axes.legend(frameon=False)
    figure.suptitle(f"{title}\nA cross is a run that was not certified.", fontsize="medium", parse_math=False)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)


def _plot_series(axes: Axes, measurements: Sequence[ScalingMeasurement], metric: str, color: str) -> None:
    sizes = np.array([measurement.size for measurement in measurements])
    values = np.array([getattr(measurement.result, metric) or np.nan for measurement in measurements])
    is_certified = np.array([measurement.result.status == "certified" for measurement in measurements])
    label = measurements[0].solver
    if (exponent := compute_growth_exponent(measurements, metric)) is not None:
        axes.plot(sizes[is_certified][-2:], values[is_certified][-2:], color=color, linewidth=1)
        label += f", power {exponent:.1f}"
    axes.plot(sizes[is_certified], values[is_certified], "o", color=color, label=label)
    axes.plot(sizes[~is_certified], values[~is_certified], "x", color=color)
