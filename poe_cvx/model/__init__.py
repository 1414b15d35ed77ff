"""A learned model: its map for training and new items, its certificate and its file."""

from poe_cvx.model.model import Model

__all__ = ["Model"]
