"""The results of `recommend`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from poe_cvx.common.errors import InputError
from poe_cvx.model import Model
from poe_cvx.model.embedding import Embedding, Neighbour
from poe_cvx.model.explaining import QueryDiagnostics, read_query, reasons

EmbeddingTransform = Callable[[Embedding], Embedding]


@dataclass(frozen=True)
class ItemDescription:
    """The features of a new item that is given directly, not in a data directory."""

    tags: Sequence[str] = ()
    text: str = ""
    songs: Sequence[Path] = ()
    image: Path | None = None


@dataclass(frozen=True)
class Recommendation:
    """The nearest neighbours of one query item.

    Attributes
    ----------
    item_id, item_name : str
    is_new : bool
        Whether the query item is outside the model.
    source_names : list of str
        The keys of each neighbour's `shares`.
    neighbours : list of Neighbour
        The nearest first.
    common_terms : list of dict or None
        For each neighbour, the tags and words that it has in common with the query item, by source.
    query_check : Reading or None
        The unknown tags and words of an `ItemDescription`.
    synthetic : bool
    """

    item_id: str
    item_name: str
    is_new: bool
    source_names: list[str]
    neighbours: list[Neighbour]
    common_terms: list[dict[str, list[str]]] | None
    query_check: QueryDiagnostics | None
    synthetic: bool

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `recommend ITEM --json` prints."""
        record: dict[str, Any] = {"item": self.item_id, "name": self.item_name, "new": self.is_new}
        if (check := self.query_check) is not None:
            record |= {"unknown_tags": check.unknown_tags, "unknown_words": check.unknown_words, "weak": check.weak}
            record["suggested_tags"] = check.suggested_tags
        neighbour_records: list[dict[str, Any]] = [
            {"id": neighbour.id, "name": neighbour.name, "distance": neighbour.distance, "shares": neighbour.shares}
            for neighbour in self.neighbours
        ]
        for neighbour_record, terms in zip(neighbour_records, self.common_terms or (), strict=False):
            neighbour_record["why"] = terms
        return record | {"neighbours": neighbour_records, "synthetic": self.synthetic}


def recommend_neighbours(
    model: Model,
    item: str,
    k: int = 10,
    *,
    new_items: Embedding | None = None,
    description: ItemDescription | None = None,
    transform: EmbeddingTransform = lambda embedding: embedding,
    explain: bool = False,
    candidates: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
) -> Recommendation:
    """Find the model's `k` items that are nearest to `item`.

    Parameters
    ----------
    model : Model
    item : str
        An id or a name in `new_items` or in the model; with `description`, the new item's name.
    k : int
    new_items : Embedding, optional
        Items outside the model, which take precedence when `item` is looked up.
    description : ItemDescription, optional
    transform : callable, optional
        Applied to the query's and the model's embeddings before the search, such as a truncation.
    explain : bool
        Also list the tags and words that each neighbour has in common with the item.
    candidates, exclude : iterable of str, optional
        As for `Embedding.restrict_candidates`.

    Raises
    ------
    InputError
        If `item` is unknown, ambiguous or has no usable feature.
    """
    query_check = None if description is None else _check_description(model, description)
    if description is not None:
        query_embedding = model.place_one(
            item, tags=description.tags, text=description.text, songs=description.songs, image=description.image
        )
        if query_embedding.featureless[0] and query_check and query_check.suggested_tags:
            raise InputError(f"the model knows none of these tags; {query_check.format_suggestions()}")
        index = 0
    else:
        query_embedding = _select_query_embedding(item, new_items, model.embedding)
        index = query_embedding.items.find_index(item)
    searched_items = transform(model.embedding).restrict_candidates(candidates, exclude)
    neighbours = transform(query_embedding).neighbours(index, k, among=searched_items)
    return Recommendation(
        item_id=query_embedding.items.ids[index].strip(),
        item_name=query_embedding.items.names[index],
        is_new=query_embedding is not model.embedding,
        source_names=list(query_embedding.has_source),
        neighbours=neighbours,
        common_terms=reasons(model, query_embedding, index, neighbours) if explain else None,
        query_check=query_check,
        synthetic=model.synthetic,
    )


def _select_query_embedding(item: str, new_items: Embedding | None, model_items: Embedding) -> Embedding:
    """Return the embedding in which to look up `item`. Matches outrank suggestions, and `new_items` wins a tie."""
    if new_items is None:
        return model_items
    if new_items.items.find_matches(item):
        return new_items
    if model_items.items.find_matches(item):
        return model_items
    return (
        new_items if new_items.items.suggest_names(item) or not model_items.items.suggest_names(item) else model_items
    )


def _check_description(model: Model, description: ItemDescription) -> QueryDiagnostics:
    check = read_query(model, description.tags, description.text)
    # An image or a song determines the embedding even if the text matches nothing.
    return replace(check, weak=False) if description.image or description.songs else check


@dataclass(frozen=True, eq=False)
class NeighbourTable:
    """For every item of `queries` that has features, its `k` nearest items of `candidates`."""

    HEADER: ClassVar[tuple[str, ...]] = ("id", "rank", "neighbour", "distance")

    queries: Embedding
    candidates: Embedding
    k: int

    @property
    def featureless_count(self) -> int:
        return int(self.queries.featureless.sum())

    def iterate_rows(self) -> Iterator[tuple[str, int, str, float]]:
        """Compute the rows lazily, so that a catalogue's table can be streamed to a file."""
        return self.queries.all_neighbours(self.k, self.candidates)

    def to_dict(self, include_rows: bool = True) -> dict[str, Any]:
        """Return the object that `recommend --all --json` prints."""
        record: dict[str, Any] = {"n_items": int((~self.queries.featureless).sum()), "left_out": self.featureless_count}
        if include_rows:
            record["rows"] = [dict(zip(self.HEADER, row, strict=True)) for row in self.iterate_rows()]
        return record
