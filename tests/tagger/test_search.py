"""The song index, vocabulary matching and review generation."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

from poe_cvx import InputError
from poe_cvx.audio.songs import Song
from poe_cvx.tagger.annotations import read_annotations
from poe_cvx.tagger.index import SongIndex
from poe_cvx.tagger.review import generate_review, review_text
from poe_cvx.tagger.text_filter import TextFilter
from poe_cvx.tagger.vocabulary import Vocabulary

SONGS = [Song(f"s{n}", Path(f"{n}.wav"), f"Title {n % 20}", ("Björk", "Blur")[n % 2], "", "1997") for n in range(30)]
CATEGORIES = {
    "pop": "genre",
    "electronic": "genre",
    "Emotion-Calming_/_Soothing": "emotion",
    "NOT-Emotion-Calming_/_Soothing": "emotion",
    "sadness": "mood",
    "acoustic guitar": "instrument",
    "guitar": "instruments",
    "breathy": "vocals",
    "NOT-Song-Fast_Tempo": "song",
    "driving": "usage",
    "1980s": "decade",
    "odd": "",
}
VOCABULARY = Vocabulary(tuple(CATEGORIES), tuple(CATEGORIES.values()))


def make_random_index(seed):
    multinomials = np.random.default_rng(seed).dirichlet(np.ones(6), len(SONGS))
    return SongIndex.from_songs(SONGS, np.log(multinomials)), multinomials


@given(st.integers(0, 999), st.sets(st.integers(0, 5), min_size=1), st.integers(0, 35), st.integers(0, 35))
def test_page_is_slice_of_kl_ranking(seed, words, offset, limit):
    index, multinomials = make_random_index(seed)
    divergences = entropy(np.isin(range(6), list(words)), multinomials, axis=1)
    total, hits = index.search(list(words), offset=offset, limit=limit)
    assert total == 30
    assert [hit.song_index for hit in hits] == np.argsort(divergences)[offset : offset + limit].tolist()
    assert [hit.divergence for hit in hits] == pytest.approx(np.sort(divergences)[offset : offset + limit], abs=1e-5)


def test_search_by_example_excludes_indexed_example():
    index, multinomials = make_random_index(0)
    expected = np.argsort(entropy(multinomials[7], multinomials, axis=1)).tolist()
    assert [hit.song_index for hit in index.search(like=7, limit=30).hits] == expected[1:]
    assert [hit.song_index for hit in index.search(like=multinomials[7], limit=30).hits] == expected


def test_metadata_filter_requires_all_normalized_terms():
    index, multinomials = make_random_index(0)
    total, hits = index.search([2], "BJORK 1997", limit=30)
    assert total == 15
    assert [hit.song_index for hit in hits] == [n for n in np.argsort(-multinomials[:, 2]) if n % 2 == 0]
    assert index.search([2], "bjork blur") == (0, [])


@settings(max_examples=200)
@given(
    st.lists(st.text("ab 音\0", max_size=12), max_size=6), st.lists(st.text("ab音", min_size=1, max_size=4), max_size=2)
)
def test_text_filter_equals_substring_search(texts, terms):
    expected = [position for position, text in enumerate(texts) if all(term in text for term in terms)]
    assert TextFilter(texts).find_matches(terms).tolist() == expected


def test_pagination_of_tied_songs_returns_each_once():
    index = SongIndex.from_songs(SONGS, np.log(np.full((30, 6), 1 / 6)))
    assert [hit.song_index for n in range(0, 30, 7) for hit in index.search([1], offset=n, limit=7).hits] == [
        *range(30)
    ]


def test_find_matches_id_or_unique_title():
    index, _ = make_random_index(0)
    assert (index.find("s3"), index.find("title 15")) == (3, 15)


def test_find_rejects_ambiguous_title():
    index, _ = make_random_index(0)
    with pytest.raises(InputError, match=r"2 songs are called 'Title 3'.*'s3', 's23'"):
        index.find("Title 3")


def test_find_suggests_nearest_title():
    index, _ = make_random_index(0)
    with pytest.raises(InputError, match="did you mean 'Title 15'"):
        index.find("Titel 15")


@pytest.mark.parametrize(
    ("text", "expected_indices"),
    [("POP", [0]), ("soothing acoustic guitar and pop", [2, 5, 0]), ("not calming, slow-tempo guitar", [3, 8, 6])],
)
def test_parse_uses_longest_match(text, expected_indices):
    assert VOCABULARY.parse(text) == expected_indices


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sad electronic", "no word 'sad'; did you mean sadness"),
        ("pop, no guitar", "cannot negate 'guitar'"),
        ("pop acustic gitar", "did you mean acoustic guitar"),
        ("zzzz", "its words include pop"),
    ],
)
def test_parse_rejects_unknown_or_negated_word(text, message):
    with pytest.raises(InputError, match=message):
        VOCABULARY.parse(text)


@pytest.mark.parametrize(("word_count", "length"), [(174, 10), (13, 3), (2, 1)])
def test_annotation_length_scales_with_vocabulary_size(word_count, length):
    assert len(Vocabulary(tuple(map(str, range(word_count))), ("",) * word_count).top(np.ones(word_count))) == length


@pytest.mark.parametrize(
    ("peaks", "text"),
    [
        ([1, 2], "This is an electronic song that is calming."),
        ([2, 3, 4], "This song is calming, and evokes sadness."),
        (
            [0, 1, 9],
            "This is a pop song that also has an electronic feel. You might like to listen to it while driving.",
        ),
        ([5, 7, 8], "It features acoustic guitar, with breathy vocals. It has a slow tempo."),
        ([10, 11], "For decade, the best match is 1980s. It can be described as odd."),
    ],
)
def test_review_describes_categories_with_high_probability(peaks, text):
    multinomial = 1 + 9 * np.isin(range(12), peaks)
    assert review_text(VOCABULARY, multinomial / multinomial.sum()) == text


@given(st.integers(0, 999), st.sampled_from([0.01, 1, 100]))
def test_review_includes_top_word_without_duplicates_or_opposites(seed, concentration):
    multinomial = np.random.default_rng(seed).dirichlet(np.full(12, concentration))
    words = [
        segment.word_index for segment in generate_review(VOCABULARY, multinomial) if segment.word_index is not None
    ]
    assert multinomial.argmax() in words
    assert len(set(words)) == len(words)
    assert not {2, 3} <= set(words)


def test_cal500_display_labels_round_trip(shared):
    with pytest.warns(UserWarning, match="left out"):
        vocabulary = read_annotations(shared / "cal500-labels", ["2pac-trapped"]).vocabulary
    assert [vocabulary.parse(label) for label in vocabulary.labels] == [[position] for position in range(174)]
    assert not any("_" in label or "NOT" in label for label in vocabulary.labels)
