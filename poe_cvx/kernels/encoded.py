"""Kernels bio:encoded, tag:encoded, name:encoded, image and sound: the cosine between a pretrained model's vectors."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from poe_cvx.audio.songs import list_item_songs
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.sources import Sources
from poe_cvx.encoders.encoder import Encoder, EncoderInput
from poe_cvx.kernels.builder import KernelOptions
from poe_cvx.kernels.features import CosineKernel
from poe_cvx.kernels.text import TagKernel

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

MAX_ENCODED_TAGS = 15
WeightedContents = list[dict[EncoderInput, float]]  # per item: the inputs to encode, with their pooling weights


def _read_single_contents(by_id: Mapping[str, EncoderInput] | None, sources: Sources) -> WeightedContents:
    contents = ((by_id or {}).get(item, "") for item in sources.ids)
    return [{content: 1.0} if str(content).strip() else {} for content in contents]


def _read_tag_contents(sources: Sources) -> WeightedContents:
    item_tags = TagKernel("tag", KernelOptions()).summarize_items(sources)
    return [{", ".join(tag.label for tag in tags[:MAX_ENCODED_TAGS]): 1.0} if tags else {} for tags in item_tags]


def _read_song_contents(sources: Sources) -> WeightedContents:
    contents: WeightedContents = [{} for _ in sources.ids]
    for song, item in zip(*list_item_songs(sources), strict=True):
        if item >= 0:
            contents[item][song.path] = 1.0
    return contents


class EncodedSource(NamedTuple):
    source: str
    medium: str
    read_contents: Callable[[Sources], WeightedContents]


ENCODED_SOURCES = {
    "bio:encoded": EncodedSource(
        "bios", "text", lambda sources: _read_single_contents(sources.read_source("bios"), sources)
    ),
    "tag:encoded": EncodedSource("tags", "text", _read_tag_contents),
    "name:encoded": EncodedSource(
        "items", "text", lambda sources: _read_single_contents(sources.read_source("items"), sources)
    ),
    "image": EncodedSource("images", "image", lambda sources: _read_single_contents(sources.find_images(), sources)),
    "sound": EncodedSource("songs", "sound", _read_song_contents),
}


class EncodedKernel(CosineKernel):
    """The encoder is loaded only if some item has content to encode."""

    encoder: Encoder | None = None  # set by load_dict for a saved model

    def __init__(self, name: str, options: KernelOptions) -> None:
        super().__init__(name, options)
        self.source, self.medium, _ = ENCODED_SOURCES[name]

    def summarize_items(
        self, sources: Sources, workers: "Workers | None" = None, progress: ProgressCallback | None = None
    ) -> Sequence[FloatArray | None]:
        if not any(contents := ENCODED_SOURCES[self.name].read_contents(sources)):
            return [None] * len(contents)
        self.encoder = self.encoder or Encoder.named(self.medium, getattr(self.options, f"{self.medium}_model"))
        vectors = self.encoder.encode_pooled(contents, progress)
        self.feature_count = self.feature_count or next(len(vector) for vector in vectors if vector is not None)
        return vectors

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "encoder": self.encoder and self.encoder.to_dict()}

    def load_dict(self, state: dict[str, Any]) -> None:
        super().load_dict(state)
        self.encoder = Encoder.from_dict(self.medium, state["encoder"])
