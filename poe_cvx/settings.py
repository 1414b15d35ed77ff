"""The options that determine what is learned, and their defaults."""

import math
from dataclasses import asdict, dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from poe_cvx.common.choices import FEATURELESS_KERNELS, LOSSES, SOLVERS
from poe_cvx.common.errors import InputError, Parameter, check_integer
from poe_cvx.kernels.builder import KernelOptions

DEFAULT_TOLERANCE = 1e-4
# Each is true by default and false under the `paper` preset.
DEPARTURE_FIELDS = (
    "prior",
    "impute",
    "scale_kernels",
    "scale_features",
    "normalize_terms",
    "truncate_kernels",
    "implied",
    "unfold",
    "score_contradicted",
)
_ALLOWED_VALUES = {
    "solver": SOLVERS,
    "constraints": (None, "order", "votes"),
    "diagonal": (True, False),
    "term_counts": (None, "raw", "log"),
    "paper": (True, False),
    "loss": (None, *LOSSES),
    "pooling": ("mean", "max"),
    **dict.fromkeys(("variance", "answer_prior", *DEPARTURE_FIELDS), (None, True, False)),
}


@dataclass(frozen=True)
class Settings:
    """The options of a fit. Each field is the command-line option of the same name.

    A field that is None is resolved from the data and the `paper` preset, or by tuning.

    Parameters
    ----------
    kernels : tuple of str or comma-separated str, optional
        The kernels' names. By default, every text, listener and feature source in the data; design if it has none,
        or identity with `paper`.
    solver : {"gradient", "sdp", "ascent"}
    backend : str
        CVXPY's solver, for ``solver="sdp"``.
    beta, gamma : float, optional
        The weights of the slack term and of the trace term.
    tol : float, optional
        The relative duality gap to certify; 1e-4 by default.
    max_seconds : float, optional
    max_iter : int, optional
        Budgets, after which the solver returns an uncertified solution.
    constraints : {"order", "votes"}, optional
        Reduce the comparisons to a partial order, or keep each one as a vote.
    variance : bool, optional
        Include the variance term and the diameter bound.
    diagonal : bool
        Restrict each W to a diagonal matrix.
    term_counts : {"raw", "log"}, optional
        The term frequencies of the kernels tag and bio.
    tagger : Path, optional
    pooling : {"mean", "max"}
        The tagger file of the kernel sm, and how it pools an item's songs.
    seed : int
        The seed of the folds, the mixtures and Algorithm 2.
    paper : bool
        A preset: resolve every field that is None as in Algorithm 1 as published.
    prior : bool, optional
        Add each source's cosine distance, with a learned weight.
    loss : {"hinge", "logistic"}, optional
    text_model, image_model, sound_model : str or Path, optional
        Pretrained encoders, by hub name or directory.
    impute : bool, optional
        Impute missing sources and short descriptions from similar training items.
    scale_kernels : bool, optional
        Scale the kernels to a common noise floor.
    scale_features : bool, optional
        Standardise feature columns whose scales differ widely.
    normalize_terms : bool, optional
        Keep negations and symbols in tags, and ignore words outside the training vocabulary.
    truncate_kernels : bool, optional
        Keep only the leading eigenvectors of a catalogue's text and audio kernels.
    implied : bool, optional
        Add comparisons against random negatives if the questions offered only near options. It needs `prior`.
    score_contradicted : bool, optional
        Count contradicted test answers in the headline accuracy. The paper leaves them out.
    rank : int, optional
        Refit the convex optimum in this many dimensions. It excludes `prior` and `diagonal`.
    answer_prior : bool, optional
        Add a prior that predicts the picks from those of similar items, if they are predictable. It needs `prior`.
        By default it is added only for clean answers, since it costs accuracy on noisy ones.
    implied_weight : float, optional
        Always add the `implied` comparisons, with this total weight relative to the answers'.
    unfold : bool, optional
        Add the design kernel if the questions offered only near options and the features are too weak to order them.
    delta : float, optional
        The diameter bound, in place of the one derived from the partial order. It implies `variance`.

    Raises
    ------
    InputError
        If a value is out of range.
    """

    kernels: tuple[str, ...] | None = None
    solver: str = "gradient"
    backend: str = "SCS"
    beta: float | None = None
    gamma: float | None = None
    tol: float | None = None
    max_seconds: float | None = None
    max_iter: int | None = None
    constraints: str | None = None
    variance: bool | None = None
    diagonal: bool = False
    term_counts: str | None = None
    tagger: Path | None = None
    pooling: str = "mean"
    seed: int = 0
    paper: bool = False
    prior: bool | None = None
    loss: str | None = None
    text_model: str | Path | None = None
    image_model: str | Path | None = None
    sound_model: str | Path | None = None
    impute: bool | None = None
    scale_kernels: bool | None = None
    scale_features: bool | None = None
    normalize_terms: bool | None = None
    truncate_kernels: bool | None = None
    implied: bool | None = None
    score_contradicted: bool | None = None
    rank: int | None = None
    answer_prior: bool | None = None
    implied_weight: float | None = None
    unfold: bool | None = None
    delta: float | None = None

    def __post_init__(self) -> None:
        if self.kernels is not None:
            names = tuple(self.kernels.split(",") if isinstance(self.kernels, str) else self.kernels)
            if not names or len(set(names)) < len(names):
                raise InputError(f"kernels is {','.join(names)!r}; name at least one kernel, and each only once")
            object.__setattr__(self, "kernels", names)
        for name, allowed_values in _ALLOWED_VALUES.items():
            if getattr(self, name) not in allowed_values:
                raise InputError(f"{name} is {getattr(self, name)!r}; it must be one of {allowed_values}")
        for name in ("beta", "gamma", "delta", "tol", "max_seconds", "implied_weight"):
            value = getattr(self, name)
            is_positive = isinstance(value, Real) and 0 < float(value) < math.inf
            if not (value is None or is_positive or (name == "gamma" and value == 0)):
                raise InputError(f"{name} is {value!r}; it must be a positive, finite number")
        if self.tol is not None and self.tol >= 1:
            raise InputError(f"tol is {self.tol!r}, which proves nothing; it is a relative gap, so give one below 1")
        if self.implied_weight and self.implied is False:
            raise InputError(Parameter("implied_weight"), " excludes ", Parameter("implied", False), "; omit one")
        if self.delta is not None:
            if self.variance is False:
                raise InputError(
                    Parameter("delta", self.delta), " excludes ", Parameter("variance", False), "; omit one"
                )
            object.__setattr__(self, "variance", True)
        if self.max_iter is not None:
            check_integer("max_iter", self.max_iter, 1)
        check_integer("seed", self.seed, 0)
        if self.rank is not None:
            check_integer("rank", self.rank, 1)
            for name in ("prior", "diagonal"):
                if getattr(self, name):
                    raise InputError(Parameter("rank", self.rank), " excludes ", Parameter(name, True), "; omit one")

    def to_dict(self) -> dict[str, Any]:
        """Return every field by name."""
        return asdict(self)

    def check_backend(self) -> None:
        """Raise `InputError` if `backend` is set but `solver` does not use one."""
        if self.solver != "sdp" and str(self.backend).upper() != Settings.backend:
            remedy = "choose that solver, or leave backend out"
            raise InputError(f"backend is {self.backend!r}, but only the solver sdp uses one; {remedy}")

    def resolve_preset(self) -> "Settings":
        """Return the settings with a value in every field whose default depends only on `paper`."""
        defaults: dict[str, Any] = dict.fromkeys(DEPARTURE_FIELDS, not self.paper)
        defaults |= {"term_counts": "raw" if self.paper else "log", "implied": bool(self.prior) or not self.paper}
        defaults["answer_prior"] = False if self.paper else None  # None leaves it to the noise in the answers
        defaults["prior"] &= not self.rank  # a prior has an axis for each feature
        return replace(self, **{name: value for name, value in defaults.items() if getattr(self, name) is None})

    def resolve_defaults(self, weighted: bool) -> "Settings":
        """Return the settings with every default resolved, except those of beta and gamma.

        Parameters
        ----------
        weighted : bool
            Whether the comparisons have weights or margins.

        Raises
        ------
        InputError
            If weighted comparisons are to be reduced to a partial order.
        """
        if weighted and self.constraints == "order":
            raise InputError(
                Parameter("constraints", "order"),
                " is not defined for weights or margins; use ",
                Parameter("constraints", "votes"),
            )
        return replace(
            self.resolve_preset(),
            tol=self.tol or DEFAULT_TOLERANCE,
            constraints=self.constraints or ("order" if self.paper and not weighted else "votes"),
            variance=self.has_features if self.variance is None else self.variance,
            loss=self.loss or ("hinge" if self.has_features or self.paper else "logistic"),
        )

    @property
    def featureless_kernel(self) -> str:
        """The default kernel of data without features."""
        return "identity" if self.paper else "design"

    @property
    def has_features(self) -> bool:
        """Whether some kernel describes the items, so that unseen items can be embedded."""
        sources = {source.strip() for name in self.kernels or () for source in name.split("+")}
        return not (sources and sources <= set(FEATURELESS_KERNELS))

    @property
    def kernel_options(self) -> KernelOptions:
        """The fields that kernel builders use."""
        resolved = self.resolve_preset()
        return KernelOptions(
            term_counts=str(resolved.term_counts),
            tagger=self.tagger,
            pooling=self.pooling,
            seed=self.seed,
            plain_terms=not resolved.normalize_terms,
            raw_units=not resolved.scale_features,
            text_model=self.text_model,
            image_model=self.image_model,
            sound_model=self.sound_model,
        )

    @property
    def modified_kernel_options(self) -> list[str]:
        """The names of the `kernel_options` that differ from the preset's."""
        options, defaults = vars(self.kernel_options), vars(Settings(paper=self.paper).kernel_options)
        return [name for name in options if options[name] != defaults[name]]
