"""The demo's synthetic songs: an arrangement sampled from each artist's styles, and its annotations."""

from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.demo.artists import STYLES, generate_artists
from poe_cvx.demo.songs_synthesis import INSTRUMENTS, Arrangement

# fmt: off
_STYLE_PRESETS = {
    # Tempo, probability of a minor key, backing, leads, chords, bass, kick, snare, hi-hat, drum level.
    "rock": (126, .3, "electric guitar", ("electric guitar", "organ"),
             "x-xx-xx-", "x.xxx.xx", "x...xx..", "..x...x.", "xxxxxxxx", .8),
    "metal": (152, .9, "distorted guitar", ("distorted guitar", "strings"),
              "xxxxx-xx", "xxxxxxxx", "xx.xxx.x", "..x...x.", "x.x.x.x.", 1.),
    "pop": (114, .15, "piano", ("synthesizer", "piano"),
            "x--x--x-", "x--x--x-", "x..x..x.", "..x...x.", "x.x.x.x.", .55),
    "soul": (88, .35, "organ", ("electric piano", "strings"),
             "x--x----", "x--xx-.x", "x..x....", "..x...x.", "xxxxxxxx", .4),
    "hip hop": (84, .8, "electric piano", ("vibraphone", "flute"),
                "x----x--", "x-.x.x--", "x..x.x..", "..x...x.", "xxxxxxxx", 1.),
    "electronic": (130, .55, "synthesizer", ("synthesizer", "strings"),
                   "xxxxxxxx", ".x.x.x.x", "x.x.x.x.", "..x...x.", ".x.x.x.x", .9),
    "jazz": (104, .35, "piano", ("vibraphone", "piano"),
             "x--x-.x-", "x-x-x-x-", "x.......", "........", "x.xxx.xx", .3),
    "folk": (82, .35, "acoustic guitar", ("flute", "strings"),
             "xxxxxxxx", "x---x---", "........", "........", "........", 0.),
}
# fmt: on
_SWING_BY_STYLE = {"jazz": 0.3, "soul": 0.15, "hip hop": 0.2}
_ACOUSTIC_INSTRUMENTS = ("piano", "acoustic guitar", "strings", "flute", "vibraphone")
_TITLE_MODIFIERS = (
    "Morning Midnight Winter Summer Harbour Northern Quiet Golden Distant Sunday Electric Falling Borrowed Last"
)
_TITLE_NOUNS = (
    "Light Road Letters Rain Parade Windows Garden Signal Waltz River Avenue Echo Postcard Horizon Train Dream Sky"
)

VOCABULARY = {
    "genre": STYLES,
    "emotion": ("happy", "sad", "calm", "exciting", "angry", "tender"),
    "instrument": (*(name for name in INSTRUMENTS if name != "bass"), "drum set", "drum machine"),
    "song": ("fast tempo", "slow tempo", "heavy beat", "light beat", "acoustic texture", "danceable"),
    "usage": ("at a party", "driving", "exercising", "studying", "going to sleep"),
}


class DemoSong(NamedTuple):
    id: str
    artist: str
    title: str
    album: str
    year: int
    arrangement: Arrangement
    words: dict[str, float]


def generate_songs() -> list[DemoSong]:
    """Return one song for most artists, two for every twentieth, and none for the artist after that."""
    rng = np.random.default_rng(2007)
    artists = generate_artists()
    titles = [f"{modifier} {noun}" for modifier in _TITLE_MODIFIERS.split() for noun in _TITLE_NOUNS.split()]
    titles = rng.permutation(titles).tolist()
    songs: list[DemoSong] = []
    for artist_index, (artist, styles) in enumerate(zip(artists.ids, artists.styles, strict=True)):
        album, year = str(rng.choice(titles)), int(rng.integers(1968, 2025))
        for _ in range({0: 2, 1: 0}.get(artist_index % 20, 1)):
            title = titles[len(songs) % len(titles)]
            songs.append(
                DemoSong(f"{len(songs) + 1:03}", artist, title, album, year, *_sample_arrangement(styles, rng))
            )
    return songs


def _sample_arrangement(styles: FloatArray, rng: np.random.Generator) -> tuple[Arrangement, dict[str, float]]:
    """Return an arrangement and its word weights. The backing has the main style; the lead's style is sampled."""
    main_style, lead_style = STYLES[styles.argmax()], STYLES[rng.choice(len(STYLES), p=styles)]
    _, minor_probability, backing, _, chords, bass, kick, snare, hat, drum_level = _STYLE_PRESETS[main_style]
    arrangement = Arrangement(
        tempo=float(styles @ [_STYLE_PRESETS[style][0] for style in STYLES] * rng.uniform(0.88, 1.12)),
        minor=bool(rng.random() < minor_probability),
        backing=backing,
        lead=str(rng.choice(_STYLE_PRESETS[lead_style][3])),
        chords=chords,
        arpeggio=main_style in ("electronic", "folk"),
        sevenths=main_style in _SWING_BY_STYLE,
        bass=bass,
        drums=(kick, snare, hat),
        drum_level=drum_level * rng.uniform(0.7, 1.2),
        drum_machine=main_style in ("pop", "hip hop", "electronic"),
        swing=_SWING_BY_STYLE.get(main_style, 0.0),
    )
    return arrangement, {lead_style: 0.4, main_style: 1.0} | _compute_word_weights(arrangement)


def _compute_word_weights(arrangement: Arrangement) -> dict[str, float]:
    relative_tempo, beat_strength = np.clip((arrangement.tempo - 80) / 65, 0, 1), min(arrangement.drum_level, 1)
    energy, is_major = (relative_tempo + beat_strength) / 2, not arrangement.minor
    is_distorted = "distorted guitar" in (arrangement.backing, arrangement.lead)
    weights = {
        "happy": is_major * (0.5 + 0.5 * relative_tempo) * (not is_distorted),
        "sad": arrangement.minor * (1.2 - 1.3 * energy),
        "calm": 1.1 - 2 * energy,
        "exciting": 2.5 * energy - 1.2,
        "angry": is_distorted * (0.5 + 0.5 * arrangement.minor),
        "tender": is_major * (1.2 - 2 * energy),
        "drum machine" if arrangement.drum_machine else "drum set": 1.5 * beat_strength,
        arrangement.lead: 1,
        arrangement.backing: 1,
        "fast tempo": 3 * relative_tempo - 1.6,
        "slow tempo": 1.2 - 3 * relative_tempo,
        "heavy beat": 3 * beat_strength - 1.7,
        "light beat": (beat_strength > 0) * (1.6 - 2.5 * beat_strength),
        "acoustic texture": (arrangement.backing in _ACOUSTIC_INSTRUMENTS and arrangement.lead in _ACOUSTIC_INSTRUMENTS)
        * (1 - 0.6 * arrangement.drum_machine),
        "danceable": arrangement.drum_machine * (0.2 + energy),
        "at a party": arrangement.drum_machine * (2 * energy - 0.3),
        "driving": (not arrangement.drum_machine) * (1 - 4 * abs(energy - 0.7)),
        "exercising": 4 * energy - 2.6,
        "studying": 1 - 4 * abs(energy - 0.3),
        "going to sleep": 1 - 3 * energy,
    }
    return {word: round(min(float(weight), 1.0), 2) for word, weight in weights.items() if weight >= 0.1}
