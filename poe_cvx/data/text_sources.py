"""Tags, biographies and listeners, read from a file or converted from a mapping, keyed by item id."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from poe_cvx.common.text import normalize_text
from poe_cvx.data.cells import split_list
from poe_cvx.data.id_column import read_item_table
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.files.tables import Table

TagCounts = dict[str, list[tuple[str, float]]]  # item id -> (tag, count) pairs
_WEIGHT_HEADINGS = ("weight", "weights", "score", "relevance", "value", "strength")
_COUNT_HEADINGS = (
    "counts",
    "n",
    "votes",
    "frequency",
    "freq",
    "tag_count",
    "plays",
    "playcount",
    "play_count",
    "listens",
)
_COUNT_ALIASES = dict.fromkeys(_WEIGHT_HEADINGS + _COUNT_HEADINGS, "count")

read_tag_table = partial(read_item_table, columns=["tag"], aliases=_COUNT_ALIASES | {"tags": "tag", "genres": "tag"})
read_bio_table = partial(read_item_table, columns=["text"])
read_listener_table = partial(
    read_item_table, columns=["user"], aliases=_COUNT_ALIASES | {"userid": "user", "user_id": "user"}
)


def read_tags(path: Path, items: ItemIndex) -> TagCounts:
    table = read_tag_table(path, items=items)
    counts, cells = (
        table.parse_numeric_column("count", default=1, minimum=0).tolist(),
        table.get_text_column("tag", optional=True),
    )
    is_list = table.header[table.columns.index("tag")].lower().endswith("s")
    tags_by_cell = {cell: split_list(cell, "|;,") if is_list else (cell,) for cell in set(cells)}
    row_tags = ([(tag, count) for tag in tags_by_cell[cell]] for cell, count in zip(cells, counts, strict=True))
    return {item: list(chain(*tags)) for item, tags in _group_by_item(items, table, row_tags).items()}


def convert_tags(tags: Mapping[str, Mapping[str, float] | Iterable[str]], *_: object) -> TagCounts:
    tag_counts = {
        item: item_tags if isinstance(item_tags, Mapping) else Counter(_wrap_string(item_tags))
        for item, item_tags in tags.items()
    }
    return {item: list(item_tags.items()) for item, item_tags in tag_counts.items()}


def read_bios(path: Path, items: ItemIndex) -> dict[str, str]:
    table = read_bio_table(path, items=items)
    return {item: " ".join(parts) for item, parts in _group_by_item(items, table, table.get_raw_column("text")).items()}


def read_listeners(path: Path, items: ItemIndex) -> dict[str, list[str]]:
    table = read_listener_table(path, items=items)
    plays = zip(
        table.get_text_column("user"), table.parse_numeric_column("count", default=1, minimum=0).tolist(), strict=True
    )
    return {
        item: [user for user, count in item_plays if count]
        for item, item_plays in _group_by_item(items, table, plays).items()
    }


def convert_listeners(listeners: Mapping[str, Iterable[str]], *_: object) -> dict[str, list[str]]:
    return {item: [normalize_text(str(user)) for user in _wrap_string(users)] for item, users in listeners.items()}


def _group_by_item(items: ItemIndex, table: Table, values: Iterable[Any]) -> dict[str, list[Any]]:
    grouped: dict[str, list[Any]] = {}
    for item, value in zip(items.get_indices(table, "id")[0].tolist(), values, strict=True):
        if item >= 0:
            grouped.setdefault(items.ids[item], []).append(value)
    return grouped


def _wrap_string(values: Iterable[str]) -> Iterable[str]:
    return [values] if isinstance(values, str) else values  # a bare string is one value
