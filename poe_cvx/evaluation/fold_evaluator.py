"""Fit on a fold's training data, and score its test answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.evaluation.folds import Fold
from poe_cvx.evaluation.recall import RetrievalTask
from poe_cvx.kernels.ensemble import Ensemble, Part
from poe_cvx.kernels.fitted import FittedKernel
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.fitting import Fit, fit_embedding
from poe_cvx.model.mapping import LearnedMap
from poe_cvx.parallel import Workers, map_in_batches
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.problem import Problem
from poe_cvx.settings import Settings
from poe_cvx.solvers import Progress
from poe_cvx.study import Study

EVALUATION_TOLERANCE = 1e-3  # accuracy has converged at this gap, unless the variance term dominates the objective
MAX_GAP_IN_VIOLATIONS = 0.05  # the gap that it then needs, in tied comparisons per comparison
MIN_EVALUATION_TOLERANCE = 1e-5
CURVE_TOLERANCE = 1e-2  # enough for a point on a curve


def compute_evaluation_tolerance(problem: Problem) -> float:
    """Return the default gap of a fit that is scored. A gap relative to a large variance term hides the slacks."""
    if problem.delta is None or not problem.is_variance_dominant:
        return EVALUATION_TOLERANCE
    absolute_gap = MAX_GAP_IN_VIOLATIONS * len(problem.comparisons) * problem.tie_cost
    return float(np.clip(absolute_gap / problem.max_variance, MIN_EVALUATION_TOLERANCE, EVALUATION_TOLERANCE))


class Candidate(NamedTuple):
    """The arguments of `Study.pose`."""

    settings: Settings
    weight_factors: tuple[float, float] = (1.0, 1.0)


class FoldFit(NamedTuple):
    """A fit on a fold's training data, and its embedding of all the study's items."""

    fit: Fit
    embedding: Embedding


class FoldEvaluator:
    """One fold of a study. Unseen items go through the out-of-sample map that `Model.place` uses."""

    def __init__(self, study: Study, fold: Fold) -> None:
        self.study, self.fold = study, fold.with_scoring(study.settings)

    @cached_property
    def training(self) -> Study:
        return self.fold.make_training_study(self.study)

    def solve_path(
        self, path: Sequence[Candidate], progress: Callable[[Progress], None] | None = None
    ) -> Iterator[FoldFit]:
        """Solve each candidate in turn, warm-started if only beta and gamma differ from the previous one."""
        fit: Fit | None = None
        for settings, weight_factors in path:
            prepared = self.training.pose(settings, weight_factors)
            prepared = prepared.with_settings(tol=settings.tol or compute_evaluation_tolerance(prepared.problem))
            beta, gamma, tol = prepared.settings.beta, prepared.settings.gamma, prepared.settings.tol
            is_compatible = fit and replace(fit.prepared.settings, beta=beta, gamma=gamma, tol=tol) == prepared.settings
            fit = fit_embedding(prepared, fit.solution if fit and is_compatible else None, progress)
            yield FoldFit(fit, self.extend_embedding(fit.training_embedding, fit.map))

    def score_answers(self, embedding: Embedding) -> BoolArray:
        """Return whether `embedding` predicts each test comparison's whole answer."""
        return self.fold.test.right(embedding.coordinates, embedding.offsets)

    def compute_accuracy(self, embedding: Embedding) -> float:
        return self.fold.test.compute_accuracy(self.score_answers(embedding), self.fold.is_scored)

    def compute_recall(self, embedding: Embedding) -> float:
        """Return the mean recall at 10 of the unseen items; nan if the fold has no lists to score."""
        return float(self.retrieval_task.score_embedding(embedding)[:, 0].mean()) if self.retrieval_task else np.nan

    @cached_property
    def retrieval_task(self) -> RetrievalTask | None:
        return RetrievalTask.from_fold(self.fold, self.cosine_embedding) if self.cosine_embedding else None

    def compute_vectors(self, source: FittedKernel) -> FloatArray:
        """Return every item's vector in the feature space of `source`, which is fitted on the training items."""
        if self.fold.train_items is None:
            return source.matrix.root
        (summaries,) = (other for other in self.study.summaries if other.builder.name == source.name)
        unseen_vectors = source.compute_vectors(summaries.select_items(self._unseen_items).item_summaries)[0]
        return np.vstack([source.matrix.root, unseen_vectors])[self._study_order]

    def score_native(self, ensemble: Ensemble) -> BoolArray | None:
        """Score the paper's baseline, N = I. Return None without features, or if it ties every comparison."""
        if not any(source.has_features for source in ensemble.sources):
            return None
        # K_x = root @ x, so |K_x| = |R x| for root = QR.
        points = np.hstack(
            [
                self.compute_vectors(source) @ np.transpose(np.linalg.qr(source.matrix.root, "r"))
                for source in ensemble.sources
                if source.kind != "design"
            ]
        )
        pairs = np.vstack(
            [self.fold.test.comparisons.pairs, self.fold.get_training_survey(self.study).comparisons.pairs]
        )
        breaks_a_tie = any(Comparisons.from_rows(rows).is_satisfied(points).any() for rows in (pairs, pairs[:, ::-1]))
        return self.fold.test.right(points) if breaks_a_tie else None

    @cached_property
    def cosine_embedding(self) -> Embedding | None:
        """The baseline that sums the sources' cosine distances on log counts; None without features."""
        options = self.study.settings.kernel_options
        if any(source.kind in ("tag", "bio") for source in self.study.summaries):
            options = replace(options, term_counts="log")
        sources = [source for source in self.training.fit_sources(options) if source.has_features]
        if not sources:
            return None
        items = self.training.items
        factors = [np.zeros((0, len(items)))] * len(sources) + [np.ones((1, 1))] * len(sources)
        cosine_map = LearnedMap(Ensemble({source.name: (Part(source, kappa=1.0),) for source in sources}), factors)
        return self.extend_embedding(cosine_map.embed_vectors(items, cosine_map.ensemble.training_vectors), cosine_map)

    @cached_property
    def _unseen_items(self) -> IntArray:
        assert self.fold.train_items is not None
        return np.setdiff1d(np.arange(len(self.study.items)), self.fold.train_items)

    @cached_property
    def _study_order(self) -> IntArray:
        """The permutation from the training items, followed by the unseen ones, to the study's order."""
        assert self.fold.train_items is not None
        return np.argsort(np.concatenate([self.fold.train_items, self._unseen_items]))

    def extend_embedding(self, training: Embedding, learned_map: LearnedMap) -> Embedding:
        """Add the unseen items to the `training` embedding."""
        if self.fold.train_items is None:
            return training
        summaries = [source.select_items(self._unseen_items) for source in self.study.summaries]
        unseen = learned_map.embed_new_items(self.study.items.select_items(self._unseen_items), summaries)
        return training.merge_rows(unseen, self._study_order, self.study.items)


def _score_path(study: Study, path: Sequence[Candidate], metric: str, fold: Fold) -> list[tuple[float, bool]]:
    evaluator = FoldEvaluator(study, fold)
    compute_score = evaluator.compute_recall if metric == "recall" else evaluator.compute_accuracy
    return [(compute_score(embedding), fit.solution.is_finished) for fit, embedding in evaluator.solve_path(path)]


def cross_validate_path(
    study: Study,
    path: Sequence[Candidate],
    folds: Sequence[Fold],
    workers: Workers | None,
    progress: ProgressCallback | None,
    label: str,
    metric: str = "accuracy",
) -> FloatArray:
    """Return each solve's test `metric` and whether it is certified, of shape (n_folds, n_candidates, 2)."""
    score_fold = partial(_score_path, study, path, metric)
    return np.array(map_in_batches(score_fold, folds, label, workers, progress, 1, compute_intensive=True))
