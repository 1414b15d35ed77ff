"""Parsing and ranking of natural-language queries."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy, zscore

from poe_cvx import InputError
from poe_cvx.audio.songs import Song
from poe_cvx.tagger.annotations import read_annotations
from poe_cvx.tagger.index import SongIndex
from poe_cvx.tagger.query import parse_query
from poe_cvx.tagger.search import search
from poe_cvx.tagger.vocabulary import Vocabulary

WORDS = {
    "emotion": ["calmness", "tension", "Emotion-Happy", "NOT-Emotion-Happy", "joyful_activation"],
    "instrument": ["piano", "acoustic guitar", "electric guitar", "drum set"],
    "genre": ["jazz", "punk", "r&b", "rock, hard"],
    "vocals": ["breathy", "falsetto"],
    "usage": ["going to sleep"],
}
VOCABULARY = Vocabulary(*zip(*((word, category) for category, words in WORDS.items() for word in words), strict=True))
ARTISTS = ["The Beatles", "Daft Punk", "Bob Dylan", "No Doubt", "The Who", "Piano", "Simon & Garfunkel", "Björk"]
TITLES = ["Jimmy's Rig", "Partita (JS Bach)", "Dreamy Days", "Calm Piano", "Don\u2019t Stop"]
SONGS = [Song(f"s{n}", Path(f"{n}.wav"), TITLES[n % 5], ARTISTS[n % 8], "", str(1965 + n)) for n in range(40)]
VOCALS = "(breathy or falsetto)"
GUITARS = "(acoustic guitar or electric guitar)"


def make_random_tagger(seed=0):
    multinomials = np.random.default_rng(seed).dirichlet(np.full(len(VOCABULARY), 3), len(SONGS))
    return SimpleNamespace(vocabulary=VOCABULARY, index=SongIndex.from_songs(SONGS, np.log(multinomials))), multinomials


TAGGER = make_random_tagger()[0]
EXPECTED_LABELS_BY_QUERY = {
    "a calm song with piano, no vocals": ["calmness", "piano", f"not {VOCALS}"],
    "I want something tense and jazzy, please!": ["tension", "jazz"],
    "joyful music for sleeping.": ["joyful activation", "going to sleep"],
    "happiest guitars": ["happy", GUITARS],
    "not happy": ["not happy"],
    "R&B rock, hard": ["r&b", "rock, hard"],
    "piano or jazz, calm": ["(piano or jazz)", "calmness"],
    "no drums or piano but jazz": ["not drum set", "not piano", "jazz"],
    "without drums and guitar": ["not drum set", f"not {GUITARS}"],
    "no drums and a piano": ["not drum set", "piano"],
    "I don\u2019t want any punk": ["not punk"],
    "no songs with drums, anything but punk": ["not drum set", "not punk"],
    "nothing but piano instead of guitar": ["piano", f"not {GUITARS}"],
    "drumless, piano-free jazz": ["not drum set", "not piano", "jazz"],
    "jazz free of drums, hardly any guitar": ["jazz", "not drum set", f"not {GUITARS}"],
    "lacking drums and piano": ["not drum set", "not piano"],
    "I can\u2019t stand punk": ["not punk"],
    "calm+piano": ["calmness", "piano"],
    "no singing with piano": ["not singing", "piano"],
    "led by drums": ["led", "drum set"],
    "a song called Calm": ["matching “Calm”"],
    "drumset": ["drum set"],
    "non-vocal jazz": [f"not {VOCALS}", "jazz"],
    "no drums. Piano": ["not drum set", "piano"],
    "no loud drums": ["not loud", "not drum set"],
    "no horns calm": ["not horns", "calmness"],
    "calm beatles '60s": ["calmness", "by The Beatles", "from the 1960s"],
    "daft punk": ["by Daft Punk"],
    "punk by No Doubt": ["punk", "by No Doubt"],
    "jazz by the who": ["jazz", "by The Who"],
    "piano by Piano": ["piano", "by Piano"],
    "calm piano": ["calmness", "piano"],
    "calm dylan, not bjork": ["calmness", "by Bob Dylan", "not by Björk"],
    "simon and garfunkel 1971-1980": ["by Simon & Garfunkel", "from 1971 to 1980"],
    "eighties or 00s": ["from the 1980s", "from the 2000s"],
    "calm by Bach": ["calmness", "matching “Bach”"],
    'jazz "calm piano"': ["jazz", "matching “calm piano”"],
    "bach partita 70s": ["from the 1970s", "matching “bach partita”"],
    "dreamy jazz": ["dreamy", "jazz"],
    "some music": [],
    "something joyful like Dreamy Days": ["joyful activation", "like the 8 songs with “Dreamy Days”"],
    'like "dreamy days" by Dylan but calm': ["like “Dreamy Days” by Bob Dylan", "calmness"],
    "like the song Don't Stop by the Who, 70s": ["like “Don\u2019t Stop” by The Who", "from the 1970s"],
    "sounds like the Beatles or Daft Punk": ["like The Beatles", "like Daft Punk"],
    "similar to songs by Dylan": ["like Bob Dylan"],
    "like No Doubt, by Dylan": ["like No Doubt", "by Bob Dylan"],
    "jazz like Bach!": ["jazz", "like the 8 songs with “Bach”"],
    "calm, not like Dylan": ["calmness", "not like Bob Dylan"],
    "unlike Dylan or Bjork": ["not like Bob Dylan", "not like Björk"],
    "sounds like calm piano": ["calmness", "piano"],
    'like "calm piano"': ["like the 8 songs with “calm piano”"],
    "I'd like the Beatles": ["by The Beatles"],
    "I do not like Dylan": ["not by Bob Dylan"],
    "jazz like ream": ["jazz", "ream"],
    "not tense, jazz, tension": ["jazz", "tension"],
    "not happy, happy": ["happy"],
}


@pytest.mark.parametrize(("text", "expected_labels"), EXPECTED_LABELS_BY_QUERY.items())
def test_query_parses_to_expected_conditions(text, expected_labels):
    conditions = parse_query(text, VOCABULARY, TAGGER.index)
    assert [condition.label for condition in conditions] == expected_labels


@pytest.mark.parametrize(("text", "expected_labels"), EXPECTED_LABELS_BY_QUERY.items())
def test_condition_text_round_trips(text, expected_labels):
    conditions = parse_query(text, VOCABULARY, TAGGER.index)
    reparsed = parse_query(", ".join(condition.text for condition in conditions), VOCABULARY, TAGGER.index)
    assert [condition.label for condition in reparsed] == expected_labels


@pytest.mark.parametrize(
    ("text", "predicate"),
    [
        ("beatles or dylan 70s", lambda song: song.artist in ("The Beatles", "Bob Dylan") and song.year[2] == "7"),
        ("after 1970 before 1974", lambda song: song.year in ("1971", "1972", "1973")),
        ("not 80s, not by Bach", lambda song: song.year[2] != "8" and "Bach" not in song.title),
    ],
)
def test_metadata_conditions_filter_songs(text, predicate):
    assert [hit.song for hit in search(TAGGER, text, limit=40).hits] == list(filter(predicate, SONGS))


@pytest.mark.parametrize("text", ["Jimmy\u2019s Rig", "jimmys rig", "JIMMY'S", "don't stop", "dont stop"])
def test_metadata_filter_ignores_apostrophes(text):
    assert search(TAGGER, metadata=text).total == search(TAGGER, text).total == 8


def test_unknown_word_is_ignored_with_suggestions():
    result = search(TAGGER, "jazz pinao bach")
    assert [condition.suggestions for condition in result.understood] == [(), ("piano",), ('"bach"',)]
    assert result.hits == search(TAGGER, "jazz").hits


@pytest.mark.parametrize(
    ("text", "expected_suggestions"),
    [("relaxing", ("calmness", "going to sleep")), ("cheery", ("happy", "joyful activation")), ("sad", ())],
)
def test_mood_synonym_is_suggested_without_encoder(text, expected_suggestions):
    assert parse_query(text, VOCABULARY, TAGGER.index)[0].suggestions == expected_suggestions


@pytest.mark.parametrize(("text", "parameter"), [("like", {"like": 2}), ("not like", {"less": [2]})])
def test_named_song_ranks_as_example_parameter(text, parameter):
    expected_hits = search(TAGGER, "joyful", **parameter).hits
    assert search(TAGGER, f"joyful {text} Dreamy Days by Dylan").hits == expected_hits != search(TAGGER, "joyful").hits


def test_like_artist_ranks_other_artists_by_mean_multinomial():
    tagger, multinomials = make_random_tagger()
    divergences = entropy(multinomials[2::8].mean(axis=0), multinomials, axis=1)
    expected_indices = [index for index in np.argsort(divergences) if SONGS[index].artist != "Bob Dylan"]
    assert [hit.song_index for hit in search(tagger, "like Dylan", limit=40).hits] == expected_indices


@pytest.mark.parametrize(
    ("text", "expected_kind"), [("relaxing", "unknown"), ("serene", "unknown"), ("mellow", "text")]
)
def test_mood_word_matches_metadata_only_as_whole_title(text, expected_kind):
    songs = [SONGS[0]._replace(title="A Relaxing Day", artist="Mr Serene"), SONGS[1]._replace(title="Mellow")]
    index = SongIndex.from_songs(songs, np.log(make_random_tagger()[1][:2]))
    [condition] = parse_query(text, VOCABULARY, index)
    assert (condition.kind, f'"{text}"' in condition.suggestions) == (expected_kind, expected_kind == "unknown")


def test_title_that_starts_with_like_is_not_an_example():
    songs = [SONGS[0]._replace(title="Like a Prayer"), SONGS[1]._replace(title="Prayer")]
    index = SongIndex.from_songs(songs, np.log(make_random_tagger()[1][:2]))
    assert [condition.kind for condition in parse_query("like a prayer", VOCABULARY, index)] == ["text"]


def test_query_of_only_unknown_words_is_rejected():
    with pytest.raises(InputError, match="no word 'pinao'; did you mean piano"):
        search(TAGGER, "a pinao song")


def test_query_over_token_limit_is_rejected():
    with pytest.raises(InputError, match="at most 100"):
        search(TAGGER, "by a " * 101)


@given(st.integers(0, 999), st.sets(st.integers(4, 15), min_size=1, max_size=3), st.integers(0, 45))
def test_every_word_ranking_sorts_by_full_match_then_kl(seed, words, offset):
    tagger, multinomials = make_random_tagger(seed)
    text = ", ".join(VOCABULARY.words[word] for word in words)
    divergences = entropy(np.isin(range(16), list(words)), multinomials, axis=1)
    matches_all_words = (multinomials[:, list(words)] > 1 / 16).all(axis=1)
    result = search(tagger, text, offset=offset)
    assert result.good == matches_all_words.sum()
    assert [hit.song_index for hit in result.hits] == np.lexsort((divergences, ~matches_all_words))[
        offset : offset + 10
    ].tolist()
    assert search(tagger, text, ranking="kl", offset=offset).hits == tagger.index.search(words, offset=offset).hits


def test_divergence_sums_groups_with_negation_as_complement():
    tagger, multinomials = make_random_tagger()
    guitars, piano = multinomials[:, 6:8].sum(axis=1), multinomials[:, 5]
    divergences = np.log(0.5) - (np.log(guitars) + np.log(1 - piano)) / 2
    result = search(tagger, "guitar, no piano", limit=40)
    assert [hit.divergence for hit in result.hits] == pytest.approx(
        [divergences[hit.song_index] for hit in result.hits], 1e-4
    )
    matches_all_words = np.flatnonzero((guitars > 2 / 16) & (piano < 1 / 16))
    assert sorted(hit.song_index for hit in result.hits[: result.good]) == matches_all_words.tolist()


def test_relevance_feedback_reranks_remaining_songs():
    tagger, multinomials = make_random_tagger()
    word_cost, positive_cost, negative_cost = (
        zscore(entropy(query, multinomials, axis=1))
        for query in (np.arange(16) == 5, multinomials[:2].mean(axis=0), multinomials[2])
    )
    result = search(tagger, "piano", more=[0, 1], less=[2], ranking="kl", limit=40)
    assert [hit.song_index for hit in result.hits] == [
        index for index in np.argsort(word_cost + positive_cost - negative_cost / 2) if index > 2
    ]


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*'"“,;.-&(', "no", "non-", "by", "like", "or", "the", "jazz", "80s", "who", "x", " ", "音"])
    )
)
def test_arbitrary_query_is_rejected_only_if_all_words_are_unknown(tokens):
    for text in ("".join(tokens), " ".join(tokens)):
        conditions = parse_query(text, VOCABULARY, TAGGER.index)
        if {condition.kind for condition in conditions} == {"unknown"}:
            with pytest.raises(InputError, match="has no word"):
                search(TAGGER, text)
        else:
            result = search(TAGGER, text)
            assert len(result.hits) == min(result.total, 10)


@pytest.fixture
def vocabulary(shared):
    with pytest.warns(UserWarning, match="left out"):
        return read_annotations(shared / "cal500-labels", ["2pac-trapped"]).vocabulary


def test_every_cal500_label_parses_to_its_word(vocabulary):
    for index, label in enumerate(vocabulary.labels):
        assert [condition.word_indices for condition in parse_query(f"{label}, 80s", vocabulary, TAGGER.index)] == [
            (index,),
            (),
        ]


def test_no_vocals_negates_every_cal500_vocal_word(vocabulary):
    calm, piano, vocals = parse_query("a calm song with piano, no vocals", vocabulary, TAGGER.index)
    assert (calm.label, piano.label, vocals.negated) == ("calming / soothing", "piano", True)
    assert set(vocals.word_indices) == {index for index, label in enumerate(vocabulary.labels) if "vocal" in label}
