"""Mining annotations from reviews. The sentences are synthetic."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import InputError
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.mentions import MentionParser
from poe_cvx.tagger.mining import mine, propose_words
from poe_cvx.tagger.vocabulary import Vocabulary

WORDS = (
    *("calm", "sad", "piano", "drums", "guitar", "electric guitar", "rock", "hard rock", "rock and roll", "hip hop"),
    *("R&B", "synthpop", "alive", "classic", "classical", "café", "NOT-Emotion-Happy", "Emotion-Happy", "no vocals"),
)
REVIEW_TEMPLATE = "They released a hip hop track in May, with the Big Red band. It is very {} and their first song."
PARSER = MentionParser(Vocabulary(WORDS, ("",) * len(WORDS)))


def parse_mentions(text):
    return {("" if is_affirmed else "-") + WORDS[word] for word, is_affirmed in PARSER.find_mentions(text)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CALMING pianos, and some sadness.", "calm,piano,sad"),
        ("hip-hop, r & b, synth pop, rock'n'roll, a cafe", "hip hop,R&B,synthpop,rock and roll,café"),
        ("hiphop with electric guitars", "hip hop,electric guitar,guitar"),
        ("It is hard, rock fans say. A live take.", "rock"),
        ("a classical piece", "classical"),
        ("no hard rock", "-hard rock"),
        ("There is no piano, guitar or drums.", "-piano,-guitar,-drums"),
        ("no piano, no drums, just guitar", "-piano,-drums,guitar"),
        ("not calm, sad", "-calm,sad"),
        ("no piano and sad guitars", "-piano,sad,guitar"),
        ("without piano, drums, and guitar", "-piano,-drums,-guitar"),
        ("It isn\u2019t really very sad but calm", "-sad,calm"),
        ("neither sad nor calm; piano", "-sad,-calm,piano"),
        ("Far from calm. Anything but sad. Piano rather than guitar.", "-calm,-sad,piano,-guitar"),
        ("drumless and piano-free, and the guitar is entirely absent", "-drums,-piano,-guitar"),
        ("not only calm, it is no doubt sad, not without piano, nothing but drums", "calm,sad,piano,drums"),
        ("I did not expect that they would bring a piano", "piano"),
        ("non-classical sounding piano", "-classical,piano"),
        ("never happy, with no vocals", "NOT-Emotion-Happy,-Emotion-Happy,no vocals"),
        ("happy vocals", "-NOT-Emotion-Happy,Emotion-Happy,-no vocals"),
        ('On "Sad Piano Man" by Kid Rock we hear Hip Hop', "hip hop"),
    ],
)
def test_mentions_are_parsed_with_their_polarity(text, expected):
    assert parse_mentions(text) == set(expected.split(","))


@given(st.lists(st.lists(st.sampled_from(["no", "piano", "or", "hard", "rock", ",", "and", "without", "the"]))))
def test_negation_scope_ends_at_sentence_boundary(sentences):
    texts = list(map(" ".join, sentences))
    assert list(PARSER.find_mentions(". ".join(texts))) == [
        mention for text in texts for mention in PARSER.find_mentions(text)
    ]


def test_weight_increases_with_net_affirmation_count():
    weights = mine({"a": "Piano. Piano. Piano. Sad, or not sad.", "b": "Other things."}, ["piano", "sad"]).weights
    assert weights == {"a": {"piano": 0.75, "sad": 0}, "b": {}}


def test_propose_words_returns_only_unique_descriptive_terms():
    assert set(propose_words(REVIEW_TEMPLATE.format(word) for word in ["calm", "calming"] * 3)) == {"hip hop", "calm"}


def test_propose_words_rejects_too_few_texts():
    with pytest.raises(InputError, match="list words in vocabulary"):
        propose_words([REVIEW_TEMPLATE])


@pytest.mark.parametrize("has_vocabulary", [True, False])
@pytest.mark.slow
def test_tagger_trains_on_mined_annotations(run, collection_copy, corpus, has_vocabulary):
    rows = ["ID;Text"]
    for song, (deep, _, noise, _) in zip(corpus.songs, corpus.annotations.positive, strict=True):
        tone, opposite_tone = ("deep", "bright") if deep else ("bright", "deep")
        rows.append(f"{song.id};A {tone} sound, not {opposite_tone} at all, no")
        rows.append(f"{song.id};{'Noise' if noise else 'Pure tone'} music")
    (collection_copy / "reviews.csv").write_text("\n".join(rows))
    (collection_copy / "annotations.csv").unlink()
    if not has_vocabulary:
        (collection_copy / "vocabulary.csv").unlink()
    result = json.loads(
        run("tagger", "mine", "--data", collection_copy, "--out", collection_copy / "annotations.csv", "--json").stdout
    )
    assert (result["annotated"], result["denied"], result["proposed"]) == (24, 24, not has_vocabulary)
    tagger = Tagger.train(collection_copy)
    hits = tagger.index.search(tagger.vocabulary.parse("bright, pure tone"), limit=6).hits
    assert {hit.song.artist for hit in hits} == {"a1", "a5", "a9"}
    assert (
        "input"
        in run("tagger", "mine", "--data", collection_copy, "--out", collection_copy / "annotations.csv", code=1).stderr
    )


@pytest.mark.parametrize(
    ("text", "message"), [(None, "has no reviews.csv"), ("id,text\n", "no reviews"), ("id,text\ns0,Polka", "affirms")]
)
def test_failed_mining_writes_no_output(run, collection_copy, tmp_path, text, message):
    if text:
        (collection_copy / "reviews.csv").write_text(text)
    assert message in run("tagger", "mine", "--data", collection_copy, "--out", tmp_path / "a.csv", code=1).stderr
    assert not (tmp_path / "a.csv").exists()
