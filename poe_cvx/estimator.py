"""The scikit-learn estimator: from arrays to a certified embedding."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from poe_cvx.common import limits
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError, check_integer
from poe_cvx.data.dataframes import ComparisonInput, LabeledMatrix, get_first_ids
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.items import Items
from poe_cvx.data.sources import Sources
from poe_cvx.data.survey import Survey
from poe_cvx.model.departures import list_departures
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.solution_arrays import SolutionArrays
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.settings import Settings
from poe_cvx.study import Study

Matrices = ArrayLike | list[ArrayLike] | Mapping[str, ArrayLike] | None
_SETTINGS_PARAMETERS = (
    "beta",
    "gamma",
    "delta",
    "constraints",
    "variance",
    "diagonal",
    "prior",
    "loss",
    "paper",
    "solver",
    "backend",
    "tol",
    "max_iter",
    "max_seconds",
    "impute",
    "scale_kernels",
    "scale_features",
    "implied",
    "answer_prior",
    "rank",
)


class PartialOrderEmbedding(BaseEstimator):
    """Multi-kernel partial order embedding (McFee and Lanckriet, 2009), solved to a proved optimum.

    The samples `X` are comparisons of item indices: triplets (anchor, closer, farther), as cblearn orders them, or
    quadruplets (a, b, c, d) where a and b are more alike than c and d. The items' features go to the
    constructor, so cross-validation splits the comparisons. DataFrames are read by their labels, and then items may
    be named by id. `X` may also be in cblearn's sparse form.

    Parameters
    ----------
    features : array of shape (n_items, n_features), or a list or dict of them
        Each gives one kernel, of the kind `feature_kernel`.
    kernels : array of shape (n_items, n_items), or a list or dict of them
        Kernel matrices. With neither these nor features, the design kernel is used. If `beta` and `gamma` are given
        too, the program is solved as given: no kernel is scaled or added, and `prior` is off by default.
    feature_kernel : {"linear", "zscore", "cosine", "rbf", "chi2"}
    join : bool
        Learn one W on the sum of all the kernels, as `a+b` does in the commands.
    n_items : int, optional
        Without features or kernels; by default, one more than the largest item index that `fit` sees.
    n_components : int, optional
        Keep only this many principal components, or all if there are fewer. The certificate does not cover the cut.
    beta, gamma, constraints, variance, diagonal, prior, loss, paper, solver, backend, tol, max_iter, max_seconds
        As the options of `poe-cvx solve`. None takes the default, which for beta and gamma is scaled to the data.
    warm_start : bool
        Start each `fit` from the last one, and keep its axes. Comparisons and items may have been added.
    random_state : int
        The seed of the order in which Algorithm 2 takes the comparisons, for `paper`. None is the same as 0.
    answer_prior : bool, optional
        As in `Settings`. By default it is on only for clean answers.
    impute, scale_kernels, scale_features, implied : bool, optional
        Departures from the paper, as in `Settings`. By default each is on, unless `paper` is set.
    rank : int, optional
        Refit the convex optimum in this many dimensions. `certificate_` then compares that fit with the convex bound.
    delta : float, optional
        The diameter bound, in place of the one derived from the partial order. It implies `variance`.

    Attributes
    ----------
    embedding_ : array of shape (n_items, n_axes)
    ids_ : tuple of the items' ids as text, one for each row of `embedding_`
    classes_ : array of the two labels of `y`, "no" and then "yes"; False and True without `y`
    certificate_ : Certificate, with `objective`, `bound` and `gap`
    certified_ : bool
    beta_, gamma_ : float
    ranks_ : dict from each kernel's name to its rank
    prior_weights_ : dict from the name of each source that has a prior to its weight
    n_iter_ : int
    delta_ : float, or None without the variance term
    departures_ : dict from each parameter that changed the paper's program to a description of the change
    model_ : Model, which can be saved for the command line
    """

    def __init__(
        self,
        features: Matrices = None,
        *,
        kernels: Matrices = None,
        feature_kernel: str = "linear",
        join: bool = False,
        n_items: int | None = None,
        n_components: int | None = None,
        beta: float | None = None,
        gamma: float | None = None,
        constraints: str | None = None,
        variance: bool | None = None,
        diagonal: bool = False,
        prior: bool | None = None,
        loss: str | None = None,
        paper: bool = False,
        solver: str = "gradient",
        backend: str = "SCS",
        tol: float = 1e-4,
        max_iter: int | None = None,
        max_seconds: float | None = None,
        warm_start: bool = False,
        random_state: int | None = 0,
        impute: bool | None = None,
        scale_kernels: bool | None = None,
        scale_features: bool | None = None,
        implied: bool | None = None,
        answer_prior: bool | None = None,
        rank: int | None = None,
        delta: float | None = None,
    ) -> None:
        self.features = features
        self.kernels = kernels
        self.feature_kernel = feature_kernel
        self.join = join
        self.n_items = n_items
        self.n_components = n_components
        self.beta = beta
        self.gamma = gamma
        self.delta = delta
        self.constraints = constraints
        self.variance = variance
        self.diagonal = diagonal
        self.prior = prior
        self.loss = loss
        self.paper = paper
        self.solver = solver
        self.backend = backend
        self.tol = tol
        self.max_iter = max_iter
        self.max_seconds = max_seconds
        self.warm_start = warm_start
        self.random_state = random_state
        self.impute = impute
        self.scale_kernels = scale_kernels
        self.scale_features = scale_features
        self.implied = implied
        self.answer_prior = answer_prior
        self.rank = rank

    def __sklearn_tags__(self) -> Tags:
        """A binary classifier of comparisons, for which `y` is optional."""
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        margins: ArrayLike | None = None,
    ) -> Self:
        """Learn the embedding from comparisons.

        Parameters
        ----------
        X : array-like of shape (n_comparisons, 3) or (n_comparisons, 4)
        y : array-like of shape (n_comparisons,), optional
            Where it is False, 0 or -1, the row means its opposite.
        sample_weight, margins : array-like of shape (n_comparisons,), optional

        Raises
        ------
        InputError
            If an input is invalid, or a parameter would be ignored.

        Warns
        -----
        ConvergenceWarning
            If the solution is not certified.
        """
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        features, kernels = _name_matrices(self.features, "features"), _name_matrices(self.kernels, "kernel")
        if self.feature_kernel != "linear" and not features:
            raise InputError(f"feature_kernel is {self.feature_kernel!r}, but there are no features; leave it out")
        suffix = "" if self.feature_kernel == "linear" else f":{self.feature_kernel}"
        names = (*(name + suffix for name in features), *kernels)
        names = ("+".join(names),) if self.join and names else names
        parameters = {name: getattr(self, name) for name in _SETTINGS_PARAMETERS}
        if kernels and self.beta is not None and self.gamma is not None:  # the caller has stated the whole program
            parameters |= {name: False for name in ("scale_kernels", "prior", "unfold") if parameters.get(name) is None}
        settings = Settings(names or None, seed=self.random_state or 0, **parameters)

        rows = ComparisonInput.from_input(X, y, sample_weight, margins)
        ids_or_count = self._resolve_items(features | kernels, rows)
        comparisons = rows.to_comparisons(ids_or_count or limits.MAX_ITEMS)
        self._ids_or_count = ids_or_count or int(comparisons.pairs.max()) + 1
        items = Items.from_ids(
            map(str, range(self._ids_or_count)) if isinstance(self._ids_or_count, int) else self._ids_or_count
        )
        self.ids_ = items.ids
        self._headings = {name: matrix.headings for name, matrix in features.items()} | dict.fromkeys(
            kernels, items.ids
        )
        survey = Survey.from_comparisons(comparisons, weighted=rows.weights is not None or rows.margins is not None)
        data = Dataset(items, survey, self._make_sources(items.ids, features | kernels))
        start = getattr(self, "model_", None) if self.warm_start else None
        self.model_ = Study.prepare(data, settings).learn(warning=ConvergenceWarning, start=start)

        embedding, solution = self._project(self.model_.embedding), self.model_.solution
        self.embedding_, self._offsets, self._axis_names = (
            embedding.coordinates,
            embedding.offsets,
            embedding.axis_names,
        )
        self.classes_ = _infer_classes(rows.y)
        self.certificate_, self.certified_, self.n_iter_ = solution.certificate, solution.certified, solution.iterations
        self.beta_, self.gamma_ = self.model_.problem.beta, self.model_.problem.gamma
        self.ranks_ = self.model_.ranks
        self.prior_weights_, self.delta_ = self.model_.map.prior_weights, self.model_.problem.delta
        self.departures_ = {departure.setting: departure.summary_text for departure in list_departures(self.model_)}
        self._arrays = SolutionArrays(self.model_, comparisons)
        return self

    def _get_arrays(self) -> SolutionArrays:
        check_is_fitted(self)
        return self._arrays

    @property
    def W_(self) -> dict[str, FloatArray]:
        """Each kernel's W, of shape (n_items, n_items). It adds (K_i - K_j)' W (K_i - K_j) to d(i,j)."""
        return self._get_arrays().metrics

    @property
    def kernels_(self) -> dict[str, FloatArray]:
        """Each kernel K, as given or as built from features, before `scale_kernels`."""
        return self._get_arrays().kernels

    @property
    def slack_(self) -> FloatArray:
        """The slack xi, or the logistic loss, of each row of `X`. It uses every axis, whatever `n_components` is."""
        return self._get_arrays().row_values[0]

    @property
    def dual_coef_(self) -> FloatArray:
        """The feasible multiplier alpha of each row of `X`. Repeated rows share one by weight; a dropped row has 0."""
        return self._get_arrays().row_values[1]

    @property
    def diameter_dual_coef_(self) -> csr_array:
        """The feasible multipliers mu of d(i,j) <= Delta, as a sparse upper triangle of shape (n_items, n_items)."""
        return self._get_arrays().diameter_multipliers

    @property
    def support_(self) -> IntArray:
        """The indices of the rows of `X` whose multiplier is positive."""
        return np.flatnonzero(self.dual_coef_ > 0)

    @property
    def components_(self) -> FloatArray:
        """The linear map from centred features to `embedding_`, of shape (n_axes, n_features).

        It exists only if every kernel is linear in features. A prior adds a term that is not linear.
        """
        components = self._get_arrays().components
        if components is None:
            raise AttributeError("components_ needs feature_kernel 'linear' or 'zscore', and no kernels; use W_")
        return (
            self.model_.principal_axes.axes[:, : self.n_components].T @ components if self.n_components else components
        )

    def _project(self, embedding: Embedding) -> Embedding:
        return embedding.project(self.model_.principal_axes, self.n_components) if self.n_components else embedding

    def _resolve_items(self, matrices: Mapping[str, LabeledMatrix], rows: ComparisonInput) -> list[str] | int | None:
        """Return the items' ids, or their count if the ids are 0, 1, 2 ..., or None if only `rows` determine it."""
        ids = get_first_ids(matrices) if matrices else rows.get_item_ids()
        n_items = len(ids) if ids else _count_rows(matrices) if matrices else self.n_items
        if self.n_items not in (None, n_items):
            raise InputError(
                f"n_items is {self.n_items}, but the features, kernels or ids give {n_items}; leave it out"
            )
        if n_items is not None:
            check_integer("n_items", n_items, 3)
        if ids and set(ids) != set(map(str, range(len(ids)))):
            return ids
        return n_items and int(n_items)

    def _make_sources(self, ids: Sequence[str], matrices: Mapping[str, LabeledMatrix]) -> Sources:
        arrays = {name: matrix.align_labels(name, ids, self._headings[name]) for name, matrix in matrices.items()}
        kernels = {name: arrays.pop(name) for name in _name_matrices(self.kernels, "kernel") if name in arrays}
        return Sources(ids, features=arrays, kernels=kernels)

    def transform(self, X: Matrices = None) -> Any:
        """Embed new items.

        Parameters
        ----------
        X : array-like, or a list or dict of them, optional
            A matrix for each of the constructor's, features first, in a list or under the same names: the new items'
            features, or their kernel rows against the training items. One absent from a dict counts as missing.
            Without `X`, the result is `embedding_`.

        Returns
        -------
        ndarray or DataFrame of shape (n_new_items, n_axes)

        Raises
        ------
        InputError
            If the matrices do not match the constructor's, or a bare matrix could be comparisons. In a list, such a
            matrix is read as features.
        """
        check_is_fitted(self)
        if X is None:
            return self._wrap_output(self.embedding_, self.ids_ if isinstance(self._ids_or_count, list) else None)
        names, matrices = list(self._headings), _name_matrices(X, "X")
        if not names:
            raise InputError("without features or kernels there is no way to embed new items; use embedding_")
        if "X" in matrices and not isinstance(X, Mapping) and _could_be_comparisons(X, len(self.embedding_)):
            raise InputError(
                "X looks like comparisons, but transform embeds new items by their features; "
                "use embedding_ for the training items, or transform([X]) if these are features"
            )
        if not isinstance(X, Mapping) and len(matrices) == len(names):
            matrices = dict(zip(names, matrices.values(), strict=True))
        if not matrices or not set(matrices) <= set(names):
            raise InputError(f"X needs a matrix for each of {', '.join(names)}: in a list, or in a dict by these names")
        ids = get_first_ids(matrices)
        sources = self._make_sources(ids or [f"new {k}" for k in range(_count_rows(matrices))], matrices)
        frame_index: Any = X.index if hasattr(X, "iloc") and hasattr(X, "index") else ()
        index = frame_index if ids == list(map(str, frame_index)) else ids  # a pandas index keeps its type
        return self._wrap_output(self._project(self.model_.place(sources)).coordinates, index)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that `transform` returns.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
        """
        if transform not in (None, "default", "pandas", "polars"):
            raise InputError(f"transform is {transform!r}; choose default, pandas or polars")
        if transform:
            self._sklearn_output_config = {"transform": transform}  # the name that clone() copies
        return self

    def get_feature_names_out(self, input_features: object = None) -> NDArray[Any]:
        """Return the names of the axes, of shape (n_axes,).

        Parameters
        ----------
        input_features : object
            Ignored.
        """
        check_is_fitted(self)
        return np.array(self._axis_names, dtype=object)

    def _wrap_output(self, points: FloatArray, index: Any) -> Any:
        # scikit-learn's own wrapper needs an X, and would label the rows of a list of matrices by position.
        library = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        if library == "default":
            return points
        columns = dict(zip(self.get_feature_names_out(), points.T, strict=True))
        return import_module(library).DataFrame(columns, **({"index": index} if library == "pandas" else {}))

    def decision_function(self, X: ArrayLike) -> FloatArray:
        """Return d(farther) - d(closer) in squared distances, of shape (n_comparisons,).

        Parameters
        ----------
        X : array-like of shape (n_comparisons, 3) or (n_comparisons, 4)
        """
        return self._parse_comparisons(X).compute_distance_differences(self.embedding_, self._offsets)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return whether each comparison is satisfied, in the labels of `y`, of shape (n_comparisons,). A tie is not.

        Parameters
        ----------
        X : array-like of shape (n_comparisons, 3) or (n_comparisons, 4)
        """
        agrees = self._parse_comparisons(X).is_satisfied(self.embedding_, self._offsets)
        return self.classes_[agrees.astype(int)]

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the calibrated probabilities that a judge disagrees and agrees, of shape (n_comparisons, 2).

        It uses every axis, whatever `n_components` is.

        Parameters
        ----------
        X : array-like of shape (n_comparisons, 3) or (n_comparisons, 4)
        """
        survey = Survey.from_comparisons(self._parse_comparisons(X))
        agrees = self.model_.predict_probabilities(survey)
        return np.column_stack([1 - agrees, agrees])

    def score(self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the weighted fraction of the comparisons that are satisfied.

        Parameters
        ----------
        X : array-like of shape (n_comparisons, 3) or (n_comparisons, 4)
        y, sample_weight : array-like of shape (n_comparisons,), optional
            As for `fit`.
        """
        check_is_fitted(self)
        return (
            ComparisonInput.from_input(X, y, sample_weight)
            .to_comparisons(self._ids_or_count)
            .compute_accuracy(self.embedding_, self._offsets)
        )

    def _parse_comparisons(self, X: ArrayLike) -> Comparisons:
        check_is_fitted(self)
        return ComparisonInput(ComparisonInput.from_input(X).items).to_comparisons(self._ids_or_count)


