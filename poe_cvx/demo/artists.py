"""The demo's synthetic artists, and the latent style weights from which all its data is sampled."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from poe_cvx.common.arrays import FloatArray

STYLES = ("rock", "metal", "pop", "soul", "hip hop", "electronic", "jazz", "folk")  # cyclic: neighbours mix
_FIRST_WORDS = "Amber Brass Cobalt Dusty Élan Feral Gilded Hollow Indigo Jade Lunar Marble Neon Opal Paper Velvet"
_LAST_WORDS = (
    "Anchors Badgers Comets Dynamos Ferns Gliders Herons Kites Lanterns Moths Orchards Pylons Quills Tides Voles"
)


@dataclass(frozen=True, eq=False)
class DemoArtists:
    ids: tuple[str, ...]
    names: tuple[str, ...]
    styles: FloatArray  # (n_artists, n_styles); each row sums to 1


def generate_artists() -> DemoArtists:
    """Return 240 artists, deterministically."""
    rng = np.random.default_rng(2009)
    names = [" ".join(words) for words in product(_FIRST_WORDS.split(), _LAST_WORDS.split())]
    style_indices = np.arange(len(STYLES))
    cyclic_distances = np.abs(rng.integers(len(STYLES), size=(len(names), 1)) - style_indices)
    cyclic_distances = np.minimum(cyclic_distances, len(STYLES) - cyclic_distances)
    styles = rng.gamma(np.select([cyclic_distances == 0, cyclic_distances == 1], [3.0, 0.7], 0.12))
    ids = [name.lower().replace(" ", "_") for name in names]
    return DemoArtists(tuple(ids), tuple(names), styles / styles.sum(axis=1, keepdims=True))
