"""The result of `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from poe_cvx.diagnosis import JudgeAgreement
from poe_cvx.evaluation import Evaluation, paired_difference
from poe_cvx.evaluation.dimensions import DimensionCurve
from poe_cvx.evaluation.external import ExternalTest
from poe_cvx.evaluation.outputs import make_fold_records
from poe_cvx.evaluation.sweep import Sweep
from poe_cvx.results.solve import serialize_agreement
from poe_cvx.settings import Settings
from poe_cvx.study import Study


def serialize_dimensions(curve: DimensionCurve) -> dict[str, Any]:
    return {
        "dims": curve.dims,
        "accuracy": curve.accuracy,
        "error": curve.error,
        "fitted_accuracy": curve.fitted_accuracy,
        "fitted_error": curve.fitted_error,
        "accuracy_all_axes": curve.accuracy_all_axes,
        "recommended": curve.recommended,
    }


@dataclass(frozen=True, eq=False)
class KernelSetSummary:
    """The cross-validation of one set of kernels. An attribute is None if that analysis was not requested.

    Attributes
    ----------
    evaluation : Evaluation
    scores : dict of float
        The means over folds, as in `Evaluation.scores`.
    sweep : Sweep or None
    dimensions : Dimensions or None
    judge_agreements : list of Agreement or None
    """

    evaluation: Evaluation
    scores: dict[str, float]
    sweep: Sweep | None
    dimensions: DimensionCurve | None
    judge_agreements: list[JudgeAgreement] | None

    @classmethod
    def from_evaluation(
        cls, evaluation: Evaluation, grid: Sweep | None = None, diagnose: bool = False
    ) -> "KernelSetSummary":
        dimensions = evaluation.dimensions if evaluation.folds[0].dimension_scores else None
        return cls(evaluation, evaluation.scores, grid, dimensions, evaluation.judges if diagnose else None)

    @property
    def label(self) -> str:
        """The kernels' names, comma-separated."""
        return ",".join(self.evaluation.kernels)

    @property
    def certified(self) -> bool:
        """Whether every solve was certified, including those of the sweep."""
        is_sweep_certified = self.sweep is None or bool(self.sweep.certified.all())
        return all(result.certified for result in self.evaluation.folds) and is_sweep_certified

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {
            "kernels": self.evaluation.kernels,
            **self.scores,
            "folds": make_fold_records(self.evaluation),
            "certified": self.certified,
        }
        if self.sweep is not None:
            record["sweep"] = {
                "betas": self.sweep.betas,
                "gammas": self.sweep.gammas,
                "accuracy": self.sweep.accuracy.tolist(),
                "certified": self.sweep.certified.tolist(),
            }
        if self.dimensions is not None:
            record["dimensions"] = serialize_dimensions(self.dimensions)
        if self.judge_agreements is not None:
            record["judges"] = [serialize_agreement(agreement) for agreement in self.judge_agreements]
        return record


@dataclass(frozen=True)
class AccuracyDifference:
    """The accuracy of `kernels` minus that of `baseline_kernels` on the same folds, with its 95% interval."""

    kernels: tuple[str, ...]
    baseline_kernels: tuple[str, ...]
    difference: float
    low: float
    high: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "kernels": self.kernels,
            "against": self.baseline_kernels,
            "difference": self.difference,
            "low": self.low,
            "high": self.high,
        }


@dataclass(frozen=True, eq=False)
class EvaluationSummary:
    """The cross-validation of one or more sets of kernels on the same folds.

    Attributes
    ----------
    kernel_sets : list of KernelSetSummary
    differences : list of AccuracyDifference
        One for each pair of kernel sets.
    settings : Settings
        The study's, with the preset resolved.
    split : str
        The split of the folds.
    fold_count, item_count : int
    test_answer_count : int
        The distinct test answers.
    test_count : int
        The sum of the folds' test answers. An answer without an anchor can be tested in several folds.
    repeated_answer_count : int
        The test answers whose question is also in the training data.
    missing_counts : dict of int
        The items that lack each source.
    tuned, synthetic : bool
    external_test : ExternalTest or None
        The test data, if it is from outside the study.
    """

    kernel_sets: list[KernelSetSummary]
    differences: list[AccuracyDifference]
    settings: Settings
    split: str
    fold_count: int
    item_count: int
    test_answer_count: int
    test_count: int
    repeated_answer_count: int
    missing_counts: dict[str, int]
    tuned: bool
    synthetic: bool
    external_test: ExternalTest | None

    @classmethod
    def from_evaluations(
        cls,
        study: Study,
        evaluations: Sequence[Evaluation],
        sweeps: Sequence[Sweep | None],
        *,
        external_test: ExternalTest | None = None,
        tuned: bool = False,
        diagnose: bool = False,
    ) -> "EvaluationSummary":
        """Summarise the evaluations of `study`. `sweeps` has one entry per evaluation."""
        first = evaluations[0]
        return cls(
            kernel_sets=[
                KernelSetSummary.from_evaluation(evaluation, grid, diagnose)
                for evaluation, grid in zip(evaluations, sweeps, strict=True)
            ],
            differences=[
                AccuracyDifference(later.kernels, earlier.kernels, *paired_difference(later, earlier))
                for earlier, later in combinations(evaluations, 2)
            ],
            settings=study.settings.resolve_preset(),
            split=first.folds[0].fold.split,
            fold_count=len(first.folds),
            item_count=len(study.items),
            test_answer_count=first.n_test_answers,
            test_count=sum(record["n_test"] for record in make_fold_records(first)),
            repeated_answer_count=first.n_repeated_answers,
            missing_counts={
                source.builder.name: sum(value is None for value in source.item_summaries) for source in study.summaries
            },
            tuned=tuned,
            synthetic=study.synthetic,
            external_test=external_test,
        )

    @property
    def certified(self) -> bool:
        return all(kernel_set.certified for kernel_set in self.kernel_sets)

    @property
    def title(self) -> str:
        """A heading for the table or the chart."""
        single_fold_names = {"file": "the test file", "held_out": "the survey's held-out random questions"}
        test_set = single_fold_names.get(self.split, f"unseen {self.split}, {self.fold_count} folds")
        return f"Accuracy on {test_set}" + " (synthetic data)" * self.synthetic

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `evaluate --json` prints: the first set's results, with every set's under "sets"."""
        set_records = [kernel_set.to_dict() for kernel_set in self.kernel_sets]
        test = self.external_test
        return {
            **set_records[0],
            "certified": self.certified,
            "split": self.split,
            "n_items": self.item_count,
            "n_test_answers": self.test_answer_count,
            "n_repeated_answers": self.repeated_answer_count,
            "test_items": {"matched": test.matched_count, "embedded": test.embedded_count} if test else None,
            "lacking": self.missing_counts,
            "tuned": self.tuned,
            "paper": self.settings.to_dict()["paper"],
            "synthetic": self.synthetic,
            "sets": set_records,
            "differences": [difference.to_dict() for difference in self.differences],
        }
