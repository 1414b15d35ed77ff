"""The auto-tagger and the search engine of Turnbull, Barrington, Torres and Lanckriet."""

from poe_cvx.tagger.tagger import Tagger

__all__ = ["Tagger"]
