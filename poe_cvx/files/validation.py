"""Validation of values from a tagger, model or cache entry. `read_archive` reports the errors as corruption."""

import numpy as np

from poe_cvx.common.arrays import FloatArray

MAX_MAGNITUDE = 1e9  # far above any valid value, and small enough for its square to fit in float32
MIN_POSITIVE_VALUE = 1 / MAX_MAGNITUDE


def validate_array(array: object, kind: str, *shape: int | None) -> np.ndarray:
    """Return `array` if it is finite, of dtype kind `kind` and of this `shape`, in which None matches any length."""
    if not isinstance(array, np.ndarray) or array.dtype.kind != kind or array.ndim != len(shape):
        raise ValueError("an array is missing, or has the wrong dtype or number of dimensions")
    if any(expected not in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)):
        raise ValueError("the array shapes are inconsistent")
    if not np.isfinite(array).all():
        raise ValueError("an array has non-finite values")
    return array


def validate_float_array(value: object, *shape: int | None, minimum: float = -MAX_MAGNITUDE) -> FloatArray:
    """Like `validate_array`, for floats in the range [`minimum`, MAX_MAGNITUDE]."""
    array = validate_array(value, "f", *shape)
    if array.size and not minimum <= float(array.min()) <= float(array.max()) <= MAX_MAGNITUDE:
        raise ValueError("an array has values out of range")
    return array


def validate_strings(texts: object, count: int | None = None) -> tuple[str, ...]:
    """Return `texts` as a tuple if it is a sequence of strings, of length `count` if that is given."""
    if not isinstance(texts, list | tuple) or not set(map(type, texts)) <= {str} or count not in (None, len(texts)):
        raise ValueError("a list of strings is missing or has the wrong length")
    "".join(texts).encode()  # JSON allows a lone surrogate, which cannot be printed
    return tuple(texts)
