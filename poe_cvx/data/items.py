"""The items: their ids, names and metadata, and lookup by name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from poe_cvx.common import limits
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import find_close_matches, normalize_text, quote_for_message
from poe_cvx.data.id_column import read_item_table


@dataclass(frozen=True, repr=False)
class Items:
    """The ids, names and metadata of a list of items. An item's index is its position in `ids`.

    Attributes
    ----------
    ids : tuple of str
        The unique id of each item.
    names : tuple of str
        The display name of each item, which defaults to its id.
    metadata : mapping of str to tuple of str
        The other columns of items.csv, by lower-case heading.
    path : Path or None
        The table that has those columns, from which `read_all_columns` reads the ones that a saved model omits.
    """

    ids: tuple[str, ...]
    names: tuple[str, ...]
    metadata: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    path: Path | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        limits.check_limit(len(self.ids), limits.MAX_ITEMS, "items", "use fewer")

    @classmethod
    def from_ids(cls, ids: Iterable[str]) -> "Items":
        """Make items whose names are their ids.

        Parameters
        ----------
        ids : iterable of str

        Returns
        -------
        Items
        """
        ids = tuple(ids)
        return cls(ids, ids)

    @classmethod
    def from_file(cls, path: Path) -> "Items":
        """Read a table with the column `id`, and optionally `name` and metadata columns.

        Parameters
        ----------
        path : Path

        Returns
        -------
        Items

        Raises
        ------
        InputError
            If the table is invalid or empty, or an id is missing or duplicated.
        """
        table = read_item_table(path)
        ids = table.get_key_column("id")
        if not ids:
            raise InputError(f"{path} lists no items; add a row for each, or delete the file")
        names = [name or item for name, item in zip(table.get_text_column("name", optional=True), ids, strict=True)]
        metadata_columns = [
            (column_index, name) for column_index, name in enumerate(table.columns) if name not in ("", "id", "name")
        ]
        return cls(
            tuple(ids),
            tuple(names),
            {
                name: tuple(table.get_text_column(column_index, optional=True))
                for column_index, name in metadata_columns
            },
            Path(path).absolute() if metadata_columns else None,
        )

    def __repr__(self) -> str:
        return f"<Items: {len(self):,}>"

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def names_by_id(self) -> dict[str, str]:
        """A dict from each item's id to its name."""
        return dict(zip(self.ids, self.names, strict=True))

    def select_items(self, indices: Iterable[int]) -> "Items":
        """Select items by index.

        Parameters
        ----------
        indices : iterable of int

        Returns
        -------
        Items
            The selected items, in the order of `indices`.
        """
        indices = list(indices)

        def select_cells(column: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(column[index] for index in indices)

        return Items(
            select_cells(self.ids),
            select_cells(self.names),
            {name: select_cells(cells) for name, cells in self.metadata.items()},
            self.path,
        )

    def select_columns(self, names: Iterable[str]) -> "Items":
        """Keep only the named metadata columns.

        Parameters
        ----------
        names : iterable of str
            Headings, in any case.

        Returns
        -------
        Items

        Raises
        ------
        InputError
            If a name is not a column.
        """
        headings = list(map(normalize_heading, names))
        for heading in headings:
            if heading not in (*self.metadata, "id", "name"):
                available_columns = ", ".join(["id", "name", *self.metadata])
                raise InputError(
                    f"the items have no column {quote_for_message(heading)} to keep; choose among {available_columns}"
                )
        return replace(self, metadata={name: cells for name, cells in self.metadata.items() if name in headings})

    def read_all_columns(self) -> "Items":
        """Add the columns of the table at `path` that are not in `metadata`. Its rows are matched by id.

        Returns
        -------
        Items
            An item that the table lacks has empty cells.

        Raises
        ------
        InputError
            If the table is missing or invalid, or has none of the items.
        """
        if not self.path:
            return self
        if not self.path.is_file():
            raise InputError(
                f"{self.path}, which has the columns that the model does not store, does not exist; "
                "set its new path with --items or Model.with_items_file"
            )
        table = Items.from_file(self.path)
        if set(table.ids).isdisjoint(self.ids):
            raise InputError(f"{self.path} has none of the model's item ids; name the model's own items.csv")
        columns = {name: dict(zip(table.ids, cells, strict=True)) for name, cells in table.metadata.items()}
        metadata = {name: tuple(cells.get(item_id, "") for item_id in self.ids) for name, cells in columns.items()}
        return replace(self, metadata={**metadata, **self.metadata})

    def find_matches(self, text: str) -> list[int]:
        """Find the item whose id is `text`, or else all whose id or name equals it, ignoring case.

        Parameters
        ----------
        text : str

        Returns
        -------
        list of int
            Item indices, in increasing order.
        """
        text = normalize_text(text)
        return [self.ids.index(text)] if text in self.ids else self._find_by_label(text.casefold())

    def find_index(self, text: str) -> int:
        """Find the one item whose id or name is `text`.

        Parameters
        ----------
        text : str

        Returns
        -------
        int
            The item's index.

        Raises
        ------
        InputError
            If no item matches, or several do. The message suggests alternatives.
        """
        matches = self.find_matches(text)
        if len(matches) > 1:
            ids = ", ".join(quote_for_message(self.ids[index]) for index in matches[:10])
            raise InputError(f"{len(matches)} items are called {quote_for_message(text)}; give one of the ids {ids}")
        if not matches:
            similar = ", ".join(map(quote_for_message, self.suggest_names(text)))
            remedy = (
                f"did you mean {similar}?"
                if similar
                else f"give an id or a name, such as {quote_for_message(self.names[0])}"
            )
            raise InputError(f"there is no item {quote_for_message(text)}; {remedy}")
        return matches[0]

    def suggest_names(self, text: str, count: int = 3) -> list[str]:
        """Find the items whose name or id contains `text` or is similar to it.

        Parameters
        ----------
        text : str
        count : int, default 3
            The maximum number of results.

        Returns
        -------
        list of str
            Item names, with substring matches first.
        """
        folded_text, labels = normalize_text(text).casefold(), dict.fromkeys(self._folded_labels)
        substring_matches = [label for label in labels if folded_text in label][:count]
        indices = chain.from_iterable(
            map(self._find_by_label, substring_matches + find_close_matches(folded_text, labels, 2 * count))
        )
        return list(dict.fromkeys(self.names[index] for index in indices))[:count]

    def _find_by_label(self, folded_text: str) -> list[int]:
        return sorted({position // 2 for position, label in enumerate(self._folded_labels) if label == folded_text})

    @cached_property
    def _folded_labels(self) -> list[str]:
        """The case-folded names and ids, interleaved. A hash index would cost more to build than a few scans."""
        return list(map(str.casefold, chain.from_iterable(zip(self.names, self.ids, strict=True))))


def normalize_heading(name: str) -> str:
    """Return the key in `Items.metadata` of a column name as a user types it."""
    return normalize_text(name).lower()
