"""The names, texts, images and sounds that participants are shown for items or songs."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from poe_cvx.audio.songs import Song
from poe_cvx.collect.media_files import MediaFile, inspect_media_files
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.media import AUDIO_MEDIA, IMAGE_MEDIA, encode_jpeg, open_image
from poe_cvx.server.transcoding import AudioTranscoder

MAX_STIMULUS_PIXELS = 800  # on an image's longer side
MAX_CARD_TEXT_LENGTH = 2000
IMAGE_CACHE_SIZE, SOUND_CACHE_SIZE = 2048, 256
PRELOADED_IMAGE_COUNT = 256  # encoded at startup

Content = TypeVar("Content")


class Stimuli:
    """The displayable items.

    A media URL contains a digest of the file, so it reveals no name, and never means another item after a restart.

    `texts` maps the fields "name" and "text", and `files` the fields "image" and "sound", to their values by item id.
    """

    def __init__(
        self,
        names: Mapping[str, str],
        texts: Mapping[str, Mapping[str, str]],
        files: Mapping[str, Mapping[str, Path]],
    ) -> None:
        self._files = {field: inspect_media_files(field, paths) for field, paths in files.items()}
        self.ids = [item for item in names if all(item in usable_files for usable_files in self._files.values())]
        if excluded_ids := sorted(names.keys() - self.ids):
            cause = f"{len(excluded_ids):,} of {len(names):,} items have no usable {' or '.join(files)}"
            message = f"{cause}, so they are excluded from the survey, such as {quote_for_message(excluded_ids[0])}"
            warnings.warn(message, DataWarning, stacklevel=2)
        self.names = names
        self.cards = {
            item: {
                field: values.get(item, "")[:MAX_CARD_TEXT_LENGTH] or names[item] * (field == "name")
                for field, values in texts.items()
            }
            | {field: f"{field}/{self._files[field][item].digest}" for field in files}
            for item in self.ids
        }
        self.error_messages: list[str] = []  # about the items that were excluded while the survey ran
        self._items_by_url: dict[str, list[str]] = {}
        for item, card in self.cards.items():
            for field in files:
                self._items_by_url.setdefault(card[field], []).append(item)
        self._sound_cache = AudioTranscoder(SOUND_CACHE_SIZE)
        preloaded_files = list(self._files.get("image", {}).values())[:PRELOADED_IMAGE_COUNT]
        self._image_cache = {file.digest: _encode_image(file) for file in preloaded_files}

    @classmethod
    def from_dataset(cls, data: Dataset, data_directory: Path, show: Sequence[str] = ()) -> "Stimuli":
        """By default, show images and sounds if most items have them, and otherwise names and any `text` column."""
        items = data.items
        names = dict(zip(items.ids, items.names, strict=True))
        available_files = {
            medium.column: {
                item: path for item, path in medium.find_files(data_directory, ids=items.ids).items() if item in names
            }
            for medium in (IMAGE_MEDIA, AUDIO_MEDIA)
        }
        texts = dict(zip(items.ids, items.metadata.get("text", ()), strict=False))
        show = show or [field for field, paths in available_files.items() if 2 * len(paths) > len(names)]
        show = show or ["name", *["text"] * bool(texts)]
        if "text" in show and not (texts := texts or data.sources.read_source("bios")):
            raise InputError(f"{data_directory} has no text to show; add a column text to items.csv, or add bios.csv")
        files = {field: paths for field, paths in available_files.items() if field in show}
        if "name" not in show and not files:
            names = {item: name for item, name in names.items() if texts.get(item)}  # other cards would be blank
        text_fields = {field: values for field, values in {"name": names, "text": texts}.items() if field in show}
        return cls(names, text_fields, files)

    @classmethod
    def from_songs(cls, songs: Sequence[Song], show: Sequence[str] = ()) -> "Stimuli":
        """Unless `show` has "name", a song's card has only its audio."""
        names = {song.id: " – ".join(filter(None, [song.artist, song.title])) for song in songs}  # noqa: RUF001
        sound_paths = {song.id: song.path for song in songs}
        return cls(names, {"name": names} if "name" in show else {}, {"sound": sound_paths})

    def describe_item(self, item: str) -> dict[str, str | None]:
        """Return the "name" and the "image" URL that identify an item to the researcher."""
        return {"name": self.names.get(item, item), "image": self.cards.get(item, {}).get("image")}

    async def get_image(self, digest: str) -> bytes:
        """Return a JPEG without metadata, through an LRU cache."""
        jpeg = self._image_cache.pop(digest, None) or await self._load_media("image", digest, _encode_image)
        self._image_cache[digest] = jpeg
        if len(self._image_cache) > IMAGE_CACHE_SIZE:
            del self._image_cache[next(iter(self._image_cache))]
        return jpeg

    async def get_sound(self, digest: str) -> tuple[Path, str]:
        """Return the path of a playable file, and its media type."""
        return await self._load_media(
            "sound", digest, lambda file: self._sound_cache.get_playable_file(digest, file.path, "decoding failed")
        )

    def close(self) -> None:
        self._sound_cache.close()

    async def _load_media(self, field: str, digest: str, load_file: Callable[[MediaFile], Content]) -> Content:
        """Apply `load_file` to the file with `digest`. Exclude an item whose file is lost, changed or corrupt."""
        for item in self._items_by_url.get(f"{field}/{digest}", ()):
            file = self._files[field][item]
            with suppress(InputError):  # its message would disclose the path
                if item in self.cards and await run_in_threadpool(file.is_unchanged):
                    return await run_in_threadpool(load_file, file)
            if self.cards.pop(item, None):
                self.ids.remove(item)
                self.error_messages.append(
                    f"{file.path} is missing, changed or damaged, so it is not asked about until the survey restarts"
                )
        raise HTTPException(404, f"There is no such {field}.")


def _encode_image(file: MediaFile) -> bytes:
    return encode_jpeg(open_image(file.path, MAX_STIMULUS_PIXELS))
