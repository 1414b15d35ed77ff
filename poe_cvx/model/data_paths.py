"""The paths of what a model file refers to but does not store: its media directory and its table of items."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from poe_cvx.files import locations
from poe_cvx.files.validation import validate_strings

_FIELDS = ("path",)


def encode_data_path(path: Path | None, ids: Sequence[str], model_path: str | Path) -> dict[str, str] | None:
    """Return a relative path that is safe to share, and the key of the absolute path in the local cache."""
    if not path:
        return None
    absolute_path, home = str(path.parent.resolve() / path.name), os.path.realpath(os.path.expanduser("~"))
    return {
        "folder": locations.make_shareable_path(absolute_path, str(Path(model_path).resolve().parent), home),
        "key": locations.store_private_columns({"path": [absolute_path]}, json.dumps(ids).encode(), _FIELDS),
    }


def decode_data_path(stored: dict[str, str] | None, model_path: str | Path) -> Path | None:
    """Return the cached absolute path if that exists, or else the path relative to the model."""
    if not stored:
        return None
    relative_path, key = validate_strings([stored["folder"], stored["key"]])
    cached_paths = locations.load_private_columns(key, 1, _FIELDS).get("path", ())
    candidates = [*cached_paths, os.path.realpath(Path(model_path).parent / relative_path)]
    return Path(next(filter(os.path.exists, candidates), candidates[0]))
