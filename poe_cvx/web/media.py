"""Serves the items' images and audio, and embeds uploaded files."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from urllib.parse import urlencode

import numpy as np

from poe_cvx.audio.songs import Song
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.media import encode_jpeg, open_image
from poe_cvx.maps.layout import ItemMap
from poe_cvx.model.embedding import Embedding
from poe_cvx.tagger.index import SongIndex
from poe_cvx.web.indexed_audio import IndexedAudioFiles

MAX_IMAGE_PIXELS = 256
JPEG_CACHE_SIZE = 4096


class ItemMediaService:
    def __init__(self, item_map: ItemMap) -> None:
        self._model, items = item_map.model, item_map.items
        self._image_paths = {items.ids[index]: path for index, path in item_map.image_paths.items()}
        self._songs = {
            items.ids[item_index]: Song(items.ids[item_index], path, items.names[item_index])
            for item_index, path in item_map.audio_paths.items()
        }
        song_index = SongIndex.from_songs(list(self._songs.values()), np.zeros((len(self._songs), 0)))
        self.audio_files = IndexedAudioFiles(song_index, "--media")
        self.get_jpeg = lru_cache(JPEG_CACHE_SIZE)(self._encode_jpeg)
        self._upload_lock = Lock()  # serialises uploads: each can use a full core and much memory

    def get_urls(self, item_id: str) -> dict[str, str | None]:
        """Return the URLs of the item's "picture" and "sound", with None for a missing one."""
        availability = {"picture": item_id in self._image_paths, "sound": item_id in self._songs}
        return {
            kind: f"/{kind}?{urlencode({'id': item_id})}" if is_available else None
            for kind, is_available in availability.items()
        }

    def embed_upload(self, kind: str, content: bytes) -> Embedding:
        """Embed a new item from the `content` of a file whose `kind` is "picture" or "sound"."""
        with self._upload_lock, TemporaryDirectory(prefix="poe-cvx-") as temporary_directory:
            path = Path(temporary_directory, kind)
            path.write_bytes(content)
            try:
                if kind == "sound":
                    return self._model.place_one(songs=[path])
                open_image(path, MAX_IMAGE_PIXELS)  # raises on a corrupt image, which a kernel would skip
                return self._model.place_one(image=path)
            except InputError as error:
                parts = (
                    part.replace(str(path), f"that {kind}") if isinstance(part, str) else part for part in error.args
                )
                raise InputError(*parts) from error

    def _encode_jpeg(self, item_id: str) -> bytes:
        """Re-encode the item's image as JPEG, so that no metadata and no non-image file is ever sent."""
        try:
            return encode_jpeg(open_image(self._image_paths[item_id], MAX_IMAGE_PIXELS))
        except (KeyError, InputError) as error:  # the original message would disclose the path
            raise InputError(f"the picture of {quote_for_message(item_id)} is missing or damaged") from error
