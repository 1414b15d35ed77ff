"""Export of a model as plain arrays, so that its certificate can be checked without poe-cvx."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from poe_cvx.certificate import Multipliers
from poe_cvx.common import limits
from poe_cvx.files.array_writer import write_array
from poe_cvx.files.atomic_write import stage_files
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.model import Model
from poe_cvx.model.constraint_values import compute_constraint_values, compute_feasible_multipliers
from poe_cvx.order import recover_order
from poe_cvx.order.graph import generate_graphml_lines
from poe_cvx.solvers.sdpa import build_export_form
from poe_cvx.solvers.standard_form import StandardForm

SUMMARY_FILENAME = "model.json"
SDPA_FILENAME = "problem.dat-s"


def export_model(model: Model, folder: str | Path, *, sdpa: bool = False) -> list[Path]:
    """Write a model's problem, solution and certificate to a directory. docs/proof.md lists the files.

    Parameters
    ----------
    model : Model
    folder : str or Path
        The output directory, which is created if necessary. It receives the .npy arrays, item_numbers.csv,
        constraints.csv, model.json and order.graphml. An earlier export there is replaced whole, and only once every
        new file is written.
    sdpa : bool, default False
        Also write problem.dat-s, in SDPA's sparse format, with the diameter constraints whose mu_ij is positive. If
        the comparisons are too many for an interior-point solver, only those near their kink are constraints.

    Returns
    -------
    list of Path
        The files written.

    Raises
    ------
    InputError
        If `sdpa` is set, and the loss is logistic or the problem has too many nonzeros.
    """
    standard_form = build_export_form(model.problem, model.solution) if sdpa else None
    output_directory = Path(folder)
    output_directory.mkdir(parents=True, exist_ok=True)
    paths: list[Path] = []
    with stage_files(_list_exported_files(output_directory)) as stage_file:

        def add_file(filename: str) -> Path:
            paths.append(output_directory / filename)
            return stage_file(paths[-1])

        if standard_form:  # written first, since it raises if the problem is too large
            with add_file(SDPA_FILENAME).open("w", encoding="ascii") as file:
                file.writelines(standard_form.generate_sdpa_lines())
        feasible_multipliers = compute_feasible_multipliers(model)
        for name, array in _iterate_arrays(model, feasible_multipliers):
            write_array(add_file(make_array_filename(name)), array)
        # Not items.csv, which would overwrite the user's file if the output directory is a data directory.
        items = model.training_embedding.items
        item_rows = zip(range(len(items)), items.ids, items.names, strict=True)
        write_csv(add_file("item_numbers.csv"), ["number", "id", "name"], item_rows)
        _write_constraints(add_file("constraints.csv"), model, feasible_multipliers)
        _write_order(add_file("order.graphml"), model)
        # Renamed last, so that a directory with a summary holds a complete export.
        summary_text = json.dumps(_summarize_model(model, standard_form), indent=2, default=str)
        add_file(SUMMARY_FILENAME).write_text(summary_text + "\n", encoding="utf-8")
    return paths


def _list_exported_files(directory: Path) -> list[Path]:
    """Return the summary of an earlier export, and those of its files that depend on the model or the options.

    They are derived from the summary and not from a glob, which would also match the user's own arrays.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        summary = json.loads((directory / SUMMARY_FILENAME).read_bytes())
        names = [f"{symbol}_{kernel}" for kernel in summary["kernels"] for symbol in "NRKW"]
        names += [f"U_{source}" for source in summary.get("priors", ())]
        filenames = [*map(make_array_filename, names), *([SDPA_FILENAME] if summary.get("sdpa_unit") else [])]
        return [directory / filename for filename in (*filenames, SUMMARY_FILENAME)]
    return []


def make_array_filename(name: str) -> str:
    return f"{quote(name, safe='')}.npy"  # valid on every platform


def _summarize_model(model: Model, standard_form: StandardForm | None) -> dict[str, Any]:
    certificate = model.solution.certificate
    return {
        **asdict(model.settings),
        "diameter": model.diameter,
        "delta": model.problem.delta,
        "scales": model.ensemble.scales,
        "priors": {
            source: {"weight": weight, "kappa": prior.kappa}
            for (source, weight), prior in zip(model.map.prior_weights.items(), model.problem.priors, strict=True)
        },
        "sdpa_unit": standard_form.objective_scale if standard_form else None,
        "sdpa_comparisons": standard_form.relaxation.comparison_count if standard_form else None,
        "n_implied": model.n_implied,
        "certified": model.solution.certified,
        "certificate": {**asdict(certificate), "objective": certificate.objective, "gap": certificate.gap},
        "synthetic": model.synthetic,
    }


def _write_constraints(path: Path, model: Model, multipliers: Multipliers) -> None:
    """Write the rows of constraints.npy by item id, with the solution's values."""
    comparisons, values = model.problem.comparisons, compute_constraint_values(model, multipliers.alpha)
    observed_count = len(comparisons) - model.n_implied
    source_rows = np.full(len(comparisons), "", dtype=object)
    if model.source_rows is not None:
        source_rows[:observed_count] = model.source_rows
    item_ids = np.array(model.prepared.items.ids, dtype=object)[comparisons.pairs]
    columns = {
        **dict(zip("abcd", item_ids.T, strict=True)),
        "weight": comparisons.weights,
        "margin": comparisons.margins,
        "source_row": source_rows,
        "implied": (np.arange(len(comparisons)) >= observed_count).astype(int),
        "slack": values.slacks,
        "multiplier": values.multipliers,
        "state": values.states,
    }
    write_csv(path, list(columns), zip(*(column.tolist() for column in columns.values()), strict=True))


def _write_order(path: Path, model: Model) -> None:
    order = recover_order(model.answers, model.diameter, model.settings.seed)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(generate_graphml_lines(order.common, model.items.ids, model.items.names))


def _iterate_arrays(model: Model, multipliers: Multipliers) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (name, array) for each .npy file."""
    problem = model.problem
    for name, matrix, factor in zip(model.ensemble.parts, problem.kernels, model.solution.factors, strict=False):
        yield f"N_{name}", factor
        yield f"R_{name}", matrix.root
        if problem.n <= limits.MAX_DENSE_ITEMS:
            yield f"K_{name}", matrix.to_dense()
            yield f"W_{name}", factor.T @ factor
    for source, prior in zip(model.map.prior_weights, problem.priors, strict=True):
        yield f"U_{source}", prior.unit_vectors
    comparisons = model.problem.comparisons
    yield "constraints", comparisons.pairs
    yield "weights", comparisons.weights
    yield "margins", comparisons.margins
    yield "alpha", multipliers.alpha
    yield "mu", multipliers.mu
    yield "mu_pairs", multipliers.pairs
