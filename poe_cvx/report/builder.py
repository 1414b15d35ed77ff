"""`make_report`, which fits a study and computes every section of its report."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.dataset import Dataset
from poe_cvx.evaluation import Evaluation, evaluate
from poe_cvx.evaluation.fold_evaluator import CURVE_TOLERANCE
from poe_cvx.evaluation.folds import make_answer_folds
from poe_cvx.evaluation.learning_curve import learning_curve
from poe_cvx.evaluation.shepard import ShepardDiagram
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.output_paths import PAGE_FORMAT, check_output_path
from poe_cvx.inference import resample
from poe_cvx.maps import ItemMap
from poe_cvx.model.departures import list_departures
from poe_cvx.parallel import Workers
from poe_cvx.report import sections
from poe_cvx.report.axes import describe_axes, list_training_term_groups
from poe_cvx.report.columns import correlate_axes, parse_columns
from poe_cvx.report.dimensionality import INITIAL_MAX_DIMS, summarize_dimensions
from poe_cvx.report.features import make_feature_study, score_feature_sets
from poe_cvx.report.methods import REFERENCES, format_methods
from poe_cvx.settings import Settings
from poe_cvx.solvers import Progress
from poe_cvx.study import Study

FEATURE_CURVE_FOLD_COUNT = 3  # of the five folds; a learning curve with features has slower solves
DEFAULT_RESAMPLE_COUNT = 10
DEFAULT_TITLE = "Similarity study"

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Report:
    """The report of a study, as returned by `make_report`.

    Attributes
    ----------
    facts : dict
        The data of every section, as `report --json` prints it. A section that the data cannot support is None or
        empty, and ``facts["unavailable"]`` maps its name to the reason.
    item_map : ItemMap or None
        The map of the items, with their confidence regions.
    shepard_diagram : ShepardDiagram or None
        For ratings, the fit in the recommended number of dimensions.
    """

    facts: dict[str, Any]
    item_map: ItemMap | None
    shepard_diagram: ShepardDiagram | None = None

    def save(self, path: str | Path, title: str = DEFAULT_TITLE, workers: Workers | None = None) -> None:
        """Write the report as a self-contained HTML file, which identifies each judge by their `label`.

        Parameters
        ----------
        path : str or Path
            The .html file to write.
        title : str
            The heading of the page.
        workers : Workers, optional
            The workers that prepare the map's media.

        Raises
        ------
        InputError
            If `path` is not a valid destination for an HTML file.
        """
        from poe_cvx.report.page import render_report  # matplotlib is slow to import

        check_output_path(path, PAGE_FORMAT)
        html = render_report(self.facts, self.item_map, self.shepard_diagram, title, workers)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(html, encoding="utf-8")


def make_report(
    data: Dataset,
    settings: Settings | None = None,
    *,
    resamples: int = DEFAULT_RESAMPLE_COUNT,
    columns: Sequence[str] = (),
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
    solver_progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Fit a model to all the data, and compute every section of its report.

    Parameters
    ----------
    data : Dataset
    settings : Settings, optional
    resamples : int
        The number of refits for the map's confidence regions: at least 5, or 0 for no regions.
    columns : sequence of str
        Numeric columns of items.csv to correlate with the axes, besides those of features/*.csv.
    workers : Workers, optional
        The workers for the folds and refits.
    progress : callable, optional
        Called with ``(label, completed, total)`` during the folds and refits, which use a loose tolerance.
    solver_progress : callable, optional
        Called with the `Progress` of the main solve, which uses ``settings.tol``.

    Returns
    -------
    Report

    Raises
    ------
    InputError
        If the main model cannot be fitted, or one of `columns` is absent or not numeric. An error in one section is
        recorded in ``facts["unavailable"]`` instead.

    Warns
    -----
    DataWarning
        If the main solve is not certified.
    """
    parse_columns(data.items, columns)  # raises before the slow steps
    study = Study.prepare(data, settings or Settings(), workers, progress).training_study
    model = study.learn(progress=solver_progress)
    if model.solution.stopped == "interrupted":
        raise KeyboardInterrupt
    loose_study = replace(study, settings=replace(study.settings, tol=max(study.settings.tol or 0, CURVE_TOLERANCE)))
    feature_study = make_feature_study(loose_study, data, workers, progress)
    unavailable: dict[str, str] = {}

    def compute_section(name: str, compute: Callable[[], T]) -> T | None:
        """Return the result of `compute`, or record its `InputError` and return None."""
        try:
            return compute()
        except InputError as error:
            unavailable[name] = str(error)
            return None

    def add_regions(item_map: ItemMap) -> tuple[ItemMap, dict[str, Any]]:
        if not resamples:
            raise InputError("no resamples were asked for")
        uncertainty = resample(loose_study, model, resamples, workers=workers, progress=progress)
        regions = uncertainty.regions(item_map.points)
        ellipses = np.column_stack([regions.centres, regions.radii, regions.angles])
        return replace(item_map, ellipses=ellipses), sections.summarize_uncertainty(uncertainty)

    def cross_validate(study: Study, max_dims: int) -> Evaluation:
        return evaluate(study, make_answer_folds(study), dims=max_dims, workers=workers, progress=progress)

    evaluation = compute_section("accuracy", lambda: cross_validate(loose_study, INITIAL_MAX_DIMS))
    dimensions, beats_chance = None, False
    if evaluation:
        dimension_curve = evaluation.dimensions
        beats_chance = dimension_curve.recommended != 0
        dimensions = summarize_dimensions(loose_study, dimension_curve, lambda *args: cross_validate(*args).dimensions)
    # With no recommendation, more dimensions are needed than were tested.
    dims = (
        0
        if not dimensions
        else dimensions["dims"][-1]
        if dimensions["recommended"] is None
        else dimensions["recommended"]
    )
    curve_fold_count = FEATURE_CURVE_FOLD_COUNT if study.settings.has_features else None
    folds = [result.fold for result in evaluation.folds[:curve_fold_count]] if evaluation else None
    curve = compute_section("learning_curve", lambda: learning_curve(loose_study, folds, workers, progress))
    base_map = compute_section("map", lambda: ItemMap.of(model))
    map_with_regions = compute_section("uncertainty", lambda: add_regions(base_map)) if base_map else None
    item_map, uncertainty_data = map_with_regions or (base_map, None)
    axes = describe_axes(model, feature_study.summaries, dims) if beats_chance else []
    if not axes:
        unavailable["axes"] = "no axis is known to predict held-out answers better than chance"
    correlations = compute_section("columns", lambda: correlate_axes(model, data, dims, columns)) if axes else None
    shepard_diagram = (
        compute_section("ratings", lambda: sections.fit_shepard_diagram(loose_study, data, model, dims))
        if data.ratings
        else None
    )
    judges = compute_section("judges", lambda: sections.summarize_judges(loose_study, workers, progress))
    features = compute_section("features", lambda: score_feature_sets(feature_study, data, workers, progress))
    report_data = {
        "data": sections.summarize_data(study, data, model),
        "accuracy": sections.summarize_accuracy(evaluation, study.settings) if evaluation else None,
        "beats_chance": beats_chance,
        "dimensions": dimensions,
        "ratings": shepard_diagram.to_dict() if shepard_diagram else None,
        "sufficiency": sections.summarize_sufficiency(study, curve, dims > 0),
        "learning_curve": sections.summarize_learning_curve(curve) if curve else None,
        "uncertainty": uncertainty_data,
        "axes": [axis.to_dict() for axis in axes],
        "training_terms": list_training_term_groups(model, feature_study.summaries),
        "columns": [asdict(correlation) for correlation in correlations or ()],
        "judges": judges or [],
        "flag_rule": sections.FLAG_RULE,
        "features": features or [],
        "certificate": sections.summarize_certificate(model),
        "certified": bool(model.solution.certified),
        "synthetic": study.synthetic,
        "unavailable": unavailable,
    }
    methods = format_methods(report_data, list_departures(model))
    return Report(report_data | {"methods": methods, "references": REFERENCES}, item_map, shepard_diagram)
