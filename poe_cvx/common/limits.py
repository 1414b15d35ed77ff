"""Size limits on input. Each is well above the size of realistic input."""

from poe_cvx.common.errors import InputError, Parameter

MAX_TABLE_BYTES = 512 * 2**20
MAX_TABLE_CELLS = 40_000_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_ARCHIVE_BYTES = 8 * 2**30
MAX_ARCHIVE_HEADER_BYTES = 256 * 2**20
MAX_ITEMS = 500_000
MAX_DENSE_ITEMS = 10_000  # training items of a kernel stored as an n x n array: all but linear, zscore and cosine
MAX_COMPARISONS = 10_000_000
MAX_AUDIO_SECONDS = 2 * 3600
MAX_IMAGE_PIXELS = 80_000_000
MAX_SONGS = 1_000_000
MAX_WORDS = 5_000
MAX_SONG_WORDS = 200_000_000  # songs x words: annotations and the search index are dense


def check_limit(count: int, limit: int, description: str, *remedy: str | Parameter) -> None:
    """Raise InputError if `count` exceeds `limit`. `description` names the quantity, such as "items in items.csv"."""
    if count > limit:
        raise InputError(f"{count:,} {description} is past the limit of {limit:,}; ", *remedy)
