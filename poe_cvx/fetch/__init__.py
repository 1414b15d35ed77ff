"""Public data sets, downloaded and converted to data directories."""

from poe_cvx.fetch.download import fetch_aset400

__all__ = ["fetch_aset400"]
