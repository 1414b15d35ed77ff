"""Fallback fonts for glyphs that matplotlib's default font lacks, such as Chinese, Japanese and Korean."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font


def register_fallback_fonts(texts: Iterable[str]) -> list[str]:
    """Register with matplotlib the system fonts that `texts` need beyond the default, and return their families."""
    default_font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing_code_points = {
        ord(character) for character in set().union(*texts) if character.isprintable()
    } - default_font.get_charmap().keys()
    families = []
    # matplotlib's font cache omits fonts that were installed after its first run.
    for path in sorted(font_manager.findSystemFonts() if missing_code_points else [], key=_get_font_sort_key):
        with suppress(OSError, RuntimeError):  # a corrupt font or a bitmap font
            font = FT2Font(path)
            if covered_code_points := missing_code_points & font.get_charmap().keys():
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing_code_points -= covered_code_points
        if not missing_code_points:
            break
    return families


def _get_font_sort_key(path: str) -> tuple[bool, bool, bool, str]:
    """Sort regular sans-serif fonts first, and LastResort last."""
    name = Path(path).stem.lower()
    return "lastresort" in name, "regular" not in name, "sans" not in name, path  # LastResort has only placeholders
