"""How each solver's time and memory scale with the numbers of items, comparisons and kernels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from poe_cvx.bench.capped import BenchmarkResult, run_with_limits
from poe_cvx.bench.instances import Instance
from poe_cvx.common.choices import BENCHMARK_SOLVERS, DEFAULT_BENCHMARK_SOLVERS
from poe_cvx.common.errors import InputError, Parameter, check_integer
from poe_cvx.solvers.sdpa import check_sdpa_installed


@dataclass(frozen=True)
class ScalingMeasurement:
    """One solver's runs on one instance."""

    varied_dimension: str
    solver: str
    sizes: dict[str, int]  # see `Instance.sizes`
    runs: tuple[BenchmarkResult, ...]  # they end at the first that is not certified

    @property
    def size(self) -> int:
        """The value of the varied dimension."""
        return self.sizes[self.varied_dimension]

    @property
    def result(self) -> BenchmarkResult:
        """The run that was not certified, if any, or else the one with the (upper) median time."""
        if self.runs[-1].status != "certified":
            return self.runs[-1]
        return sorted(self.runs, key=lambda run: run.seconds or 0.0)[len(self.runs) // 2]

    def to_dict(self) -> dict[str, Any]:
        """Return a row of the JSON output of `poe-cvx bench`."""
        record = {"varied": self.varied_dimension, "solver": self.solver, **self.sizes, **asdict(self.result)}
        return record | {"all_seconds": [run.seconds for run in self.runs if run.seconds is not None]}


def measure_scaling(
    instances: Iterable[Instance],
    solvers: Sequence[str] = DEFAULT_BENCHMARK_SOLVERS,
    *,
    repeats: int = 1,
    tol: float = 1e-4,
    max_seconds: float = 15.0,
    max_megabytes: float = 2048.0,
) -> Iterator[ScalingMeasurement]:
    """Time each solver on each instance. Once a solver exceeds a limit, the rest of that series is skipped.

    Parameters
    ----------
    instances : iterable of Instance
        As `generate_instances` yields them.
    solvers : sequence of {"verbatim", "reduced", "gradient", "ascent", "sdpa"}
    repeats : int, default 1
        The number of runs of each solver on each instance.
    tol : float, default 1e-4
        The relative gap to certify.
    max_seconds, max_megabytes : float
        The limits of each run, which has a process of its own.

    Raises
    ------
    InputError
        If a solver is unknown or not installed, or `repeats` is not a positive integer.
    """
    check_integer("repeats", repeats, 1)
    if not solvers or not set(solvers) <= set(BENCHMARK_SOLVERS):
        raise InputError(Parameter("solvers"), f" is {','.join(solvers)!r}; choose from {', '.join(BENCHMARK_SOLVERS)}")
    if "sdpa" in solvers:
        check_sdpa_installed()
    finished_series = set()
    for instance in instances:
        for solver in dict.fromkeys(solvers):
            series = instance.varied_dimension, solver
            runs = [BenchmarkResult("skipped")] if series in finished_series else []
            while len(runs) < repeats and all(run.status == "certified" for run in runs):
                runs.append(run_with_limits(instance.problem, solver, tol, max_seconds, max_megabytes))
            if runs[-1].status not in ("certified", "uncertified"):
                finished_series.add(series)
            yield ScalingMeasurement(*series, instance.sizes, tuple(runs))


def group_series(measurements: Iterable[ScalingMeasurement]) -> dict[tuple[str, str], list[ScalingMeasurement]]:
    """Group the measurements by (varied dimension, solver)."""
    series: dict[tuple[str, str], list[ScalingMeasurement]] = {}
    for measurement in measurements:
        series.setdefault((measurement.varied_dimension, measurement.solver), []).append(measurement)
    return series


def compute_growth_exponent(series: Sequence[ScalingMeasurement], metric: str) -> float | None:
    """Return the log-log slope of `metric` ("seconds" or "megabytes") between the two largest certified sizes.

    Smaller sizes are left out, since constant overhead would understate the growth. None if there are fewer than two.
    """
    points = [
        (measurement.size, value)
        for measurement in series
        if measurement.result.status == "certified" and (value := getattr(measurement.result, metric)) > 0
    ]
    if len(points) < 2:
        return None
    (smaller_size, smaller_value), (larger_size, larger_value) = points[-2:]
    return math.log(larger_value / smaller_value, larger_size / smaller_size)
