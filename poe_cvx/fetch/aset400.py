"""aset400: the MusicSeer survey that the paper used, joined to Last.fm tags and listeners by artist name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

Aset400Row = Sequence[object]

_SURVEY_URL_PATH = "compmusMIR/exp-mcfee2009/4aa8a9470fa1c99a30b5146b791501b35d0ddf80"
_NAMES_URL_PATH = "cblearn/cblearn/d0beebfd08f4f76f88506386f6000fef051ec298/cblearn/datasets/data"
_LASTFM_URL_PATH = "Yaliang/last.fm-recommender/011da503e2553ab3d9a9979037cc3371fc178102/hetrec2011-lastfm-2k"
RAW_FILE_CHECKSUMS = {  # SHA-256 by commit-pinned URL path
    f"{_SURVEY_URL_PATH}/filtered-survey.txt": "8e9e5fb26e2c5eb0a8681144a8c0cd28c89b6d261c779cd3e512a637b247f928",
    f"{_NAMES_URL_PATH}/musician_names.txt": "d909ba18c81ef9e4ef0eceb6b4cad97128e18737926246a3440caca1137b75cf",
    f"{_LASTFM_URL_PATH}/artists.dat": "08284fa8ec3914ed97500ca389316fb964a25c886225b5f65b3ff36ba17c22ba",
    f"{_LASTFM_URL_PATH}/tags.dat": "cdd379a5536c68b550747b00fe6286aa35b19fb96ac58b11309b07db914e894c",
    f"{_LASTFM_URL_PATH}/user_artists.dat": "edbb24b56424eadec8fbe60f05037749360ea4bef7e51821ca96fb4b1c5b38dc",
    f"{_LASTFM_URL_PATH}/user_taggedartists.dat": "2472e517cd7f3e6f3be4ea8909cdc1db98f3da045f5043a080c891b3b8895a3d",
}
CREDIT = """\
Survey and artist list: MusicSeer, from Ellis, Whitman, Berenzweig and Lawrence, "The Quest for Ground Truth in
Musical Artist Similarity" (ISMIR 2002). Its authors state no licence.
Tags and listeners: HetRec 2011 Last.fm 2k, from Cantador, Brusilovsky and Kuflik (RecSys 2011), built by
Fernández-Tobías, Cantador and Bellogín from Last.fm, http://www.last.fm. They are for non-commercial use only, and
Last.fm must be cited. They stand in for the features of McFee and Lanckriet, and some artists have none."""

_DUPLICATE_SLUG = "a_new_found_glory"  # has the same survey id as new_found_glory
# Model-matched Last.fm ids where matching by name fails: a later stage name, misspellings, an abbreviation, namesakes.
_LASTFM_ID_OVERRIDES = {
    "lil_bow_wow": ["4617"],
    "missy_elliot": ["6376"],
    "presidents_of_the_usa": ["7625"],
    "procal_harum": ["7929"],
    "prodigy": ["1099"],
    "lfo": [],
}
_DISPLAY_NAMES = {
    "3lw": "3LW",
    "blessid_union_of_souls": "Blessid Union of Souls",
    "blood_sweat_tears": "Blood, Sweat & Tears",
    "cake": "Cake",
    "evan_and_jaron": "Evan and Jaron",
    "house_of_pain": "House of Pain",
    "kiss": "Kiss",
    "lfo": "LFO",
    "lil_bow_wow": "Lil' Bow Wow",
}


def convert_raw_files(raw_paths: Mapping[str, Path]) -> dict[str, tuple[list[str], Sequence[Aset400Row]]]:
    """Return the header and rows of each table. `raw_paths` maps each raw filename to its path."""
    survey_ids = {
        slug: survey_id
        for slug, survey_id in _read_space_separated_rows(raw_paths["musician_names.txt"])
        if slug != _DUPLICATE_SLUG
    }
    lastfm_names = {artist: name for artist, name, *_ in _read_lastfm_rows(raw_paths["artists.dat"])}
    lastfm_ids_by_name: dict[str, list[str]] = {}
    for artist, name in lastfm_names.items():
        lastfm_ids_by_name.setdefault(_normalise_artist_name(name), []).append(artist)
    matches = {
        slug: _LASTFM_ID_OVERRIDES.get(slug, lastfm_ids_by_name.get(_normalise_artist_name(slug), []))
        for slug in survey_ids
    }
    names = {slug: lastfm_names[ids[0]] if ids else slug.replace("_", " ").title() for slug, ids in matches.items()}
    slugs = {artist: slug for slug, artists in matches.items() for artist in artists}

    labels = {row[0]: row[1] for row in _read_lastfm_rows(raw_paths["tags.dat"], "latin-1")}
    taggings = _read_lastfm_rows(raw_paths["user_taggedartists.dat"])
    unique_taggings = {(slugs[artist], labels[tag], user) for user, artist, tag, *_ in taggings if artist in slugs}
    tag_counts = Counter((slug, label) for slug, label, _ in unique_taggings)
    play_counts: Counter[tuple[str, int]] = Counter()
    for user, artist, count in _read_lastfm_rows(raw_paths["user_artists.dat"]):
        if artist in slugs:
            play_counts[slugs[artist], int(user)] += int(count)

    item_indices = {slug: index for index, slug in enumerate(survey_ids)}
    items = [(slug, _DISPLAY_NAMES.get(slug, names[slug]), survey_id) for slug, survey_id in survey_ids.items()]
    triplets = _read_triplets(raw_paths["filtered-survey.txt"], survey_ids)
    tag_order = sorted(tag_counts, key=lambda key: (item_indices[key[0]], -tag_counts[key], key[1]))
    play_order = sorted(play_counts, key=lambda key: (item_indices[key[0]], key[1]))
    return {
        "items.csv": (["id", "name", "musicseer_id"], items),
        "triplets.csv": (["anchor", "closer", "farther", "judge", "query"], triplets),
        "tags.csv": (["id", "tag", "count"], [(*key, tag_counts[key]) for key in tag_order]),
        "listeners.csv": (["id", "user", "count"], [(*key, play_counts[key]) for key in play_order]),
    }


def _read_triplets(survey_path: Path, survey_ids: Mapping[str, str]) -> list[Aset400Row]:
    """Return one triplet for each candidate that a judge did not select from a query's list."""
    slugs = {survey_id: slug for slug, survey_id in survey_ids.items()}
    judges: dict[str, str] = {}
    return [
        (*(slugs[artist] for artist in artists), judges.setdefault(user, f"u{len(judges) + 1}"), query_id)
        for query_id, _, user, *artists in _read_space_separated_rows(survey_path)
        if all(artist in slugs for artist in artists)
    ]


def _normalise_artist_name(name: str) -> str:
    """Return a key that is equal for spelling variants of an artist's name."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.sub("[^a-z0-9]", "", ascii_name.replace("_", " ").replace("&", "and").removeprefix("the "))


def _read_space_separated_rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines()]


def _read_lastfm_rows(path: Path, encoding: str = "utf-8") -> list[list[str]]:
    """Return the data rows of a Last.fm table, which is tab-separated and unquoted."""
    return [line.decode(encoding).split("\t") for line in path.read_bytes().splitlines()[1:]]
