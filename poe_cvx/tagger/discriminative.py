"""The discriminative stage: kernel ridge regression from a song's audio statistics to its standardised word weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poe_cvx.audio.features import AUDIO_STATISTIC_COUNT
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.files.validation import MIN_POSITIVE_VALUE, validate_float_array
from poe_cvx.tagger import regression

MIXTURE_SCORE_WEIGHT = 0.15  # weight of the standardised mixture scores; the regression has weight 1
UNMIXED_KERNEL_GAMMAS = (0.4,)  # a stage whose `word_mixing` is None uses a single Gaussian kernel


@dataclass(frozen=True, eq=False)
class DiscriminativeStage:
    feature_mean: FloatArray  # (n_statistics,)
    feature_std: FloatArray
    landmarks: FloatArray  # (n_landmarks, n_statistics), standardised statistics of training songs
    coefficients: FloatArray  # (n_landmarks, n_words)
    mixture_mean: FloatArray  # (n_words,), mean of the centred log likelihoods
    mixture_scale: FloatArray
    word_mixing: FloatArray | None  # (n_words, n_words); None disables mixing and selects UNMIXED_KERNEL_GAMMAS

    @classmethod
    def fit(
        cls, statistics: FloatArray, targets: FloatArray, log_likelihoods: FloatArray, folds: IntArray
    ) -> tuple["DiscriminativeStage", FloatArray]:
        """Return the fitted stage and its out-of-fold predictions, of shape (n_songs, n_words).

        `statistics`, `folds` and the standardised `targets` have one row per song. `log_likelihoods` may cover only a
        sample of the songs.
        """
        statistics = statistics.astype(np.float64)
        feature_mean, feature_std = statistics.mean(axis=0), regression.compute_column_std(statistics)
        points = regression.standardize_and_clip(statistics, feature_mean, feature_std)
        predictions = regression.predict_out_of_fold(points, targets, folds)
        mixing = regression.compute_word_mixing(predictions, targets)
        centered_log_likelihoods = _center_across_words(log_likelihoods)
        mixture_scale = MIXTURE_SCORE_WEIGHT / regression.compute_column_std(centered_log_likelihoods)
        stage = cls(
            feature_mean,
            feature_std,
            *regression.fit_kernel_ridge(points, targets),
            centered_log_likelihoods.mean(axis=0),
            mixture_scale,
            mixing,
        )
        return stage, predictions @ mixing

    def predict_scores(self, statistics: FloatArray, log_likelihoods: FloatArray) -> FloatArray:
        """Return one song's predicted word weights as approximate z-scores, of shape (n_words,)."""
        point = regression.standardize_and_clip(statistics, self.feature_mean, self.feature_std)
        mixture_scores = self.mixture_scale * (_center_across_words(log_likelihoods) - self.mixture_mean)
        limit = MIXTURE_SCORE_WEIGHT * regression.MAX_Z_SCORE
        gammas = UNMIXED_KERNEL_GAMMAS if self.word_mixing is None else regression.KERNEL_GAMMAS
        kernel_row = regression.compute_kernel(point[None], self.landmarks, gammas)[0]
        scores = kernel_row @ self.coefficients + np.clip(mixture_scores, -limit, limit)
        return scores if self.word_mixing is None else scores @ self.word_mixing

    def to_dict(self) -> dict[str, Any]:
        return {
            "centre": self.feature_mean,
            "spread": self.feature_std,
            "landmarks": self.landmarks,
            "coefficients": self.coefficients,
            "mixture_centre": self.mixture_mean,
            "mixture_gain": self.mixture_scale,
            "word_mixing": self.word_mixing,
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any], word_count: int) -> "DiscriminativeStage":
        landmarks, mixing = validate_float_array(state["landmarks"], None, AUDIO_STATISTIC_COUNT), state["word_mixing"]
        return cls(
            validate_float_array(state["centre"], AUDIO_STATISTIC_COUNT),
            validate_float_array(state["spread"], AUDIO_STATISTIC_COUNT, minimum=MIN_POSITIVE_VALUE),
            landmarks,
            validate_float_array(state["coefficients"], len(landmarks), word_count),
            validate_float_array(state["mixture_centre"], word_count),
            validate_float_array(state["mixture_gain"], word_count),
            None if mixing is None else validate_float_array(mixing, word_count, word_count),
        )


def _center_across_words(log_likelihoods: FloatArray) -> FloatArray:
    """Subtract the mean over words, which measures only how typical the song is."""
    return log_likelihoods - log_likelihoods.mean(axis=-1, keepdims=True)
