"""The pipeline from a data set and settings to a problem, and then to a model."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import IntArray
from poe_cvx.common.errors import DataWarning, InputError, Parameter
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.items import Items
from poe_cvx.data.sources import Sources
from poe_cvx.data.survey import Survey
from poe_cvx.kernels.builder import KernelOptions
from poe_cvx.kernels.design import DESIGN, FittedDesignKernel
from poe_cvx.kernels.ensemble import Ensemble
from poe_cvx.kernels.fitted import FittedKernel, SourceSummaries, get_top_tags
from poe_cvx.kernels.registry import KINDS_BY_OPTION, list_default_kernels, resolve_kernel_kind, split_join
from poe_cvx.model import Model
from poe_cvx.model.calibration import select_calibration_parts
from poe_cvx.model.fitting import PreparedProblem, fit_embedding
from poe_cvx.model.warm_start import compute_aligning_rotations, make_warm_start
from poe_cvx.order import PartialOrder, build_canonical_order, build_partial_order, compute_diameter_bound
from poe_cvx.order.groups import find_item_components
from poe_cvx.program.comparisons import Comparisons, is_contradicted, merge_duplicates
from poe_cvx.program.implied import select_implied_comparisons
from poe_cvx.program.locality import is_prone_to_folding
from poe_cvx.program.loss import LOSSES
from poe_cvx.program.problem import Problem
from poe_cvx.program.weights import NoiseModel, estimate_noise_fraction
from poe_cvx.settings import Settings
from poe_cvx.solvers import Progress, Solution

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

CATALOGUE_KERNEL_RANK = 256
USE_VOTES = Parameter("constraints", "votes")
T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A data set with every source read once, on all or part of which problems can be posed.

    Create one with `Study.prepare`.

    Attributes
    ----------
    items : Items
    survey : Survey
        The usable comparisons.
    settings : Settings
        As given, with `kernels` resolved.
    summaries : tuple of SourceSummaries
        One for each source.
    joins : mapping of str to tuple of str
        Each kernel's source names.
    synthetic : bool
        Whether the data is synthetic.
    max_kernel_rank : int or None
        The rank to which dense kernels are truncated.
    media : Sources or None
        The items' images and audio.
    is_catalogue_subset : bool
        Whether these are the compared items of a catalogue.
    """

    items: Items
    survey: Survey
    summaries: tuple[SourceSummaries, ...]
    joins: Mapping[str, tuple[str, ...]]
    settings: Settings
    synthetic: bool = False
    max_kernel_rank: int | None = None
    media: Sources | None = None
    is_catalogue_subset: bool = False

    def __repr__(self) -> str:
        return f"<Study of {len(self.items):,} items and {len(self.survey):,} comparisons: {', '.join(self.joins)}>"

    @classmethod
    def prepare(
        cls,
        data: Dataset,
        settings: Settings,
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "Study":
        """Validate the settings, and read the sources of their kernels.

        Parameters
        ----------
        data : Dataset
        settings : Settings
        workers : Workers, optional
        progress : callable, optional
            For the audio and encoded kernels. `progress` is called with (label, done, total).

        Raises
        ------
        InputError
            If an option would be ignored, a kernel has no source, or no comparison is usable.

        Warns
        -----
        DataWarning
            If the partial order would discard most comparisons.
        """
        names = settings.kernels or list_default_kernels(data.sources, settings.featureless_kernel)
        settings = replace(settings, kernels=names)
        joins = {name: split_join(name, data.sources) for name in names}
        _check_options(settings, {resolve_kernel_kind(name, data.sources) for name in _list_sources(joins)})
        is_ordered = settings.resolve_defaults(data.survey.weighted).constraints == "order"
        survey = data.survey.drop_unusable()
        if len(data.survey) and not len(survey):
            raise InputError("every comparison is degenerate or has weight 0; add some between different items")
        if is_ordered and len(survey) and 0.5 < (fraction := is_contradicted(survey.comparisons.pairs).mean()) < 1:
            cause = f" discards {fraction:.0%} of the comparisons, each contradicted at least once; "
            warnings.warn(
                DataWarning(Parameter("constraints", "order"), cause, USE_VOTES, " weighs them all"), stacklevel=2
            )
        training_count = len(np.unique(survey.comparisons.pairs)) if len(data.items) > limits.MAX_DENSE_ITEMS else None
        summaries = tuple(
            SourceSummaries.from_sources(name, data.sources, settings.kernel_options, workers, progress, training_count)
            for name in _list_sources(joins)
        )
        media = None if data.synthetic else data.sources.select_media()  # the demo generates its songs on demand
        return cls(data.items, survey, summaries, joins, settings, data.synthetic, media=media)

    def subset(self, items: IntArray) -> "Study":
        """Restrict the study to some items, and the comparisons among them. Nothing is fitted on the rest.

        Parameters
        ----------
        items : ndarray of shape (n_selected,)
            Item indices.
        """
        summaries = tuple(source.select_items(items) for source in self.summaries)
        survey = self.survey.select_items(items, len(self.items))
        return replace(self, items=self.items.select_items(items), survey=survey, summaries=summaries)

    def with_kernels(self, names: tuple[str, ...]) -> "Study":
        """Restrict the study to some of its kernels.

        Parameters
        ----------
        names : tuple of str
        """
        by_name = {source.builder.name: source for source in self.summaries}
        joins = {name: self.joins[name] for name in names}
        summaries = tuple(by_name[name] for name in _list_sources(joins))
        return replace(self, summaries=summaries, joins=joins, settings=replace(self.settings, kernels=names))

    @cached_property
    def training_indices(self) -> IntArray:
        """The indices of the training items: all or, if there are too many for a dense kernel, the compared ones."""
        is_catalogue = len(self.items) > limits.MAX_DENSE_ITEMS and any(
            s.builder.has_quadratic_memory for s in self.summaries
        )
        return np.unique(self.survey.comparisons.pairs) if is_catalogue else np.arange(len(self.items))

    @cached_property
    def training_study(self) -> "Study":
        """The study of the items at `training_indices`."""
        if len(self.training_indices) == len(self.items):
            return self
        rank = CATALOGUE_KERNEL_RANK if self.settings.resolve_preset().truncate_kernels else None
        return replace(self.subset(self.training_indices), max_kernel_rank=rank, is_catalogue_subset=True)

    @cached_property
    def order(self) -> PartialOrder:
        """The comparisons as a partial order, by Algorithm 2."""
        return build_partial_order(self.survey.comparisons, self.settings.seed)

    def fit_sources(self, options: KernelOptions) -> tuple[FittedKernel, ...]:
        """Return each source fitted on the study's items. The result is cached.

        Parameters
        ----------
        options : KernelOptions
        """

        def fit_source(source: SourceSummaries) -> FittedKernel:
            if source.kind == DESIGN:
                return FittedDesignKernel.from_questions(self.items.ids, self.survey.comparisons)
            return source.fit(options, self.max_kernel_rank)

        return self._cache_result(options, lambda: tuple(map(fit_source, self.summaries)))

    def pose(
        self, settings: Settings | None = None, weight_factors: tuple[float, float] = (1.0, 1.0)
    ) -> PreparedProblem:
        """Resolve the settings, and build the problem.

        Parameters
        ----------
        settings : Settings, optional
            By default, the study's own. Its `kernels` are ignored.
        weight_factors : tuple of (float, float)
            Multipliers of the default beta and gamma, where `settings` does not give them.

        Returns
        -------
        PreparedProblem
            Its `problem` is Algorithm 1 as arrays.

        Raises
        ------
        InputError
            If no comparison is left to learn from.
        """
        settings = replace(settings or self.settings, kernels=self.settings.kernels).resolve_defaults(
            self.survey.weighted
        )
        if not len(self.survey):
            raise InputError("there is no comparison among the training items; add some, or use more folds")
        cache_key = replace(settings, beta=None, gamma=None, tol=None, rank=None)
        default = self._cache_result(cache_key, lambda: self._pose_with_default_weights(settings))
        problem = default.problem
        beta, gamma, scale = settings.beta, settings.gamma, 1.0
        if problem.delta is None:  # only gamma / beta matters, so the default of one scales with the other
            scale = beta / problem.beta if beta else gamma / problem.gamma if gamma else 1.0
        beta = problem.beta * scale * weight_factors[0] if beta is None else beta
        gamma = problem.gamma * scale * weight_factors[1] if gamma is None else gamma
        problem = replace(problem, beta=float(beta), gamma=float(gamma))
        return replace(default, problem=problem, settings=replace(settings, beta=problem.beta, gamma=problem.gamma))

    def learn(
        self,
        settings: Settings | None = None,
        progress: Callable[[Progress], None] | None = None,
        warning: type[Warning] = DataWarning,
        *,
        start: Model | None = None,
    ) -> Model:
        """Pose and solve the problem.

        Parameters
        ----------
        settings : Settings, optional
            By default, the study's own.
        progress : callable, optional
            Called with each certificate of the solver.
        warning : type
            The category of the warning for a solution that is uncertified or zero.
        start : Model, optional
            A previous model, as a warm start. The new axes are aligned with its axes.

        Raises
        ------
        InputError
            If the problem cannot be posed, or is too large for the solver.

        Warns
        -----
        DataWarning
            If the comparisons do not connect all the compared items.
        """
        if settings:
            settings.check_backend()
        if self.training_study is not self:
            model = self.training_study.learn(settings, progress, warning, start=start)
            return model.with_catalogue(self.items, self.summaries, self.training_indices)
        prepared = self.pose(settings)
        if len(groups := find_item_components(self.survey.comparisons.pairs)) > 1:
            message = f"no comparison links {len(groups):,} groups of items, so no answer says how far apart those are"
            warnings.warn(f"{message}; audit names them", DataWarning, stacklevel=2)
        warm_start = make_warm_start(start, prepared) if start else None
        fit = fit_embedding(prepared, warm_start, progress, keep_interrupted=True)
        if failure := _describe_failure(fit.solution, prepared.settings):
            warnings.warn(failure, warning, stacklevel=2)
        if start:
            rotations = compute_aligning_rotations(fit.training_embedding, start.training_embedding)
        else:
            rotations = fit.map.compute_principal_rotations()
        return Model(
            self.items,
            prepared.settings,
            prepared.ensemble,
            rotations,
            prepared.problem,
            prepared.diameter,
            fit.solution,
            get_top_tags(self.summaries, len(self.items)),
            self.synthetic,
            n_implied=prepared.n_implied,
            media=self.media,
            calibration_parts=select_calibration_parts(self.survey, self.items.ids),
            source_rows=self.survey.find_source_rows(prepared.answers),
        )

    def _cache_result(self, key: object, compute: Callable[[], T]) -> T:
        """Cache a value on the study, since tuning poses many problems with common parts."""
        cache = self.__dict__.setdefault("_cache", {})
        if key not in cache:
            cache[key] = compute()
        return cache[key]

    def _pose_with_default_weights(self, settings: Settings) -> PreparedProblem:
        n, loss, is_ordered = len(self.items), LOSSES[settings.loss or "hinge"], settings.constraints == "order"
        answers = self.order.reduced if is_ordered else self.survey.comparisons
        if not len(answers):
            raise InputError("every comparison is contradicted, so no order is left; use ", USE_VOTES)
        diameter = None
        if is_ordered:
            diameter = self.order.diameter
        elif settings.variance:
            diameter = self._cache_result("diameter", lambda: build_canonical_order(self.survey.comparisons).diameter)
        delta = float(settings.delta) if settings.delta else None
        if settings.variance and not delta and diameter is not None:
            delta = compute_diameter_bound(n, diameter)

        sources = {source.name: source for source in self.fit_sources(settings.kernel_options)}
        noise = NoiseModel(answers, n, loss, has_features=settings.has_features, has_design=DESIGN in sources)
        kernels = {name: [sources[source] for source in source_names] for name, source_names in self.joins.items()}
        if settings.unfold and settings.has_features and DESIGN not in sources:
            design = FittedDesignKernel.from_questions(self.items.ids, self.survey.comparisons)
            if is_prone_to_folding(
                design.matrix.pairs, [source.matrix for source in sources.values() if source.has_features]
            ):
                kernels[DESIGN] = [design]
        ensemble, floor = Ensemble.from_sources(
            kernels,
            noise,
            scale=bool(settings.scale_kernels),
            impute=bool(settings.impute),
            priors=bool(settings.prior),
        )
        comparisons = answers if is_ordered else merge_duplicates(answers)
        observed_count = len(comparisons)
        priors = ensemble.feature_priors
        noise_fraction = estimate_noise_fraction(comparisons, priors)
        use_answer_prior = noise_fraction < 1 if settings.answer_prior is None else settings.answer_prior
        if use_answer_prior and not self.is_catalogue_subset:  # it would keep the other items out of the lists
            ensemble = ensemble.with_answer_source(comparisons, noise, floor)
        floor *= noise_fraction
        if settings.implied and not is_ordered:
            implied = select_implied_comparisons(
                comparisons, priors, settings.implied_weight, has_answer_prior=bool(ensemble.answer_source)
            )
            comparisons = comparisons.concatenate(implied)
        if loss.is_smooth and (comparisons.margins == 1).all():  # so that a tie has probability 1/2
            comparisons = Comparisons.from_rows(comparisons.pairs, comparisons.weights, 0.0)
        beta, gamma = noise.compute_beta_gamma(ensemble.matrices, floor, delta is not None)
        problem = Problem(ensemble.matrices, comparisons, beta, gamma, delta, settings.diagonal, ensemble.priors, loss)
        return PreparedProblem(problem, settings, ensemble, self.items, diameter, len(comparisons) - observed_count)


def _list_sources(joins: Mapping[str, tuple[str, ...]]) -> list[str]:
    return list(dict.fromkeys(source for sources in joins.values() for source in sources))


def _check_options(settings: Settings, kinds: set[str]) -> None:
    """Reject an option that neither the solver nor any of the kernel `kinds` uses."""
    settings.check_backend()
    for option in settings.modified_kernel_options:
        if option in KINDS_BY_OPTION and kinds.isdisjoint(users := KINDS_BY_OPTION[option]):
            raise InputError(
                Parameter(option), f" is only for kernel {' or '.join(users)}; add one, or leave the option out"
            )


def _describe_failure(solution: Solution, settings: Settings) -> str | None:
    if not solution.is_finished:
        return (
            f"not certified: stopped after {solution.iterations:,} iterations with a gap of "
            f"{solution.certificate.gap:.1e}, above the tolerance of {settings.tol:g}: {solution.stop_message}"
        )
    if not any(len(factor) for factor in solution.factors):
        return "the optimum puts every item at one point; lower gamma, raise beta, or use other kernels"
    return None


def learn(data: Dataset, settings: Settings | None = None, *, start: Model | None = None) -> Model:
    """Learn a model from a whole data set.

    Parameters
    ----------
    data : Dataset
    settings : Settings, optional
    start : Model, optional
        A previous model, as a warm start. The new axes are aligned with its axes.

    Raises
    ------
    InputError
        If the data or the settings are invalid.

    Warns
    -----
    DataWarning
        If the solution is not certified.

    Examples
    --------
    >>> from poe_cvx import load_data
    >>> model = learn(load_data(), Settings(kernels=("tag",)))
    >>> model.solution.certified, model.embedding.coordinates.shape[0]
    (True, 240)
    """
    return Study.prepare(data, settings or Settings()).learn(start=start)
