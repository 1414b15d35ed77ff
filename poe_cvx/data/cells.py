"""Conventions within one cell of an export: missing answers, ties, lists, HTML and file names."""

import ast
import html
import json
import re
from contextlib import suppress
from functools import lru_cache

from poe_cvx.common.text import normalize_text
from poe_cvx.files.directories import AUDIO_SUFFIXES, IMAGE_SUFFIXES
from poe_cvx.files.numbers import MISSING_MARKERS

_SKIP_PHRASE = re.compile(
    r"(i ?)?((do ?n[o'\u2019]?t|can ?n?[o'\u2019]?t) ?(know|tell|say|decide)|dk)|(not ?|un)sure|unknown"
    r"|no ?(answer|response)|skip(ped)?|pass|missing|timed? ?out|\?+|-+"
)
_TIE_VALUES = frozenset({"s", "=", "tie", "same", "equal", "both", "neither"})
_HTML_ELEMENT = re.compile(r"<(img|audio|video|source)\b|</\w+>", re.IGNORECASE)
_HTML_SOURCE = re.compile(r"""\ssrc\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)
_HTML_TAG = re.compile(r"<[^<>]*>")
_MEDIA_SUFFIXES = IMAGE_SUFFIXES | AUDIO_SUFFIXES


def is_skip_phrase(cell: str) -> bool:
    """True for "don't know", DontKnow, skipped and the like."""
    return bool(_SKIP_PHRASE.fullmatch(cell.strip(" .").lower().replace("_", " ")))


def is_unanswered(cell: str) -> bool:
    """True for an empty cell, a missing-value marker such as NA, or a skip phrase."""
    return cell.strip().lower() in MISSING_MARKERS or cell == "[]" or is_skip_phrase(cell)


def is_tie(cell: str) -> bool:
    return cell.lower() in _TIE_VALUES


def extract_item_id(cell: str) -> str:
    """Return the id in an HTML fragment: the `src` of its only media element, else its text. Other cells are ids."""
    if "<" not in cell or not _HTML_ELEMENT.search(cell):
        return cell
    sources = _find_html_sources(cell)
    return sources[0] if len(sources) == 1 else normalize_text(html.unescape(_HTML_TAG.sub("", cell))) or cell


@lru_cache(maxsize=2**16)
def parse_list(cell: str) -> tuple[str, ...] | None:
    """Return the ids in a JSON list, a Python list or HTML with several media elements. Otherwise return None."""
    if cell.startswith("[") and cell.endswith("]"):
        for parse in (json.loads, ast.literal_eval):  # PsychoPy and pandas write Python's repr
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return tuple(extract_item_id(normalize_text(str(element))) for element in parse(cell))
    sources = _find_html_sources(cell) if "<" in cell else ()
    return sources if len(sources) > 1 else None


def split_list(cell: str, separators: str) -> tuple[str, ...]:
    """Return the elements of a list literal, or else of a cell that is delimited by any of `separators`."""
    return parse_list(cell) or tuple(filter(None, map(str.strip, re.split(f"[{re.escape(separators)}]", cell))))


def get_base_name(label: str) -> str:
    """Return a media file's path or URL without its directories. Any other label is returned unchanged."""
    return re.split(r"[/\\]", label)[-1] if is_media_filename(label) else label


def is_media_filename(label: str) -> bool:
    return label[label.rfind(".") :].lower() in _MEDIA_SUFFIXES


def _find_html_sources(cell: str) -> tuple[str, ...]:
    return tuple(normalize_text(html.unescape("".join(groups))) for groups in _HTML_SOURCE.findall(cell))
