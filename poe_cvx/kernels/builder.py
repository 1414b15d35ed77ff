"""The interface of a kernel type. `fitted` handles missing sources, eigenvalue clipping and new items for all types."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.sources import Sources

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

Summary = TypeVar("Summary")


@dataclass(frozen=True)
class KernelOptions:
    term_counts: str = "raw"
    tagger: Path | None = None
    pooling: str = "mean"
    seed: int = 0
    plain_terms: bool = False  # tokenise tags and biographies with the plain rules of common/terms.py
    raw_units: bool = False  # never rescale feature columns, whatever their standard deviations
    # Pretrained encoders: a Hugging Face model name or a directory, or None for the default.
    text_model: str | Path | None = None
    image_model: str | Path | None = None
    sound_model: str | Path | None = None


class KernelBuilder(ABC, Generic[Summary]):
    """Computes one type of kernel from per-item summaries.

    Training calls `summarize_items` once, then `fit` on a shallow copy for each training set, then `compute_rows`.
    A loaded model calls `load_dict` on a new builder, and then `summarize_items` and `compute_rows` for new items.
    """

    # If True, `compute_rows` returns feature vectors whose inner products are the kernel, not kernel values.
    has_explicit_features: ClassVar[bool] = False
    has_quadratic_memory: ClassVar[bool] = True  # whether memory is O(n_items^2)
    has_exact_zero_eigenvalues: ClassVar[bool] = False  # whether eigenvalues within round-off of zero are exactly zero
    has_unit_diagonal: ClassVar[bool] = False  # whether K(x, x) = 1, so that a norm below 1 indicates missing data
    source: str = ""  # the key in `Sources`, such as "tags"

    def __init__(self, name: str, options: KernelOptions) -> None:
        self.name = name
        self.options = options

    @abstractmethod
    def summarize_items(
        self, sources: Sources, workers: "Workers | None" = None, progress: ProgressCallback | None = None
    ) -> Sequence[Summary | None]:
        """Return a summary for each of `sources.ids`, or None for an item that lacks the source.

        This runs once for all folds, so an item's summary must not depend on the other items.
        """

    @abstractmethod
    def fit(self, summaries: Sequence[Summary]) -> None:
        """Fit on the training items that have the source. Rebind attributes, never mutate them: copies share them."""

    @abstractmethod
    def compute_rows(self, summaries: Sequence[Summary]) -> FloatArray:
        """Return the kernel between these items and those given to `fit`, of shape (len(summaries), n_fitted)."""

    @abstractmethod
    def recompute_training_rows(self, ids: Sequence[str], gram: FloatArray) -> FloatArray | None:
        """Recompute the rows of the first training items from the serialised state, to verify the out-of-sample map.

        `ids` are all the training items that have the source, and `gram` has the stored kernel rows of the first ones.
        Return None if the state holds nothing to recompute them from.
        """

    def has_known_features(self, summary: Summary) -> bool:
        """Return False if the fitted kernel has no information on the item, as when all its words are unseen."""
        return True

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Serialise what `summarize_items` and `compute_rows` need after `fit`, as JSON values and numeric arrays."""

    @abstractmethod
    def load_dict(self, state: dict[str, Any]) -> None:
        """Load the output of `to_dict` into this builder. Raise ValueError if its entries are inconsistent."""
