"""Short synthetic clips, annotated with the parameters that generate them."""

import numpy as np
import soundfile

CLIP_SAMPLE_RATE = 22050
CATEGORIES = {"deep": "emotion", "bright": "emotion", "noise": "genre", "pure tone": "genre"}


def make_clip(seed, *, bright=False, noisy=False, seconds=1.5, rate=CLIP_SAMPLE_RATE):
    """Return two alternating notes, low or high (`bright`), with weak or strong (`noisy`) white noise."""
    rng = np.random.default_rng(seed)
    time = np.arange(int(seconds * rate)) / rate
    pitch = (1500 if bright else 200) * rng.uniform(0.9, 1.1) * np.where(time % 0.5 < 0.25, 1, 1.25)
    tone = 0.4 * np.sin(2 * np.pi * pitch * time)
    return (tone + (0.08 if noisy else 0.001) * rng.standard_normal(len(time))).astype(np.float32)


def write_clip(path, seed=0, *, rate=CLIP_SAMPLE_RATE, **clip_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, make_clip(seed, rate=rate, **clip_options), rate)
    return path


def get_clip_options(artist):
    return {"bright": bool(artist % 2), "noisy": bool(artist // 2 % 2)}


def write_collection(data_directory, artists=12):
    """Write a data directory with two songs per artist. Artists whose indices are equal modulo 4 sound alike."""
    songs, annotations = ["id,path,artist,title,album,year"], ["id,word,weight"]
    for song in range(2 * artists):
        artist, clip_options = song // 2, get_clip_options(song // 2)
        write_clip(data_directory / "audio" / f"{song}.wav", song, **clip_options)
        songs.append(f"s{song},audio/{song}.wav,a{artist},Canção {song},Album {artist},{1990 + artist}")
        annotations.append(f"s{song},{'bright' if clip_options['bright'] else 'deep'},0.75")
        annotations.append(f"s{song},{'noise' if clip_options['noisy'] else 'pure tone'},1")
    artist_indices = range(artists)
    triplets = [
        f"a{a},a{b},a{c}"
        for a in artist_indices
        for b in artist_indices
        for c in artist_indices
        if a != b and a % 4 == b % 4 != c % 4
    ]
    tables = {
        "songs": songs,
        "annotations": annotations,
        "vocabulary": ["word,category", *map(",".join, CATEGORIES.items())],
        "triplets": ["anchor,closer,farther", *triplets],
    }
    for name, lines in tables.items():
        (data_directory / f"{name}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return data_directory