def _name_matrices(matrices: Any, prefix: str) -> dict[str, LabeledMatrix]:
    if matrices is None or isinstance(matrices, Mapping):
        return {str(name): LabeledMatrix.from_input(matrix) for name, matrix in (matrices or {}).items()}
    if isinstance(matrices, list | tuple) and all(len(np.shape(matrix)) == 2 for matrix in matrices):
        return {f"{prefix}{index}": LabeledMatrix.from_input(matrix) for index, matrix in enumerate(matrices)}
    return {prefix: LabeledMatrix.from_input(matrices)}


def _count_rows(matrices: Mapping[str, LabeledMatrix]) -> int:
    return next(iter(np.shape(next(iter(matrices.values())).values)), 0)


def _infer_classes(y: ArrayLike | None) -> NDArray[Any]:
    """Return the negative and positive labels. If `y` is all 1, the negative one is -1 wherever its type allows."""
    labels = np.asarray(True if y is None else y)
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    return np.array([-1 if labels.dtype.kind in "if" and labels.all() else 0, 1], dtype=labels.dtype)


def _could_be_comparisons(X: Any, n_items: int) -> bool:
    """Whether `X` is rows of item indices. Binary features are not, since they name only two items."""
    try:
        return len(np.unique(ComparisonInput.from_input(X).to_comparisons(n_items).pairs)) > 2
    except ValueError:
        return False
