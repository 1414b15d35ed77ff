"""Word vectors for musical terms, in which synonyms have a high cosine similarity."""

import os
from collections.abc import Sequence

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.encoders.encoder import Encoder

MIN_SYNONYM_COSINE = 0.45  # calibrated for the default text encoder
# Encoders give antonyms, such as gloomy and cheerful, a high cosine, so the valence and arousal axes are amplified.
ANTONYM_GROUPS = (
    ("happy good pleasant bright", "sad bad awful dark"),
    ("exciting fast loud intense", "dull slow quiet calm"),
)
ANTONYM_AXIS_SCALE = 2.0
CENTRING_WORDS = "happy sad fast slow rock jazz pop folk piano guitar drums vocals acoustic electronic party work"


def find_synonym_encoder() -> Encoder | None:
    """Return the default text encoder, or None if it is not installed and downloaded or POE_CVX_SYNONYMS is "off"."""
    try:
        return None if os.environ.get("POE_CVX_SYNONYMS") == "off" else Encoder.named("text", download=False)
    except InputError:
        return None


def compute_word_vectors(words: Sequence[str], encoder: Encoder) -> FloatArray:
    """Return unit vectors of shape (n_words, n_features + 2), centred on the mean of CENTRING_WORDS."""

    def encode_terms(terms: Sequence[str]) -> FloatArray:
        return np.array(encoder.encode(f"{word} music" for word in terms))

    antonym_axes = np.array(
        [
            encode_terms(positive.split()).mean(axis=0) - encode_terms(negative.split()).mean(axis=0)
            for positive, negative in ANTONYM_GROUPS
        ]
    )
    centred = encode_terms(words) - encode_terms(CENTRING_WORDS.split()).mean(axis=0)
    vectors = np.hstack([centred, ANTONYM_AXIS_SCALE * centred @ antonym_axes.T / np.linalg.norm(antonym_axes, axis=1)])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
