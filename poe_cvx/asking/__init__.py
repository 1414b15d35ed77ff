"""Active learning: selecting the most informative questions. docs/asking.md describes the method and its gain."""

from poe_cvx.asking.candidates import read_questions
from poe_cvx.asking.selection import Questions, next_questions

__all__ = ["Questions", "next_questions", "read_questions"]
