"""The model file. A change of layout needs a new `MODEL_FORMAT`, and a step in migrations.py."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from poe_cvx.certificate import Certificate, Multipliers
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.data.items import Items, normalize_heading
from poe_cvx.data.sources import Sources
from poe_cvx.files.archive import read_archive, translate_corruption_errors, write_archive
from poe_cvx.files.validation import validate_array, validate_strings
from poe_cvx.kernels.answers import AnswerSource
from poe_cvx.kernels.builder import KernelBuilder, KernelOptions
from poe_cvx.kernels.design import DESIGN, FittedDesignKernel, decode_design, encode_design
from poe_cvx.kernels.ensemble import Ensemble, Part
from poe_cvx.kernels.fitted import FittedKernel
from poe_cvx.kernels.registry import BUILDERS, make_builder
from poe_cvx.model.calibration import CalibrationPart
from poe_cvx.model.catalogue import Catalogue
from poe_cvx.model.data_paths import decode_data_path, encode_data_path
from poe_cvx.model.migrations import migrate_content
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.design_kernel import DesignKernelMatrix
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.loss import LOSSES
from poe_cvx.program.problem import Problem
from poe_cvx.settings import Settings
from poe_cvx.solvers import Solution

ARCHIVE_KIND = "model"
MODEL_FORMAT = 3
_CERTIFICATE_KEYS = ("variance", "slack", "trace", "bound", "tie_cost")  # in the order of `Certificate`'s fields


@dataclass(frozen=True, eq=False, repr=False)
class ModelState:
    """The stored fields of a `Model`."""

    items: Items
    settings: Settings
    ensemble: Ensemble
    rotations: Mapping[str, FloatArray]  # see `LearnedMap`
    problem: Problem
    diameter: float | None
    solution: Solution
    top_tags: tuple[str, ...]
    synthetic: bool = False
    keep_columns: tuple[str, ...] = ()  # the columns of items.csv that the user named for saving and showing
    n_implied: int = 0  # the number of trailing rows of the problem that are implied comparisons
    catalogue: Catalogue | None = None  # set if the problem has only some of the `items`
    calibration_parts: tuple[CalibrationPart, ...] = ()  # held-out answers, with the problem's item indices
    media: Sources | None = None  # the items' pictures and sounds, for maps
    source_rows: IntArray | None = None  # the file row number of each observed row of the problem
    inherited_columns: tuple[str, ...] = ()  # stored unasked by format 1 or 2: saved again, but never a default colour

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns of items.csv that a map may show by default. The synthetic demo has no private ones."""
        return tuple(self.items.metadata if self.synthetic else map(normalize_heading, self.keep_columns))

    @property
    def shareable_items(self) -> Items:
        """The items, with only the columns that are saved and served."""
        return self.items.select_columns([*self.named_columns, *self.inherited_columns])


def write_model(model: ModelState, path: str | Path) -> None:
    """Write `model` reproducibly: the file holds no timestamp and no absolute path."""
    items = model.shareable_items
    comparisons, solution = model.problem.comparisons, model.solution
    content = {
        "items": {"ids": items.ids, "names": items.names, "metadata": items.metadata},
        "named_columns": [name for name in items.metadata if name in model.named_columns],
        "items_path": encode_data_path(None if model.synthetic else items.path, items.ids, path),
        "top_tags": model.top_tags,
        "synthetic": model.synthetic,
        "settings": replace(model.settings, tagger=None, text_model=None, image_model=None, sound_model=None).to_dict(),
        "kernels": [
            {
                "name": kernel.name,
                "kind": kernel.kind,
                **_encode_matrix(kernel.matrix),
                "has_source": kernel.has_source,
                "state": kernel.builder.to_dict(),
            }
            for kernel in model.ensemble.sources
        ],
        "parts": {
            name: [[part.source.name, part.scale, part.kappa] for part in parts]
            for name, parts in model.ensemble.parts.items()
        },
        "answer_source": model.ensemble.answer_source and model.ensemble.answer_source.to_dict(),
        "factors": solution.factors,
        "rotations": dict(model.rotations),
        "constraints": {"pairs": comparisons.pairs, "weights": comparisons.weights, "margins": comparisons.margins},
        "catalogue": model.catalogue and model.catalogue.to_dict(),
        "media": encode_data_path(model.media.data_directory if model.media else None, items.ids, path),
        "n_implied": model.n_implied,
        "source_rows": model.source_rows,
        "calibration_parts": [part._asdict() for part in model.calibration_parts],
        "diameter": model.diameter,
        "delta": model.problem.delta,
        "multipliers": dict(zip(("alpha", "pairs", "mu"), solution.multipliers, strict=True)),
        "certificate": {key: getattr(solution.certificate, key) for key in _CERTIFICATE_KEYS},
        "solve": {"method": solution.method, "iterations": solution.iterations, "stopped": solution.stopped},
    }
    write_archive(path, ARCHIVE_KIND, MODEL_FORMAT, content)


