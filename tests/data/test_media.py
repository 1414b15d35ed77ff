"""Locating and decoding the image and audio files of items."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from poe_cvx import load_data
from poe_cvx.audio.songs import list_item_songs
from poe_cvx.common import limits
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.data import media
from poe_cvx.data.sources import Sources


def create_empty_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).touch()


def test_media_only_directory_defines_items(tmp_path):
    create_empty_files(tmp_path, "b.JPG", "a.png", "a.wav", "c.png", "c.jpg", "._a.png", "notes.txt")
    items = load_data(tmp_path, needs_answers=False).items
    assert items.ids == ("a", "b", "c.jpg", "c.png")
    sources = Sources(items.ids, tmp_path)
    assert [path.name for path in sources.find_images().values()] == ["a.png", "b.JPG", "c.jpg", "c.png"]
    assert sources.find_sounds() == {"a": tmp_path / "a.wav"}


def test_media_column_overrides_file_named_by_id(tmp_path):
    create_empty_files(tmp_path, "Images/a.png", "Images/b.png", "Images/z.png", "old/x.png", "sounds/b.mp3", "x.wav")
    (tmp_path / "items.csv").write_text("id,Image,sound\na,old\\x.png,x.wav\nb,,loud\nc,z.png,\n")
    sources = Sources("abc", tmp_path)
    assert sources.find_images() == {
        item: tmp_path / name for item, name in zip("abc", ["old/x.png", "Images/b.png", "Images/z.png"], strict=True)
    }
    songs, items = list_item_songs(sources)
    assert {item: song.path.name for song, item in zip(songs, items, strict=True)} == {0: "x.wav", 1: "b.mp3"}


def test_artist_audio_is_first_song(tmp_path):
    (tmp_path / "songs.csv").write_text("path,artist\n1.mp3,a\n2.mp3,a\n3.mp3,z\n")
    assert Sources("ab", tmp_path).find_sounds() == {"a": tmp_path / "1.mp3"}


def encode_image(image, image_format, **options):
    image.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("image", "image_format", "color"),
    [
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("I;16", (8, 8), 2**15), "PNG", (128, 128, 128)),
    ],
)
def test_decoded_image_has_displayed_color(image, image_format, color):
    np.testing.assert_allclose(media.open_image(encode_image(image, image_format)).getpixel((4, 4)), color, atol=2)


@pytest.fixture
def thumbnail(tmp_path):
    """The thumbnail of a 400 x 200 JPEG whose EXIF data has a 90 degree rotation and an author."""
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "the photographer"
    Image.new("RGB", (400, 200)).save(tmp_path / "a.jpg", exif=exif, comment="the photographer")
    return media.make_thumbnails({"a": tmp_path / "a.jpg"})["a"]


def test_thumbnail_applies_exif_orientation(thumbnail):
    assert Image.open(io.BytesIO(thumbnail)).size == (64, 128)


def test_thumbnail_has_no_metadata(thumbnail):
    assert b"photographer" not in thumbnail


def test_corrupt_or_oversized_image_is_skipped_with_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 100)
    valid_png = encode_image(Image.effect_noise((10, 10), 50), "PNG")
    for name, content in {
        "valid": valid_png,
        "truncated": valid_png[:80],
        "oversized": encode_image(Image.new("L", (11, 10)), "PNG"),
    }.items():
        (tmp_path / f"{name}.png").write_bytes(content)
    with pytest.warns(DataWarning) as warning_records:
        assert list(media.make_thumbnails(media.IMAGE_MEDIA.find_files(tmp_path))) == ["valid"]
    assert "truncated.png is damaged" in str(warning_records[1].message)
    assert "oversized.png has more than 100 pixels" in str(warning_records[0].message)


def test_postscript_image_is_rejected():
    with pytest.raises(InputError, match="the picture is damaged"):
        media.open_image(b"%!PS-Adobe-3.0 EPSF-3.0")


def make_adobe_rgb_profile():
    """Return Pillow's sRGB profile with the D50 primaries and the gamma of Adobe RGB (1998)."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"r": (0.60974, 0.31111, 0.01947),
        b"g": (0.20528, 0.62567, 0.06087),
        b"b": (0.14919, 0.06322, 0.74457),
    }
    for channel, xyz in primaries.items():
        xyz_offset, curve_offset = (
            struct.unpack_from(">I", profile, profile.index(channel + tag, 128) + 4)[0] for tag in (b"XYZ", b"TRC")
        )
        struct.pack_into(">3i", profile, xyz_offset + 8, *(round(value * 2**16) for value in xyz))
        struct.pack_into(">4sIIH", profile, curve_offset, b"curv", 0, 1, 563)
    return bytes(profile)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
def test_color_profile_is_converted_to_srgb(image_format):
    content = encode_image(Image.new("RGB", (8, 8), (120, 179, 71)), image_format, icc_profile=make_adobe_rgb_profile())
    adobe_to_srgb = np.array([[1.39835, -0.39835, 0], [0, 1, 0], [0, -0.04293, 1.04293]])
    linear = adobe_to_srgb @ (np.array([120, 179, 71]) / 255) ** (563 / 256)
    expected = 255 * (1.055 * linear ** (1 / 2.4) - 0.055)
    np.testing.assert_allclose(media.open_image(content).getpixel((4, 4)), expected, atol=3)


def test_corrupt_color_profile_is_ignored():
    content = encode_image(Image.new("RGB", (8, 8), (1, 2, 3)), "PNG", icc_profile=b"corrupt")
    assert media.open_image(content).getpixel((4, 4)) == (1, 2, 3)


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [("f4", 0, 1), ("f4", 0, 255), ("f4", -1, 1), ("i4", 0, 255), ("i4", 0, 2**16 - 1), ("i4", 0, 2**31 - 1)],
)
def test_32_bit_tiff_keeps_its_gray_levels(dtype, black, white):
    content = encode_image(Image.fromarray(np.linspace([black], [white], 6).astype(dtype)), "TIFF")
    np.testing.assert_allclose(np.asarray(media.open_image(content))[:, 0, 0], np.linspace(0, 255, 6), atol=1)


def test_filename_id_finds_its_file_only_inside_the_data_directory(tmp_path):
    (data_directory := tmp_path / "data").mkdir()
    create_empty_files(tmp_path, "private.png", "data/images/1.png", "data/stimuli/2.png")
    images = Sources(["https://example.org/1.png", "stimuli/2.png", "../private.png"], data_directory).find_images()
    assert sorted(images.values()) == [data_directory / "images/1.png", data_directory / "stimuli/2.png"]
