"""The items' image and audio files: locating them, and decoding untrusted images safely."""

import io
import os
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.text import normalize_text
from poe_cvx.data.id_column import read_item_table
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.files.directories import AUDIO_SUFFIXES, IMAGE_SUFFIXES, DirectoryListing, resolve_path

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow supports more formats, but decodes some of them by running an external program.
IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
THUMBNAIL_PIXELS = 128
_TIFF_SAMPLE_FORMAT = 339  # its value is 1 for unsigned integers
_WHITE_LEVELS = (2**8 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)

Key = TypeVar("Key")


class MediaType(NamedTuple):
    """A type of media file (image or audio), and its location in a data directory."""

    column: str  # of items.csv
    subdirectory: str
    suffixes: frozenset[str]

    def is_media_path(self, cell: str) -> bool:
        """Return whether a cell of `column` is a media path. Otherwise it is ordinary metadata."""
        return Path(cell).suffix.lower() in self.suffixes

    def find_files(
        self, data_directory: Path, directory_listing: DirectoryListing | None = None, ids: Collection[str] = ()
    ) -> dict[str, Path]:
        """Map each id to its file: the path in items.csv, else SUBDIRECTORY/ID.*, else ID.* in `data_directory`.

        Files that differ only in suffix use their full names as ids. Any of `ids` that is a file name, such as
        1.png or img/1.png, finds that file. Pass `directory_listing` to reuse a listing.
        """
        directory_listing = directory_listing or DirectoryListing(data_directory)
        subdirectory = directory_listing.find_file(self.subdirectory)
        if subdirectory and subdirectory.is_dir():
            media_directory, entries = subdirectory, sorted(subdirectory.glob("*"))
        else:
            media_directory, entries = data_directory, directory_listing.list_entries(data_directory)
        paths = [
            path
            for path in entries
            if path.suffix.lower() in self.suffixes
            and not path.name.startswith(".")
            and path.is_file()
            and path.name.isprintable()
        ]
        stem_counts = Counter(path.stem for path in paths)
        path_by_id = {normalize_text(path.stem if stem_counts[path.stem] == 1 else path.name): path for path in paths}
        filenames = {item for item in ids if item not in path_by_id and self.is_media_path(item)}
        matches = ItemIndex([normalize_text(path.name) for path in paths]).match_labels(filenames)
        for item in filenames:
            path = resolve_path(data_directory, item)
            # An id may come from another person's export, so it cannot reach outside the data directory.
            if os.path.isfile(path) and path.resolve().is_relative_to(data_directory.resolve()):
                path_by_id[item] = path
            elif item in matches:
                path_by_id[item] = paths[matches[item]]
        if items_path := directory_listing.find_file("items.csv"):
            table = read_item_table(items_path)
            for item, cell in zip(
                table.get_text_column("id"), table.get_text_column(self.column, optional=True), strict=True
            ):
                if self.is_media_path(cell):
                    path = resolve_path(media_directory, cell)
                    path_by_id[item] = path if path.exists() else resolve_path(data_directory, cell)
        return path_by_id


IMAGE_MEDIA = MediaType("image", "images", IMAGE_SUFFIXES)
AUDIO_MEDIA = MediaType("sound", "sounds", AUDIO_SUFFIXES)


