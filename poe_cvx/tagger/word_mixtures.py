"""One Gaussian mixture over audio frames per word, by direct estimation, model averaging or mixture hierarchies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from poe_cvx.audio.frames import FRAME_DIMENSION
from poe_cvx.audio.mixtures import (
    Mixture,
    compute_log_density_coefficients,
    compute_moments,
    exponentiate_shifted_logs,
    fit_hierarchy,
    fit_mixture,
)
from poe_cvx.audio.recordings import Recording, pool_frames
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.files.validation import MIN_POSITIVE_VALUE, validate_float_array
from poe_cvx.parallel import map_in_batches

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

ESTIMATION_METHODS = ("direct", "averaging", "hierarchies")
WORD_COMPONENT_COUNT = 16
MAX_DENSITIES_PER_BATCH = 2**18


@dataclass(frozen=True, eq=False)
class WordMixtures:
    """Word mixtures in groups that share components: one group for model averaging, otherwise one group per word."""

    weights: FloatArray  # (n_groups, n_words_per_group, n_components)
    means: FloatArray  # (n_groups, n_components, n_dimensions)
    variances: FloatArray

    @classmethod
    def fit(
        cls,
        recordings: Sequence[Recording],
        song_weights: FloatArray,
        method: str,
        seed: int,
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "WordMixtures":
        """Fit from `song_weights`, of shape (n_songs, n_words) with no zero column. Recordings need song mixtures."""
        if method not in ESTIMATION_METHODS:
            raise InputError(f"method is {method!r}; expected one of {', '.join(ESTIMATION_METHODS)}")
        song_mixtures = Mixture.stack([recording.mixture for recording in recordings if recording.mixture])
        if method == "averaging":
            weights = (song_weights / song_weights.sum(axis=0)).T[:, :, None] * song_mixtures.weights
            means, variances = (part.reshape(1, -1, FRAME_DIMENSION) for part in song_mixtures[1:])
            return cls(weights.reshape(1, len(weights), -1), means, variances)
        fit_word = (
            partial(_fit_direct_mixture, recordings, seed)
            if method == "direct"
            else partial(_fit_hierarchical_mixture, song_mixtures, seed)
        )
        batch_size = 1 if method == "direct" else 16
        word_mixtures = Mixture.stack(
            map_in_batches(fit_word, list(song_weights.T), "Fitting words", workers, progress, batch_size)
        )
        return cls(word_mixtures.weights[:, None], word_mixtures.means, word_mixtures.variances)

    def compute_log_likelihoods(self, frames: FloatArray) -> FloatArray:
        """Return the mean of log p(frame | word) over `frames`, of shape (n_words,)."""
        frame_mean, coefficients, weights = self._scoring_parameters
        group_count, _, component_count = weights.shape
        frame_moments = compute_moments(frames.astype(np.float32) - frame_mean)
        total = np.zeros(weights.shape[:2])
        batch_size = max(128, MAX_DENSITIES_PER_BATCH // len(coefficients))
        for start in range(0, len(frame_moments), batch_size):
            densities = (coefficients @ frame_moments[start : start + batch_size].T).reshape(
                group_count, component_count, -1
            )
            max_log_density = exponentiate_shifted_logs(densities, axis=1)
            total += (np.log(weights @ densities) + max_log_density).sum(axis=2, dtype=np.float64)
        return total.ravel() / len(frames)

    @cached_property
    def _scoring_parameters(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        # Single precision is twice as fast, and accurate enough once the frames are centred.
        frame_mean = self.means.mean(axis=(0, 1)).astype(np.float32)
        coefficients = compute_log_density_coefficients(self.means - frame_mean, self.variances)
        # Add each component's log maximum weight, so that a zero-weight component cannot set the log-sum-exp shift.
        max_weights = np.maximum(self.weights.max(axis=1), np.finfo(float).tiny)
        coefficients[..., -1] += np.log(max_weights)
        rows = coefficients.reshape(-1, coefficients.shape[-1])
        return frame_mean, rows.astype(np.float32), (self.weights / max_weights[:, None]).astype(np.float32)

    def to_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    @classmethod
    def from_dict(cls, state: dict[str, Any], word_count: int) -> "WordMixtures":
        means = validate_float_array(state["means"], None, None, FRAME_DIMENSION)
        weights = validate_float_array(state["weights"], len(means), None, means.shape[1], minimum=0)
        if len(weights) * weights.shape[1] != word_count or not np.allclose(weights.sum(axis=2), 1):
            raise ValueError("the mixture weights do not match the word count or do not sum to 1")
        return cls(weights, means, validate_float_array(state["variances"], *means.shape, minimum=MIN_POSITIVE_VALUE))


def _fit_direct_mixture(recordings: Sequence[Recording], seed: int, song_weights: FloatArray) -> Mixture:
    return fit_mixture(pool_frames(recordings, song_weights), WORD_COMPONENT_COUNT, seed)


def _fit_hierarchical_mixture(song_mixtures: Mixture, seed: int, song_weights: FloatArray) -> Mixture:
    return fit_hierarchy(
        song_mixtures.take(song_weights > 0), song_weights[song_weights > 0], WORD_COMPONENT_COUNT, seed
    )
