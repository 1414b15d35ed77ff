"""Pooling of token vectors into one vector, as a sentence-transformers configuration specifies."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch


def _compute_position_weighted_mean(vectors: torch.Tensor) -> torch.Tensor:
    weights = torch.arange(1, len(vectors) + 1).to(vectors)
    return weights @ vectors / weights.sum()


# For each mode: its boolean key in older configurations, and its function. The order is that of concatenation.
_POOLING_MODES: dict[str, tuple[str, Callable[[torch.Tensor], torch.Tensor]]] = {
    "cls": ("pooling_mode_cls_token", lambda vectors: vectors[0]),
    "max": ("pooling_mode_max_tokens", lambda vectors: vectors.amax(dim=0)),
    "mean": ("pooling_mode_mean_tokens", lambda vectors: vectors.mean(dim=0)),
    "mean_sqrt_len_tokens": ("pooling_mode_mean_sqrt_len_tokens", lambda vectors: vectors.sum(0) / len(vectors) ** 0.5),
    "weightedmean": ("pooling_mode_weightedmean_tokens", _compute_position_weighted_mean),
    "lasttoken": ("pooling_mode_lasttoken", lambda vectors: vectors[-1]),
}


def read_pooling_modes(config: Mapping[str, Any]) -> list[str]:
    """Return the modes in the content of 1_Pooling/config.json. Raise ValueError for an unknown one."""
    modes = config.get("pooling_mode") or [mode for mode, (key, _) in _POOLING_MODES.items() if config.get(key)]
    modes = [modes] if isinstance(modes, str) else list(modes)
    if unknown_modes := [mode for mode in modes if mode not in _POOLING_MODES]:
        raise ValueError(f"the pooling mode {unknown_modes[0]!r} is not supported")
    return modes or ["mean"]


def pool_tokens(vectors: torch.Tensor, modes: Sequence[str]) -> torch.Tensor:
    """Pool `vectors`, of shape (n_tokens, n_features), by each of `modes`, and concatenate the results."""
    return torch.cat([_POOLING_MODES[mode][1](vectors) for mode in modes])
