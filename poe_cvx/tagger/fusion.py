"""Late fusion of the audio scores with regressions on auxiliary sources, weighted per word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.encoders.encoder import Encoder
from poe_cvx.files.validation import MIN_POSITIVE_VALUE, validate_float_array, validate_strings
from poe_cvx.tagger import regression
from poe_cvx.tagger.song_sources import TAGS_SOURCE_NAME, SongSource

MIN_SOURCE_SONGS = 10
PRIOR_SONG_COUNT = 200  # weight, in songs, of the mean over words that is added to each word's normal equations
RIDGE_ALPHA = 3.0  # shrinks the weights toward the audio-only solution


class SourceRegression(NamedTuple):
    name: str
    columns: tuple[str, ...]
    feature_mean: FloatArray
    feature_std: FloatArray
    landmarks: FloatArray
    coefficients: FloatArray  # (n_landmarks, n_words), with the word mixing applied
    encoder: Encoder | None

    def predict_scores(self, row: FloatArray) -> FloatArray:
        point = regression.standardize_and_clip(row, self.feature_mean, self.feature_std)
        return regression.compute_kernel(point[None], self.landmarks)[0] @ self.coefficients

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "columns": self.columns,
            "centre": self.feature_mean,
            "spread": self.feature_std,
            "landmarks": self.landmarks,
            "coefficients": self.coefficients,
            "encoder": self.encoder and self.encoder.to_dict(),
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any], word_count: int) -> "SourceRegression":
        (name,), columns = validate_strings([state["name"]]), validate_strings(state["columns"])
        landmarks = validate_float_array(state["landmarks"], None, len(columns))
        feature_mean, feature_std = (
            validate_float_array(state["centre"], len(columns)),
            validate_float_array(state["spread"], len(columns), minimum=MIN_POSITIVE_VALUE),
        )
        coefficients = validate_float_array(state["coefficients"], len(landmarks), word_count)
        encoder = state["encoder"] and Encoder.from_dict("sound", state["encoder"])
        return cls(name, columns, feature_mean, feature_std, landmarks, coefficients, encoder)


@dataclass(frozen=True, eq=False)
class SourceFusion:
    """Stacked regression. It stores the normal equations, so weights can be solved for any subset of the sources."""

    sources: tuple[SourceRegression, ...]
    gram_matrices: FloatArray  # (n_words, n_predictors, n_predictors), of out-of-fold predictions; 0 is audio
    target_products: FloatArray  # (n_words, n_predictors), inner products of the predictions with the targets

    @classmethod
    def fit(
        cls, sources: Sequence[SongSource], audio_scores: FloatArray, targets: FloatArray, folds: IntArray
    ) -> "SourceFusion":
        """Fit the fusion. `audio_scores` holds out-of-fold predictions of `targets`; both are (n_songs, n_words)."""
        regressions, predictions = zip(*(_fit_source(source, targets, folds) for source in sources), strict=True)
        has_any_source = np.any([source.has_data for source in sources], axis=0)
        stacked = np.stack([prediction[has_any_source] for prediction in (audio_scores, *predictions)])
        gram_matrices = np.einsum("psw,qsw->wpq", stacked, stacked)
        target_products = np.einsum("psw,sw->wp", stacked, targets[has_any_source])
        prior_weight = PRIOR_SONG_COUNT / has_any_source.sum()
        return cls(
            regressions,
            gram_matrices + prior_weight * gram_matrices.mean(axis=0),
            target_products + prior_weight * target_products.mean(axis=0),
        )

    def predict_scores(self, audio_scores: FloatArray, sources: Sequence[SongSource]) -> FloatArray:
        """Return the fused scores, of shape (n_songs, n_words). A song in no source keeps its `audio_scores`."""
        source_by_name, scores = {source.name: source for source in sources}, audio_scores.copy()
        available_sources = [
            (index, source_regression, source_by_name[source_regression.name])
            for index, source_regression in enumerate(self.sources, 1)
            if source_regression.name in source_by_name
        ]
        for song_index, audio_row in enumerate(audio_scores):
            if source_scores := {
                index: source_regression.predict_scores(source.rows[song_index])
                for index, source_regression, source in available_sources
                if source.has_data[song_index]
            }:
                scores[song_index] = np.einsum(
                    "wp,pw->w", self.compute_weights([0, *source_scores]), [audio_row, *source_scores.values()]
                )
        return scores

    def compute_weights(self, predictor_indices: list[int]) -> FloatArray:
        """Return weights of shape (n_words, len(predictor_indices)). The first index must be 0, the audio.

        The audio weight is shifted so that it is 1 when the sources contribute nothing. An uninformative source
        therefore changes no score, and songs with and without sources can be ranked together.
        """
        weights = self._solve_ridge(predictor_indices)
        weights[:, 0] = np.maximum(weights[:, 0] + 1 - self._solve_ridge([0])[:, 0], 0)
        return weights

    def _solve_ridge(self, predictor_indices: list[int]) -> FloatArray:
        ridge_matrix = RIDGE_ALPHA * np.eye(len(predictor_indices))
        system_matrix = self.gram_matrices[:, predictor_indices][:, :, predictor_indices] + ridge_matrix
        right_hand_side = self.target_products[:, predictor_indices] + ridge_matrix[0]
        return np.maximum(np.linalg.solve(system_matrix, right_hand_side[..., None])[..., 0], 0)

    def to_dict(self) -> dict[str, Any]:
        sources = [source.to_dict() for source in self.sources]
        return {"sources": sources, "products": self.gram_matrices, "agreements": self.target_products}

    @classmethod
    def from_dict(cls, state: dict[str, Any], word_count: int) -> "SourceFusion":
        sources = tuple(SourceRegression.from_dict(source, word_count) for source in state["sources"])
        predictor_count = len(sources) + 1
        return cls(
            sources,
            validate_float_array(state["products"], word_count, predictor_count, predictor_count),
            validate_float_array(state["agreements"], word_count, predictor_count),
        )


def _fit_source(source: SongSource, targets: FloatArray, folds: IntArray) -> tuple[SourceRegression, FloatArray]:
    """Return the source's regression and its out-of-fold predictions, which are 0 for songs without data."""
    rows, source_targets = source.rows[source.has_data], targets[source.has_data]
    if len(rows) < MIN_SOURCE_SONGS:
        raise InputError(
            f"the source {quote_for_message(source.name)} has data for {len(rows)} training songs, and at least "
            f"{MIN_SOURCE_SONGS} are required; its ids must be song ids or artist names"
        )
    feature_mean, feature_std = rows.mean(axis=0), regression.compute_column_std(rows)
    if source.name == TAGS_SOURCE_NAME:  # one scale for all terms; per-term scaling would overweight rare terms
        feature_std[:] = max(np.sqrt(rows.var(axis=0).mean()), MIN_POSITIVE_VALUE)
    points = regression.standardize_and_clip(rows, feature_mean, feature_std)
    unmixed_predictions = regression.predict_out_of_fold(points, source_targets, folds[source.has_data])
    mixing = regression.compute_word_mixing(unmixed_predictions, source_targets)
    predictions = np.zeros(targets.shape)
    predictions[source.has_data] = unmixed_predictions @ mixing
    landmarks, coefficients = regression.fit_kernel_ridge(points, source_targets)
    parameters = feature_mean, feature_std, landmarks, coefficients @ mixing
    return SourceRegression(source.name, source.columns, *parameters, source.encoder), predictions
