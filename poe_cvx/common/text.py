"""Normalisation of ids and names, quoting for messages, and approximate matching."""

import difflib
import unicodedata
import warnings
from collections.abc import Collection, Iterable

from poe_cvx.common.errors import DataWarning

MAX_UNMATCHED_EXAMPLES = 3


def normalize_text(text: str) -> str:
    """Return the canonical form in which ids and names are compared: stripped, in Unicode NFC."""
    return unicodedata.normalize("NFC", text.strip())


def quote_for_message(text: str) -> str:
    """Return the repr of `text`, truncated to 60 characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def find_close_matches(text: str, candidates: Iterable[str], count: int = 1, cutoff: float = 0.6) -> list[str]:
    """Return up to `count` of the `candidates` that are most similar to `text`, ignoring case."""
    candidate_by_folded = {candidate.casefold(): candidate for candidate in candidates}
    return [
        candidate_by_folded[match]
        for match in difflib.get_close_matches(text.casefold()[:200], candidate_by_folded, count, cutoff)
    ]


def warn_unmatched_ids(
    location: object, unmatched_ids: Collection[str], valid_ids: Iterable[str], consequence: str, noun: str = "item"
) -> None:
    """Warn with the number of `unmatched_ids`, and list the first few with their closest match in `valid_ids`."""
    examples = []
    for unmatched_id in list(unmatched_ids)[:MAX_UNMATCHED_EXAMPLES]:
        matches = find_close_matches(unmatched_id, valid_ids)
        examples.append(
            quote_for_message(unmatched_id) + (f" (nearest: {quote_for_message(matches[0])})" if matches else "")
        )
    subject = "1 id matches" if len(unmatched_ids) == 1 else f"{len(unmatched_ids):,} ids match"
    ellipsis = ", ..." if len(unmatched_ids) > MAX_UNMATCHED_EXAMPLES else ""
    warnings.warn(
        f"{location}: {subject} no {noun}, {consequence}: {', '.join(examples)}{ellipsis}", DataWarning, stacklevel=2
    )