def _encode_matrix(matrix: KernelMatrix) -> dict[str, Any]:
    return {"design": encode_design(matrix)} if isinstance(matrix, DesignKernelMatrix) else {"root": matrix.root}


def read_model(path: str | Path) -> ModelState:
    """Read and validate a model file of any released format."""
    with read_archive(path, ARCHIVE_KIND, MODEL_FORMAT) as content:
        migrate_content(content)
        items, settings = _read_items(path, content), Settings(**content["settings"])
        named_columns = validate_strings(content["named_columns"])
        media_directory = decode_data_path(content["media"], path)
        stored_catalogue = content["catalogue"]
        catalogue = stored_catalogue and Catalogue.from_dict(stored_catalogue, len(items), len(content["parts"]))
        training_count = len(catalogue.training_indices) if catalogue else len(items)
        ensemble = _read_ensemble(path, content, settings, training_count)
        problem = _read_problem(content, ensemble)
        return ModelState(
            items=items,
            settings=settings,
            ensemble=ensemble,
            rotations={name: validate_array(q, "f", None, len(q)) for name, q in content["rotations"].items()},
            problem=problem,
            diameter=None if content["diameter"] is None else float(content["diameter"]),
            solution=_read_solution(content, problem),
            top_tags=validate_strings(content["top_tags"], len(items)),
            synthetic=bool(content["synthetic"]),
            keep_columns=named_columns,
            inherited_columns=tuple(name for name in items.metadata if name not in named_columns),
            n_implied=range(len(problem.comparisons)).index(content["n_implied"]),
            catalogue=catalogue,
            source_rows=_read_source_rows(content, len(problem.comparisons)),
            calibration_parts=tuple(_read_calibration_part(part, problem.n) for part in content["calibration_parts"]),
            media=Sources(items.ids, media_directory) if media_directory else None,
        )


def is_certified_model(path: Path) -> bool:
    """Return whether `path` is a readable model file with a certified solution."""
    try:
        return read_model(path).solution.certified
    except InputError:
        return False


def _read_source_rows(content: dict[str, Any], row_count: int) -> IntArray | None:
    stored = content.get("source_rows")  # optional in every format
    return None if stored is None else validate_array(stored, "i", row_count - content["n_implied"])


def _read_items(path: str | Path, content: dict[str, Any]) -> Items:
    stored = content["items"]
    item_count = len(stored["ids"])
    metadata = {name: validate_strings(cells, item_count) for name, cells in stored["metadata"].items()}
    ids, names = (validate_strings(stored[key], item_count) for key in ("ids", "names"))
    return Items(ids, names, metadata, decode_data_path(content["items_path"], path))


def _read_ensemble(path: str | Path, content: dict[str, Any], settings: Settings, item_count: int) -> Ensemble:
    options = settings.kernel_options
    sources = {stored["name"]: _read_kernel(path, stored, item_count, options) for stored in content["kernels"]}
    parts = {name: tuple(_read_part(sources, *part) for part in stored) for name, stored in content["parts"].items()}
    if tuple(parts) not in (settings.kernels, (*(settings.kernels or ()), DESIGN)):
        raise ValueError("the settings do not match the kernels")
    answer_source = content["answer_source"] and AnswerSource.from_dict(content["answer_source"], item_count)
    return Ensemble(parts, bool(settings.impute), answer_source)


