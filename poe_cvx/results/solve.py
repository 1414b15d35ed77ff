"""The result of `solve`."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from poe_cvx.data.dataset import Dataset
from poe_cvx.data.survey import Survey
from poe_cvx.diagnosis import JudgeAgreement, Violation, judge_agreement, most_violated
from poe_cvx.evaluation.shepard import ShepardDiagram, compute_shepard_diagram
from poe_cvx.model import Model
from poe_cvx.model.departures import Departure, list_departures
from poe_cvx.settings import Settings
from poe_cvx.solvers import Solution

MIN_RELATIVE_SLACK = 1e-3  # of the mean margin; a constraint that is exactly at its margin has less
_REPORTED_SETTINGS = (
    "rank",
    *("solver", "kernels", "beta", "gamma", "tol", "constraints"),
    *("variance", "diagonal", "term_counts", "seed", "paper", "prior", "loss"),
)


@dataclass(frozen=True)
class Diagnosis:
    """Where a model disagrees with its training answers.

    Attributes
    ----------
    violations : list of Violation
        The most violated comparisons, the worst first.
    judge_agreements : list of Agreement
        Each judge's agreement with the model, the lowest first.
    """

    violations: list[Violation]
    judge_agreements: list[JudgeAgreement]

    @classmethod
    def from_model(cls, model: Model, survey: Survey) -> "Diagnosis":
        coordinates, offsets = model.embedding.coordinates, model.embedding.offsets
        return cls(
            most_violated(survey, coordinates, model.items.ids, offsets=offsets),
            judge_agreement(survey, survey.right(coordinates, offsets)),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "most_violated": [
                {"items": violation.items, "votes": violation.votes, "excess": violation.excess}
                for violation in self.violations
            ],
            "judges": [serialize_agreement(agreement) for agreement in self.judge_agreements],
        }


def _count_constraints_with_slack(model: Model) -> int | None:
    if model.problem.loss.is_smooth:
        return None
    rows, embedding = model.prepared.observed_comparisons, model.training_embedding
    slacks = rows.margins - rows.compute_distance_differences(embedding.coordinates, embedding.offsets)
    return int((slacks > MIN_RELATIVE_SLACK * rows.margins.mean()).sum())


def serialize_agreement(agreement: JudgeAgreement) -> dict[str, Any]:
    return {"judge": agreement.judge, "answers": agreement.answers, "agreement": agreement.agreement}


@dataclass(frozen=True, eq=False)
class SolveSummary:
    """The certificate, sizes and training accuracy of a model. Each dict has one entry per kernel or source.

    Attributes
    ----------
    solution : Solution
    settings : Settings
        With every default resolved.
    departures : list of Departure
    item_count, training_item_count : int
        The items of the model, and of its problem. They differ only for a catalogue.
    axis_count : int
    comparison_count : int
        The comparisons in the survey.
    constraint_count, satisfied_count : int
        The constraints made from those comparisons, and how many have their pairs in the right order.
    slack_count : int or None
        How many of those constraints miss their margin, in either order. None for a smooth loss, which has no margin.
    implied_count : int
        The implied comparisons, which are not included in `constraint_count`.
    training_accuracy : float
    diameter, delta : float or None
        The diameter of the partial order, and the bound Delta_C.
    ranks : dict of int
    scales, prior_weights, variance_fractions : dict of float
    missing_counts : dict of int
        The items that lack each source.
    featureless_count : int
        The items that lack every source.
    synthetic, tuned : bool
    diagnosis : Diagnosis or None
    shepard_diagram : ShepardDiagram or None
        The fit to the ratings, if the data has any.
    """

    solution: Solution = field(repr=False)
    settings: Settings
    departures: list[Departure]
    item_count: int
    training_item_count: int
    axis_count: int
    comparison_count: int
    constraint_count: int
    implied_count: int
    satisfied_count: int
    slack_count: int | None
    training_accuracy: float
    diameter: float | None
    delta: float | None
    ranks: dict[str, int]
    scales: dict[str, float]
    prior_weights: dict[str, float]
    variance_fractions: dict[str, float]
    missing_counts: dict[str, int]
    featureless_count: int
    synthetic: bool
    tuned: bool
    diagnosis: Diagnosis | None
    shepard_diagram: ShepardDiagram | None

    @classmethod
    def from_model(
        cls, model: Model, survey: Survey, *, data: Dataset | None = None, tuned: bool = False, diagnose: bool = False
    ) -> "SolveSummary":
        """Summarise a model that was fitted to `survey`, a part of `data`. `tuned` says if its settings were tuned."""
        shepard_diagram = None
        if data and data.ratings:
            judges = {survey.judge_names[index] for index in np.unique(survey.judges) if index >= 0}
            if ratings := data.ratings.select_judges(judges):
                shepard_diagram = compute_shepard_diagram(model, replace(data, ratings=ratings))
        embedding = model.embedding
        coordinates, offsets = embedding.coordinates, embedding.offsets
        return cls(
            solution=model.solution,
            settings=model.settings,
            departures=list_departures(model),
            item_count=len(model.items),
            training_item_count=model.problem.n,
            axis_count=len(embedding.axes),
            comparison_count=len(survey),
            constraint_count=len(model.answers),
            implied_count=model.n_implied,
            satisfied_count=int(model.answers.is_satisfied(coordinates, offsets).sum()),
            slack_count=_count_constraints_with_slack(model),
            training_accuracy=survey.compute_accuracy(survey.right(coordinates, offsets)),
            diameter=model.diameter,
            delta=model.problem.delta,
            ranks=model.ranks,
            scales=model.ensemble.scales,
            prior_weights={kernel.name: 0.0 for kernel in model.kernels} | model.map.prior_weights,
            variance_fractions=embedding.compute_kernel_fractions(embedding.variances),
            missing_counts={name: int((~mask).sum()) for name, mask in embedding.has_source.items()},
            featureless_count=int(embedding.featureless.sum()),
            synthetic=model.synthetic,
            tuned=tuned,
            diagnosis=Diagnosis.from_model(model, survey) if diagnose else None,
            shepard_diagram=shepard_diagram,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `solve --json` prints."""
        solution, certificate, setting_values = self.solution, self.solution.certificate, self.settings.to_dict()
        return {
            "objective": certificate.objective,
            "terms": {"variance": certificate.variance, "slack": certificate.slack, "trace": certificate.trace},
            "bound": certificate.bound,
            "gap": certificate.gap,
            "gap_in_violations": certificate.gap_in_violations,
            "certified": bool(solution.certified),
            "stopped": solution.stopped,
            "why_stopped": solution.stop_message,
            "method": solution.method,
            "iterations": int(solution.iterations),
            "seconds": solution.seconds,
            **{name: setting_values[name] for name in _REPORTED_SETTINGS},
            "departures": [departure.summary_text for departure in self.departures],
            "n_items": self.item_count,
            "n_learned_from": self.training_item_count,
            "n_axes": self.axis_count,
            "n_comparisons": self.comparison_count,
            "n_constraints": self.constraint_count,
            "n_implied": self.implied_count,
            "n_program_rows": self.constraint_count + self.implied_count,
            "satisfied": self.satisfied_count,
            "n_with_slack": self.slack_count,
            "training_accuracy": self.training_accuracy,
            "ratings": self.shepard_diagram.to_dict() if self.shepard_diagram else None,
            "diameter": self.diameter,
            "delta": self.delta,
            "ranks": self.ranks,
            "scales": self.scales,
            "prior_weights": self.prior_weights,
            "variance_shares": self.variance_fractions,
            "lacking": self.missing_counts,
            "featureless": self.featureless_count,
            "synthetic": self.synthetic,
            "tuned": self.tuned,
            **(self.diagnosis.to_dict() if self.diagnosis else {}),
        }
