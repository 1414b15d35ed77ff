"""The items of a data set without items.csv: those that are compared, and those that a source describes."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.text import find_close_matches, quote_for_message
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.items import Items
from poe_cvx.data.media import AUDIO_MEDIA, IMAGE_MEDIA
from poe_cvx.data.sources import Sources
from poe_cvx.files.directories import MATRIX_DIRECTORIES

MAX_SPELLING_COMPARISONS = 200_000


def infer_items(compared_ids: set[str], data_path: Path, has_answers: bool) -> Items:
    """Return the items in sorted order. Warn of likely misspellings, as there is no list to check the ids against."""
    compared = ItemIndex(sorted(compared_ids))
    _warn_of_suspect_ids(compared.ids)
    ids = set(compared_ids)
    if data_path.is_dir():
        sources = Sources((), data_path)
        if has_answers:
            for source in _list_table_sources(sources):
                with suppress(InputError):  # it is raised again if a kernel reads the source
                    ids |= _select_catalogue_ids(set(sources.read_source_ids(source)), compared)
        else:
            source_ids = {item for source in _list_table_sources(sources) for item in sources.read_source_ids(source)}
            source_ids.update(IMAGE_MEDIA.find_files(data_path), AUDIO_MEDIA.find_files(data_path))
            ids |= source_ids.difference(compared.match_labels(source_ids))
    return Items.from_ids(sorted(ids))


def _list_table_sources(sources: Sources) -> list[str]:
    matrix_sources = [f"{kind}/{name}" for kind in MATRIX_DIRECTORIES for name in sources.list_names(kind)]
    return ["tags", "bios", "listeners", *matrix_sources]


def _select_catalogue_ids(source_ids: set[str], compared: ItemIndex) -> set[str]:
    """Return the ids of one source that denote further items. The others are reported when the source is read."""
    matches = compared.match_labels(source_ids)
    if 2 * len(matches) < min(len(source_ids), len(compared.ids)):
        return set()  # the source follows another naming scheme
    compared.check_not_off_by_one("", source_ids)
    matched_indices, extra_ids = set(matches.values()), source_ids.difference(matches)
    undescribed_ids = [item for index, item in enumerate(compared.ids) if index not in matched_indices]
    # An id that resembles a compared item, which this source otherwise lacks, is a misspelling of it.
    spellings = set(map(_normalize_spelling, undescribed_ids))
    misspelt_ids = {item for item in extra_ids if _normalize_spelling(item) in spellings}
    names = sorted(item for item in extra_ids if not re.search(r"\d", item))  # numbered ids all resemble each other
    for item in undescribed_ids[: MAX_SPELLING_COMPARISONS // (len(names) or 1)]:
        misspelt_ids.update(find_close_matches(item, names, cutoff=0.8))
    return extra_ids - misspelt_ids


def _normalize_spelling(item: str) -> str:
    normalized_id = unicodedata.normalize("NFKC", item).casefold().removesuffix(".0").rstrip(".")
    return re.sub(r"^0+(?=\d+$)", "", normalized_id)


def _warn_of_suspect_ids(ids: Sequence[str]) -> None:
    spellings: dict[str, list[str]] = {}
    for item in ids:
        spellings.setdefault(_normalize_spelling(item), []).append(item)
    if similar_groups := [group for group in spellings.values() if len(group) > 1]:
        examples = "; ".join(" and ".join(map(quote_for_message, group[:2])) for group in similar_groups[:3])
        message = f"{sum(map(len, similar_groups)):,} ids look alike but count as different items, such as {examples}"
        warnings.warn(f"{message}; correct them, or list them in items.csv", DataWarning, stacklevel=4)
    for missing_marker in sorted({"NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "None"}.intersection(ids)):
        remedy = "if it denotes a missing value, empty those cells; otherwise list it in items.csv"
        warnings.warn(f"{missing_marker} counts as an item; {remedy}", DataWarning, stacklevel=4)
