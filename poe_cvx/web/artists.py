"""The service behind the artist routes. Its methods return JSON-serialisable data."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from poe_cvx.common.errors import InputError
from poe_cvx.maps.layout import TOP_TAG_COLUMN, ItemMap
from poe_cvx.maps.page import build_layout_data, build_map_data
from poe_cvx.model import Model
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.explaining import read_query, reasons
from poe_cvx.tagger.labels import fold_case_and_accents
from poe_cvx.web.media import ItemMediaService

INPUT_KINDS_BY_SOURCE = {"tags": "tag", "bios": "bio", "images": "picture", "songs": "sound"}
MAX_EXAMPLE_TAGS = 10


def _extract_search_terms(text: str) -> list[str]:
    """Split `text` into words without case, accents or punctuation, by the same rule as name-search.js.

    "&" and " + " become "and". Any other word that is all punctuation is left unchanged.
    """
    words = fold_case_and_accents(text).replace("&", " and ").replace(" + ", " and ").split()
    return ["".join(filter(str.isalnum, word)) or word for word in words]


class ArtistService:
    def __init__(self, model: Model, noun: str | None = None) -> None:
        self._model, self._training_embedding, self._item_map = model, model.embedding, ItemMap.of(model, noun=noun)
        self.media = ItemMediaService(self._item_map)
        self._maps_by_layout = {self._item_map.layout: self._item_map}
        self._items = items = model.items
        self.names = dict(zip(items.ids, items.names, strict=True))
        self._search_keys = [
            f"{''.join(_extract_search_terms(name))} {''.join(_extract_search_terms(item))}"
            for item, name in self.names.items()
        ]
        self._indices_by_name = sorted(range(len(items)), key=lambda index: fold_case_and_accents(items.names[index]))
        self._columns = {**items.metadata, TOP_TAG_COLUMN: model.top_tags}
        self._groups = self._columns.get(self._item_map.default_colour, model.top_tags)
        sources = dict.fromkeys(kernel.builder.source for kernel in model.kernels)
        self._input_kinds = [INPUT_KINDS_BY_SOURCE[source] for source in sources if source in INPUT_KINDS_BY_SOURCE]

    def get_summary(self) -> dict[str, Any]:
        return {
            "count": len(self._items),
            "noun": self._item_map.noun.singular,
            "nouns": self._item_map.noun.plural,
            "kernels": list(self._training_embedding.has_source),
            "places": self._input_kinds,
            "example_tags": self._select_example_tags() if "tag" in self._input_kinds else [],
        }

    def search_artists(self, text: str, offset: int, limit: int) -> dict[str, Any]:
        matching_indices = self._indices_by_name
        for term in set(_extract_search_terms(text)):
            matching_indices = [index for index in matching_indices if term in self._search_keys[index]]
        return {
            "total": len(matching_indices),
            "artists": list(map(self._serialise_item, matching_indices[offset : offset + limit])),
        }

    def describe_artist(self, artist: str, k: int) -> dict[str, Any]:
        index = self._items.find_index(artist)
        metadata = {name: values[index] for name, values in self._columns.items() if values[index]}
        return (
            self._serialise_item(index)
            | {"metadata": metadata}
            | self._describe_neighbourhood(self._training_embedding, index, k)
        )

    def embed_text(self, tags: Sequence[str], text: str, k: int) -> dict[str, Any]:
        """Embed a new artist from `tags` and a biography `text`, and return its position and `k` neighbours."""
        if not {"tag", "bio"} & set(self._input_kinds):
            raise InputError("this model has no tag or bio kernel, so it cannot place anything from words")
        new_embedding = self._model.place_one(tags=tags, text=text)
        if new_embedding.featureless[0]:
            raise InputError("the model knows none of these words; try other tags, or a longer biography")
        result = self._describe_new_item(new_embedding, k)
        diagnostics = read_query(self._model, tags, text)
        return result | {
            "unknown_tags": diagnostics.unknown_tags,
            "unknown_words": diagnostics.unknown_words,
            "weak": diagnostics.weak,
        }

    def embed_upload(self, kind: str, content: bytes, k: int) -> dict[str, Any]:
        """Embed a new item from an uploaded "picture" or "sound", and return its position and `k` neighbours."""
        if kind not in self._input_kinds:
            raise InputError(f"this model has no kernel that reads a {kind}, so it cannot place one")
        new_embedding = self.media.embed_upload(kind, content)
        if new_embedding.featureless[0]:
            raise InputError(f"the model can make nothing of that {kind}; try another")
        return self._describe_new_item(new_embedding, k)

    def get_layout(self, name: str) -> dict[str, Any]:
        return build_layout_data(self._maps_by_layout.setdefault(name, self._item_map.laid_out(name)))

    @cached_property
    def map_payload(self) -> dict[str, Any]:
        items = self._item_map.items
        media_urls = list(map(self.media.get_urls, items.ids))
        media = {f"{kind}s": [urls[kind] for urls in media_urls] for kind in ("picture", "sound")}
        return build_map_data(self._item_map, columns=list(items.metadata)) | {"ids": items.ids} | media

    def _select_example_tags(self) -> list[str]:
        """Return the most frequent group values that are tags of the model, or else the most frequent top tags."""

        def select_recognised_tags(column: Sequence[str]) -> list[str]:
            tag_counts = Counter(filter(None, column)).most_common(MAX_EXAMPLE_TAGS)
            return [tag for tag, _ in tag_counts if self._is_recognised_tag(tag)]

        return select_recognised_tags(self._groups) or select_recognised_tags(self._model.top_tags)

    def _is_recognised_tag(self, tag: str) -> bool:
        return not read_query(self._model, [tag]).unknown_tags

    def _serialise_item(self, index: int) -> dict[str, Any]:
        return {
            "id": self._items.ids[index],
            "name": self._items.names[index],
            "group": self._groups[index],
            **self.media.get_urls(self._items.ids[index]),
        }

    def _describe_new_item(self, new_embedding: Embedding, k: int) -> dict[str, Any]:
        return self._describe_neighbourhood(new_embedding, 0, k) | {
            "used": [name for name, has_source in new_embedding.has_source.items() if has_source[0]]
        }

    def _describe_neighbourhood(self, embedding: Embedding, index: int, k: int) -> dict[str, Any]:
        if embedding.featureless[index]:
            return {"position": None, "neighbours": []}
        nearest = embedding.neighbours(index, k, among=self._training_embedding)
        neighbours = [
            self._serialise_item(neighbour.index)
            | {"distance": neighbour.distance, "shares": neighbour.shares, "why": common_terms}
            for neighbour, common_terms in zip(nearest, reasons(self._model, embedding, index, nearest), strict=True)
        ]
        return {
            "position": self._item_map.project_to_plane(embedding.coordinates[index]).tolist(),
            "neighbours": neighbours,
        }
