"""The demo's synthetic tables.

Simulated judges respond only to style. Tags, biographies and listeners also depend on country and decade, so a learned
metric improves on the native one by suppressing those nuisance factors.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from poe_cvx.demo.artists import STYLES, DemoArtists, generate_artists

DemoRow = Sequence[object]

_STYLE_TAGS = {
    "rock": "rock,Rock,rock n roll,rock & roll,classic rock,garage,guitars,indie,punk,grunge",
    "metal": "metal,Heavy Metal,heavy-metal,thrash,doom,riffs,loud,hardcore,shred,sludge",
    "pop": "pop,POP,j-pop,jpop,catchy,dance pop,bubblegum,hooks,radio,ポップ",
    "soul": "soul,r&b,rnb,R-n-B,r and b,funk,gospel,smooth,groove,doo-wop",
    "hip hop": "hip hop,hip-hop,HipHop,rap,beats,turntables,rhymes,boom bap,samples,freestyle",
    "electronic": "electronic,electronica,techno,house,synths,drum & bass,drum n bass,ambient,club,trance",
    "jazz": "jazz,Jazz,bebop,swing,saxophone,improvised,big band,cool jazz,trumpet,fusion",
    "folk": "folk,acoustic,singer-songwriter,singer songwriter,banjo,ballads,forró,bluegrass,fiddle,roots",
}
_STYLE_PHRASES = {
    "rock": "jangling guitars,stadium anthems,garage rehearsals,overdriven amplifiers",
    "metal": "crushing riffs,growled verses,blistering solos,thunderous drumming",
    "pop": "glossy choruses,chart singles,bright melodies,choreographed videos",
    "soul": "gospel harmonies,warm horns,pleading vocals,deep grooves",
    "hip hop": "dense rhymes,sampled loops,street mixtapes,scratched breaks",
    "electronic": "modular synthesisers,club remixes,pulsing sequencers,warehouse raves",
    "jazz": "long improvisations,walking basslines,smoky standards,muted trumpets",
    "folk": "fingerpicked ballads,fiddle tunes,protest songs,rural storytelling",
}
_COUNTRIES = ("Brazil", "Canada", "Ghana", "Ireland", "Japan", "Sweden")
_DECADES = (60, 70, 80, 90)
_NOISE_TAGS = ("seen live", "favourites", "awesome", "on vinyl", "to check out", "road trip", "underrated", "summer")
_NOISE_SENTENCES = (
    "The members met at art school.",
    "A dispute with their label delayed the second album.",
    "They split up twice and reunited for a festival.",
    "Their drummer left to run a bakery.",
    "A documentary followed their winter tour.",
    "Early recordings were lost in a flood.",
)
_LISTENER_COUNT, _JUDGE_COUNT, _QUERY_COUNT, _CANDIDATE_POOL_SIZE = 500, 40, 900, 24


def generate_demo_tables() -> dict[str, tuple[list[str], list[DemoRow]]]:
    """Return the header and rows of each table, by relative path."""
    rng = np.random.default_rng(2007)
    artists = generate_artists()
    artist_count = len(artists.ids)
    countries, decades = rng.choice(_COUNTRIES, artist_count).tolist(), rng.choice(_DECADES, artist_count).tolist()
    main_styles = [STYLES[style] for style in artists.styles.argmax(axis=1)]
    items = zip(artists.ids, artists.names, main_styles, countries, [f"19{decade}s" for decade in decades], strict=True)
    featureless_ids = set(artists.ids[37::80])  # as in real data, a few items have no features

    def subsample_items(rows: Iterator[DemoRow], coverage: float) -> list[DemoRow]:
        covered_ids = {item for item in artists.ids if rng.random() < coverage} - featureless_ids
        return [row for row in rows if row[0] in covered_ids]

    return {
        "items.csv": (["id", "name", "style", "country", "decade"], list(items)),
        "tags.csv": (
            ["id", "tag", "count"],
            subsample_items(_generate_tag_rows(rng, artists, countries, decades), 0.97),
        ),
        "bios.csv": (["id", "text"], subsample_items(_generate_bio_rows(rng, artists, countries, decades), 0.92)),
        "listeners.csv": (
            ["id", "user", "count"],
            subsample_items(_generate_listener_rows(rng, artists, countries), 0.97),
        ),
        "features/profile.csv": (
            ["id", *(f"f{k}" for k in range(12))],
            subsample_items(_generate_profile_rows(rng, artists), 1),
        ),
        "choices.csv": (["query", "anchor", "candidate", "rank", "judge"], list(_generate_survey_rows(rng, artists))),
    }


def _sample_phrases(rng: Generator, styles: Sequence[float], phrases: dict[str, str], count: int) -> list[str]:
    choices = [phrases[STYLES[style]].split(",") for style in rng.choice(len(STYLES), count, p=styles)]
    return [options[rng.integers(len(options))] for options in choices]


def _generate_tag_rows(
    rng: Generator, artists: DemoArtists, countries: list[str], decades: list[int]
) -> Iterator[DemoRow]:
    for item, styles, country, decade in zip(artists.ids, artists.styles, countries, decades, strict=True):
        tags = Counter(_sample_phrases(rng, styles, _STYLE_TAGS, int(rng.integers(10, 40))))
        spelling = str(rng.choice([f"{decade}s", f"{decade}'s", f"19{decade}s"]))
        for tag in (country.lower(), spelling, *rng.choice(_NOISE_TAGS, 2).tolist()):
            tags[tag] += int(rng.integers(1, 7))
        yield from ((item, tag, count) for tag, count in tags.most_common())


def _generate_bio_rows(
    rng: Generator, artists: DemoArtists, countries: list[str], decades: list[int]
) -> Iterator[DemoRow]:
    for artist_index, item in enumerate(artists.ids):
        phrases = _sample_phrases(rng, artists.styles[artist_index], _STYLE_PHRASES, 5)
        sentences = [
            f"{artists.names[artist_index]} are an invented group, "
            f"formed in {countries[artist_index]} in the 19{decades[artist_index]}s.",
            "They are known for {}, {} and {}. Later records added {} and {}.".format(*phrases),
            *rng.choice(_NOISE_SENTENCES, 2, replace=False),
        ]
        yield item, " ".join(sentences)


def _generate_listener_rows(rng: Generator, artists: DemoArtists, countries: list[str]) -> Iterator[DemoRow]:
    for user in range(_LISTENER_COUNT):
        style_similarity = artists.styles @ artists.styles[rng.integers(len(artists.ids))]
        sampling_weights = (style_similarity**2 + 0.01) * np.where(np.array(countries) == rng.choice(_COUNTRIES), 8, 1)
        for artist in rng.choice(len(sampling_weights), 12, replace=False, p=sampling_weights / sampling_weights.sum()):
            yield artists.ids[artist], f"listener{user + 1}", int(rng.integers(1, 200))


def _generate_profile_rows(rng: Generator, artists: DemoArtists) -> Iterator[DemoRow]:
    signal = artists.styles @ rng.normal(size=(len(STYLES), 12))
    values = signal + rng.normal(size=signal.shape) * np.linspace(0.1, 1, 12)
    yield from ((item, *row) for item, row in zip(artists.ids, values.round(3).tolist(), strict=True))


def _generate_survey_rows(rng: Generator, artists: DemoArtists) -> Iterator[DemoRow]:
    """Yield one-of-ten choices. Candidates recur and some judges are noisy, so the answers contain contradictions."""
    artist_count, points = len(artists.ids), np.sqrt(artists.styles)
    candidate_pools = [
        rng.choice(np.delete(np.arange(artist_count), anchor), _CANDIDATE_POOL_SIZE, replace=False)
        for anchor in range(artist_count)
    ]
    noise_scales = np.where(np.arange(_JUDGE_COUNT) % 13 == 12, 2.0, 0.15)
    for query in range(_QUERY_COUNT):
        anchor, judge = rng.integers(artist_count), rng.integers(_JUDGE_COUNT)
        candidates = rng.choice(candidate_pools[anchor], 10, replace=False)
        distances = np.square(points[candidates] - points[anchor]).sum(axis=1)
        selected = candidates[np.argmin(distances - noise_scales[judge] * rng.gumbel(size=10))]
        for candidate in candidates:
            rank = 1 if candidate == selected else ""
            yield f"q{query + 1}", artists.ids[anchor], artists.ids[candidate], rank, f"judge{judge + 1}"
