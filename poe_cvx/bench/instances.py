"""The problems of a benchmark, and their export as a test set for other solvers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poe_cvx.bench.synthetic import make_synthetic_problem
from poe_cvx.common.errors import InputError, Parameter, check_integer
from poe_cvx.files.atomic_write import stage_files
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.program.problem import Problem
from poe_cvx.solvers import solve
from poe_cvx.solvers.sdpa import build_export_form
from poe_cvx.study import Study
from poe_cvx.verification import connected_subset

BASE_SIZES = {"items": 16, "kernels": 2}  # of the dimensions that are not varied; every solver finishes at these
MIN_SIZES = {"items": 3, "comparisons": 1, "kernels": 1}
COMPARISONS_PER_ITEM = 10
OPTIMUM_TOLERANCE = 1e-7
OPTIMA_FILENAME = "optima.csv"


@dataclass(frozen=True, eq=False)
class Instance:
    """One problem in a series that varies one dimension."""

    varied_dimension: str  # "items", "comparisons" or "kernels"
    problem: Problem
    synthetic: bool = True

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each dimension. The keys are JSON keys of `poe-cvx bench`."""
        problem = self.problem
        return {"items": problem.n, "comparisons": len(problem.comparisons), "kernels": len(problem.kernels)}


def generate_instances(
    sizes: Mapping[str, Sequence[int]], study: Study | None = None, seed: int = 0
) -> Iterator[Instance]:
    """Yield a problem for each size of each dimension, in ascending order.

    Parameters
    ----------
    sizes : mapping of str to sequence of int
        The sizes of "items", "comparisons" or "kernels".
    study : Study, optional
        The problems are well-connected subsets of its items, and only "items" may vary. A size that covers the
        compared items gives the whole study, and ends the series. By default, the problems are synthetic.
    seed : int, default 0

    Raises
    ------
    InputError
        If a dimension or a size is invalid.
    """
    dimensions = ["items"] if study else list(MIN_SIZES)
    for dimension, dimension_sizes in sizes.items():
        if dimension not in dimensions:
            raise InputError(Parameter(dimension), f" cannot be varied here; vary only {', '.join(dimensions)}")
        for size in dimension_sizes:
            check_integer(dimension, size, MIN_SIZES[dimension])
    for dimension, dimension_sizes in sizes.items():
        for size in sorted(set(dimension_sizes)):
            if study is None:
                counts = BASE_SIZES | {dimension: size}
                item_count = counts["items"]
                comparison_count = counts.get("comparisons", COMPARISONS_PER_ITEM * item_count)
                problem = make_synthetic_problem(item_count, comparison_count, counts["kernels"], item_count, seed=seed)
                yield Instance(dimension, problem)
            elif size < len(np.unique(pairs := study.survey.comparisons.pairs)):
                subset = study.subset(connected_subset(pairs, size, np.random.default_rng(seed)))
                yield Instance(dimension, subset.pose().problem, study.synthetic)
            else:
                yield Instance(dimension, study.training_study.pose().problem, study.synthetic)
                break


def save_instances(instances: Iterable[Instance], output_directory: str | Path) -> list[Path]:
    """Solve each instance to a gap of 1e-7, and write it with the bounds on its optimum.

    Parameters
    ----------
    instances : iterable of Instance
    output_directory : str or Path
        It is created if necessary. No file is replaced until all are written.

    Returns
    -------
    list of Path
        The files written.
    """
    directory = Path(output_directory)
    directory.mkdir(parents=True, exist_ok=True)
    paths, records = [], []
    with stage_files([]) as stage_file:
        for instance in instances:
            problem, name = instance.problem, f"{instance.varied_dimension}-{instance.sizes[instance.varied_dimension]}"
            solution = solve(problem, tol=OPTIMUM_TOLERANCE)
            if solution.stopped == "interrupted":
                raise KeyboardInterrupt
            paths.append(directory / f"{name}.npz")
            with stage_file(paths[-1]).open("wb") as array_file:
                np.savez_compressed(array_file, allow_pickle=False, **_collect_arrays(problem))
            form = build_export_form(problem, solution)
            if is_exportable := form.is_exportable:
                paths.append(directory / f"{name}.dat-s")
                with stage_file(paths[-1]).open("w", encoding="ascii") as file:
                    file.writelines(form.generate_sdpa_lines())
            records.append(
                {"name": name, **instance.sizes, "synthetic": instance.synthetic, "loss": problem.loss.name}
                | {"objective": solution.certificate.objective, "bound": solution.certificate.bound}
                | {"certified": solution.certified, "sdpa_unit": form.objective_scale if is_exportable else ""}
                | {"sdpa_comparisons": form.relaxation.comparison_count if is_exportable else ""}
            )
        if not records:
            raise InputError("instances is empty; give at least one size")
        paths.append(directory / OPTIMA_FILENAME)
        write_csv(stage_file(paths[-1]), list(records[0]), (record.values() for record in records))
    return paths


def _collect_arrays(problem: Problem) -> dict[str, np.ndarray]:
    comparisons = problem.comparisons
    return {
        **{f"R_{index}": kernel.root for index, kernel in enumerate(problem.kernels)},
        **{f"E_{index}": prior.to_dense() for index, prior in enumerate(problem.priors)},
        "kappa": np.array([prior.kappa for prior in problem.priors]),
        "constraints": comparisons.pairs,
        "weights": comparisons.weights,
        "margins": comparisons.margins,
        "beta": np.array(problem.beta),
        "gamma": np.array(problem.gamma),
        "delta": np.array(problem.delta or np.nan),
    }
