"""Upgrade the content of a model file from each released format to the current one."""

from typing import Any

import numpy as np

from poe_cvx.kernels.registry import FEATURE_BUILDERS
from poe_cvx.settings import Settings


def migrate_content(content: dict[str, Any]) -> None:
    """Upgrade `content` in place."""
    if "parts" not in content:
        _migrate_format_1(content)
    if "impute" not in content["settings"]:
        _migrate_format_2(content)


def _migrate_format_1(content: dict[str, Any]) -> None:
    """Format 1 held Algorithm 1 as published: unscaled kernels of one source each, no prior, and the hinge loss."""
    content["settings"] |= {"paper": True, "prior": False, "loss": "hinge"}
    content["parts"] = {kernel["name"]: [[kernel["name"], 1.0, None]] for kernel in content["kernels"]}
    content["factors"] = [kernel["factor"] for kernel in content["kernels"]]
    content["certificate"]["tie_cost"] = content["certificate"].pop("unit")
    content |= {"rotations": {}, "n_implied": 0}
    for kernel in content["kernels"]:
        kernel["state"] |= _make_format_1_builder_defaults(kernel["kind"], kernel["state"])


def _make_format_1_builder_defaults(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """Return the entries that format 2 added to the `state` of a kernel builder, with their format 1 meaning."""
    match kind:
        case "tag":
            return {"plain_terms": True, "labels": []}
        case "bio":
            return {"plain_terms": True, "words": state["terms"]}
        case "cf":
            return {"plain_terms": True, "lock": None}  # the listeners' ids are not hashed
        case "mfcc":
            return {"widening": np.zeros(np.shape(state["means"])[-1])}
    return {"samples": None} if kind in FEATURE_BUILDERS else {}


def _migrate_format_2(content: dict[str, Any]) -> None:
    """Format 2 stored only the preset, not a field for each departure from the paper. Some keys could be absent."""
    content["settings"] = Settings(**content["settings"], answer_prior=False).resolve_preset().to_dict()
    content |= {"answer_source": None, "catalogue": None, "media": None, "calibration_parts": []} | content
    content |= {"named_columns": [], "items_path": None}
    for kernel in content["kernels"]:
        if kernel["kind"] == "bio":
            kernel["state"]["expands_short_texts"] = False
    content["calibration_parts"] = [part | {"excludes_pairs": False} for part in content["calibration_parts"]]