def _read_kernel(path: str | Path, stored: dict[str, Any], item_count: int, options: KernelOptions) -> FittedKernel:
    name, kind = validate_strings([stored["name"], stored["kind"]], 2)
    has_source = validate_array(stored["has_source"], "b", item_count)
    if kind not in BUILDERS or not has_source.any():
        raise ValueError(f"kernel {name} is of an unknown kind, or empty")
    load_builder = partial(_load_builder, path, kind, name, options, stored["state"])
    if kind == DESIGN:
        return FittedDesignKernel(name, kind, decode_design(stored["design"], item_count), has_source, load_builder)
    matrix = KernelMatrix(validate_array(stored["root"], "f", item_count, None))
    return FittedKernel(name, kind, matrix, has_source, load_builder)


def _load_builder(path: str | Path, kind: str, name: str, options: KernelOptions, state: Any) -> KernelBuilder[Any]:
    builder = make_builder(kind, name, options)
    with translate_corruption_errors(path, ARCHIVE_KIND):
        builder.load_dict(state)
    return builder


def _read_part(sources: dict[str, FittedKernel], name: str, scale: float, kappa: float | None) -> Part:
    if not 0 < scale < np.inf or not (kappa is None or 0 < kappa < np.inf):
        raise ValueError(f"the scale or kappa of {name} is not positive")
    return Part(sources[name], scale, kappa)


def _read_problem(content: dict[str, Any], ensemble: Ensemble) -> Problem:
    stored, settings = content["constraints"], content["settings"]
    row_count = len(stored["pairs"])
    weights, margins = (validate_array(stored[name], "f", row_count) for name in ("weights", "margins"))
    return Problem(
        ensemble.matrices,
        Comparisons(validate_array(stored["pairs"], "i", row_count, 4), weights, margins),
        float(settings["beta"]),
        float(settings["gamma"]),
        content["delta"],
        settings["diagonal"],
        ensemble.priors,
        LOSSES[settings["loss"]],
    )


def _read_solution(content: dict[str, Any], problem: Problem) -> Solution:
    stored_multipliers, stored_solve = content["multipliers"], content["solve"]
    pairs = validate_array(stored_multipliers["pairs"], "i", None, 2)
    if ((pairs < 0) | (pairs >= problem.n)).any():
        raise ValueError("a multiplier has an item index out of range")
    alpha = validate_array(stored_multipliers["alpha"], "f", len(problem.comparisons))
    certificate = Certificate(*(float(content["certificate"][key]) for key in _CERTIFICATE_KEYS))
    if not certificate.tie_cost > 0:
        raise ValueError("the certificate's tie_cost is not positive")
    factors = zip(content["factors"], problem.make_zero_factors(), strict=True)
    solution = Solution(
        factors=tuple(validate_array(factor, "f", None, zero.shape[1]) for factor, zero in factors),
        multipliers=Multipliers(alpha, pairs, validate_array(stored_multipliers["mu"], "f", len(pairs))),
        certificate=certificate,
        method=str(stored_solve["method"]),
        iterations=int(stored_solve["iterations"]),
        seconds=0.0,
        stopped=stored_solve["stopped"],
    )
    # The stored status is not trusted: it may come from a looser definition of the gap.
    is_proved = certificate.is_within_tolerance(float(content["settings"]["tol"]))
    return replace(solution, stopped="stalled") if solution.certified and not is_proved else solution


def _read_calibration_part(stored: dict[str, Any], item_count: int) -> CalibrationPart:
    pairs = validate_array(stored["pairs"], "i", None, 4)
    weights = validate_array(stored["weights"], "f", len(pairs))
    if ((pairs < 0) | (pairs >= item_count)).any() or not (weights > 0).all():
        raise ValueError("a held-out comparison has an item index out of range, or no weight")
    return CalibrationPart(pairs, weights, bool(stored["excludes_pairs"]))
