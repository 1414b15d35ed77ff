"""The noun that the user interface uses for a study's items."""

from typing import TYPE_CHECKING, NamedTuple

from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message

if TYPE_CHECKING:
    from poe_cvx.model import Model

ARTIST_KERNELS = ("tag", "bio", "cf")
AUDIO_KERNELS = ("mfcc", "chroma", "sm")


class Noun(NamedTuple):
    singular: str
    plural: str

    @classmethod
    def from_text(cls, text: str) -> "Noun":
        """Parse "singular", whose plural adds an s, or "singular/plural".

        >>> Noun.from_text("shoe").plural, Noun.from_text("person/people").plural
        ('shoes', 'people')
        """
        singular, _, plural = (part.strip() for part in text.partition("/"))
        if not singular or not text.isprintable():
            raise InputError(
                f"noun is {quote_for_message(text)}; expected a singular such as shoe, or a pair such as person/people"
            )
        return cls(singular, plural or f"{singular}s")

    @classmethod
    def from_model(cls, model: "Model") -> "Noun":
        """Infer the noun from the model's kernels and media."""
        kinds, media = {kernel.kind.partition(":")[0] for kernel in model.kernels}, model.media
        if kinds.intersection(ARTIST_KERNELS) or (media and media.find_source_file("songs")):
            return cls.from_text("artist")
        if media and (media.has_source("images") or media.has_source("songs")):
            return cls.from_text("picture" if media.has_source("images") else "sound")
        return cls.from_text("artist" if kinds.intersection(AUDIO_KERNELS) else "item")
