"""The service behind the song routes. Its methods return JSON-serialisable data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from poe_cvx.tagger import Tagger
from poe_cvx.tagger.index import SongIndex
from poe_cvx.tagger.phrases import MAX_PHRASE_TOKENS, is_filler
from poe_cvx.tagger.query import QueryCondition
from poe_cvx.tagger.review import generate_review
from poe_cvx.tagger.search import search


class SongService:
    def __init__(self, tagger: Tagger, artist_names: Mapping[str, str]) -> None:
        """`artist_names` maps artist ids, which are all the tagger stores, to the model's display names."""
        self._song_index, self._vocabulary, self._artist_names = tagger.index, tagger.vocabulary, artist_names
        self._search_tagger, song_index = tagger, tagger.index
        if any(name != artist for artist, name in artist_names.items()):  # search must match the displayed names
            songs = map(song_index.song, range(len(song_index)))
            renamed_songs = [song._replace(artist=artist_names.get(song.artist, song.artist)) for song in songs]
            self._search_tagger = replace(
                tagger, index=SongIndex.from_songs(renamed_songs, song_index.log_probabilities.T)
            )

    def get_summary(self) -> dict[str, Any]:
        return {"count": len(self._song_index), "words": list(map(self._serialise_word, range(len(self._vocabulary))))}

    def complete_words(self, text: str) -> dict[str, Any]:
        """Return completions of the longest suffix of `text` that has any, or else fuzzy matches of its last word."""
        vocabulary = self._vocabulary
        suffixes = [text[match.start() :] for match in re.finditer(r"[^\s,]+", text)][-MAX_PHRASE_TOKENS:] or [text]
        suffix = next(filter(vocabulary.complete_prefix, suffixes), suffixes[-1])
        indices = vocabulary.complete_prefix(suffix) or (
            [] if is_filler(suffix) or "," in suffix else vocabulary.suggest_words(suffix)
        )
        return {"words": list(map(self._serialise_word, indices)), "replaces": suffix}

    def search_songs(
        self, words: Sequence[str], like: str, more: Sequence[str], less: Sequence[str], **options: Any
    ) -> dict[str, Any]:
        """`options` are passed to the tagger's search function."""
        like_index = self._song_index.find(like) if like else None
        positive_indices, negative_indices = (list(map(self._song_index.find, song_ids)) for song_ids in (more, less))
        result = search(
            self._search_tagger,
            ", ".join(words),
            like=like_index,
            more=positive_indices,
            less=negative_indices,
            **options,
        )
        return {
            "total": result.total,
            "good": result.good,
            "understood": self.serialise_conditions(result.understood),
            "words": list(map(self._serialise_word, result.word_indices)),
            "like": None if like_index is None else self._serialise_song(like_index),
            "songs": [self._serialise_song(hit.song_index) | {"divergence": hit.divergence} for hit in result.hits],
        }

    def serialise_conditions(self, conditions: Sequence[QueryCondition]) -> list[dict[str, Any]]:
        return [condition.to_dict(self._vocabulary) for condition in conditions]

    def describe_song(self, song_id: str) -> dict[str, Any]:
        return self._serialise_song(self._song_index.find(song_id))

    def list_artist_songs(self, artist: str, offset: int, limit: int) -> dict[str, Any]:
        indices = self._song_index.find_artist_songs(artist)
        return {"total": len(indices), "songs": list(map(self._serialise_song, indices[offset : offset + limit]))}

    def _serialise_word(self, index: int) -> dict[str, str]:
        vocabulary = self._vocabulary
        return {
            "word": vocabulary.words[index],
            "label": vocabulary.labels[index],
            "category": vocabulary.categories[index],
        }

    def _serialise_song(self, index: int) -> dict[str, Any]:
        song, multinomial = self._song_index.song(index), self._song_index.get_multinomial(index)
        words = self._vocabulary.words
        return {
            "id": song.id,
            "title": song.title,
            "artist": song.artist,
            "artist_name": self._artist_names.get(song.artist, song.artist),
            "album": song.album,
            "year": song.year,
            "audio": f"/audio?{urlencode({'id': song.id})}",
            "review": [
                {"text": text, "word": None if word is None else words[word]}
                for text, word in generate_review(self._vocabulary, multinomial)
            ],
            "multinomial": multinomial.round(6).tolist(),
        }