def open_image(file: str | Path | bytes, max_size: int | None = None) -> "Image":
    """Decode an image as a viewer displays it: EXIF orientation applied, in sRGB, with transparency on white.

    With `max_size`, it is downscaled until neither side exceeds that many pixels. A corrupt or oversized file raises
    an InputError that names it.
    """
    from PIL import Image, ImageOps

    # The search page shows these messages to visitors who upload an image.
    name = "the picture" if isinstance(file, bytes) else str(file)
    oversize_message = f"{name} has more than {limits.MAX_IMAGE_PIXELS:,} pixels; save it smaller"
    if not isinstance(file, bytes) and not Path(file).is_file():
        raise InputError(f"{name}: there is no such file; check the path")
    try:
        with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=IMAGE_FORMATS) as source_image:
            if source_image.width * source_image.height > limits.MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            if max_size:
                source_image.draft(
                    None, (2 * max_size, 2 * max_size)
                )  # decodes a JPEG at reduced size, which is far faster
            image = ImageOps.exif_transpose(source_image)
            is_unsigned = getattr(source_image, "tag_v2", {}).get(_TIFF_SAMPLE_FORMAT, (1,)) == (1,)
        profile = image.info.get("icc_profile")
        if image.mode.startswith(("I", "F")):
            image = _reduce_to_8_bits(image, is_unsigned)
        image = _convert_to_srgb(image, profile)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(oversize_message) from None
    except Exception as error:  # each of Pillow's decoders raises different errors on corrupt data
        raise InputError(f"{name} is damaged, or is no picture; save it as JPEG, PNG or WebP") from error
    if max_size:
        image.thumbnail((max_size, max_size), Image.Resampling.LANCZOS)
    background = Image.new("RGB", image.size, "white")
    background.paste(image, mask=image)
    return background


def _reduce_to_8_bits(image: "Image", is_unsigned: bool) -> "Image":
    """Scale a grayscale image of 16 or 32 bits to 8, which Pillow's conversion would clip instead.

    A 32-bit file does not state its white level. It is 1 for floats up to 1, else the integer range that the values
    fill, else the maximum value. Negative values shift the black level.
    """
    from PIL import Image

    samples = np.asarray(image)
    if image.mode == "I" and is_unsigned:
        samples = samples.view(np.uint32)
    samples = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    black_level, maximum = min(0.0, float(samples.min())), float(samples.max())
    if image.mode.startswith("I;16"):
        white_level = 2.0**16 - 1
    else:
        levels = (level for level in _WHITE_LEVELS if level / 16 < maximum <= level + 1 and not black_level)
        white_level = next(levels, max(1.0, maximum))
    return Image.fromarray(
        np.rint((samples - black_level) * (255 / (white_level - black_level))).clip(0, 255).astype(np.uint8)
    )


def _convert_to_srgb(image: "Image", profile: bytes | None) -> "Image":
    """Return the image in sRGB with alpha. An unusable ICC `profile` is ignored, as browsers do."""
    from PIL import ImageCms

    converted = image.convert("RGBA")
    if profile:
        color_mode = {"CMYK": "CMYK", "L": "L", "LA": "L", "1": "L"}.get(image.mode, "RGB")
        colors = converted.convert("RGB") if color_mode == "RGB" else image.convert(color_mode)
        with suppress(ImageCms.PyCMSError):
            srgb_profile = ImageCms.createProfile("sRGB")
            if srgb := ImageCms.profileToProfile(colors, io.BytesIO(profile), srgb_profile, outputMode="RGB"):
                srgb.putalpha(converted.getchannel("A"))
                return srgb
    return converted


def open_images(files: Iterable[str | Path | bytes], max_size: int | None = None) -> "Iterator[Image | None]":
    """Apply `open_image` to each file. An unusable file yields None, with a warning that names it."""
    for file in files:
        try:
            yield open_image(file, max_size)
        except InputError as error:
            warnings.warn(DataWarning("skipped an image: ", *error.args), stacklevel=2)
            yield None


def encode_jpeg(image: "Image") -> bytes:
    """Encode a decoded image as JPEG, without the original file's metadata (such as its GPS location)."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85, optimize=True)
    return buffer.getvalue()


def make_thumbnails(files: Mapping[Key, Path], max_size: int = THUMBNAIL_PIXELS) -> dict[Key, bytes]:
    """Return a JPEG thumbnail for each key whose image can be decoded."""
    images = zip(files, open_images(files.values(), max_size), strict=True)
    return {item: encode_jpeg(image) for item, image in images if image}
