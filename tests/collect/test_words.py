"""The word survey and the Listen Game, from the HTTP API to the tagger's labels."""

import numpy as np
import pytest
from audio.clips import write_collection

from collect.helpers import SurveyClient, find_sound_index, query_store, serve_survey, write_tones
from poe_cvx import DataWarning
from poe_cvx.audio.songs import read_songs
from poe_cvx.collect import game
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.sheets import read_labels

SONG_IDS = [f"t{k}.wav" for k in range(4)]


class FakeClock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(game, "time", clock := FakeClock())
    return clock


@pytest.mark.slow
def test_word_answers_become_tagger_label_weights(tmp_path, run):
    data_directory = write_collection(tmp_path)
    ids = [line.partition(",")[0] for line in (data_directory / "songs.csv").read_text().splitlines()[1:]]
    true_labels, _ = read_labels(data_directory, ids)
    (data_directory / "annotations.csv").unlink()
    (data_directory / "vocabulary.csv").write_text("\n".join(["word", *true_labels.vocabulary.words]))
    paths = [song.path for song in read_songs(data_directory)]
    with serve_survey(data_directory, "words", questions=99) as url:
        SurveyClient(url, "ann").complete_survey(
            lambda question: np.flatnonzero(true_labels.positive[find_sound_index(question, paths)]).tolist()
        )
        SurveyClient(url, "marks-nothing").complete_survey(lambda _: [])
        SurveyClient(url, "skips-all").complete_survey(lambda _: None)
    labels, responses = read_labels(data_directory, ids)
    assert (labels.weights == true_labels.positive / 2).all()
    assert responses.match_listeners({"listener": ["ann"]}).sum() == len(ids)
    run("tagger", "train", "--data", data_directory, "--out", tmp_path / "t.tagger", "--jobs", 1)
    assert Tagger.load(tmp_path / "t.tagger").scorer.vocabulary.words == true_labels.vocabulary.words
    (data_directory / "triplets.csv").unlink()
    assert "ask people with `poe-cvx collect`" in run("solve", "--data", data_directory, code=1).stderr


@pytest.mark.slow
def test_semantic_kernel_trains_on_word_answers_without_songs_csv(tmp_path, run):
    data_directory = write_tones(tmp_path, seconds=2)
    paths = sorted(data_directory.glob("*.wav"))
    with serve_survey(data_directory, "words") as url:
        SurveyClient(url, "ann").complete_survey(lambda question: [find_sound_index(question, paths) % 2])
    (data_directory / "triplets.csv").write_text("anchor,closer,farther\nt0,t2,t1\nt1,t3,t0\n")
    result = run("solve", "--data", data_directory, "--kernels", "sm", "--out", data_directory / "m.model", "--jobs", 1)
    assert "Certified optimal" in result.stdout
    assert "match no song" not in result.stderr


@pytest.fixture
def annotated_directory(tone_directory):
    """Eight participants have each marked the first word for one song."""
    with serve_survey(tone_directory, "words", questions=1) as url:
        for name in "abcdefgh":
            SurveyClient(url, name).submit_answer([0])
    return tone_directory


def test_least_heard_song_is_asked_first(annotated_directory):
    assert query_store(annotated_directory, "SELECT count(*) FROM questions GROUP BY subject") == [(2,)] * 4


@pytest.mark.usefixtures("annotated_directory")
def test_word_answers_are_merged_with_label_files(tone_directory):
    (tone_directory / "annotations.csv").write_text("id,word,weight\nt0.wav,sad,0.6\nt1.wav,sad,0.6")
    (tone_directory / "judgements.csv").write_text("id,calm,sad\n" + "t1.wav,0,1\n" * 4)
    with pytest.warns(DataWarning, match="1 id matches no song"):
        labels, responses = read_labels(tone_directory, SONG_IDS[:3])
    assert labels.weights[:, [0, 2]] == pytest.approx(np.array([[2 / 3, 0.6 / 3], [2 / 6, 2.4 / 6], [1, 0]]))
    assert (len(responses.song_indices), labels.labelled.all()) == (10, True)


def test_timed_round_is_scored_across_a_server_restart(tone_directory, clock):
    with serve_survey(tone_directory, "game", questions=2, round_seconds=8) as url:  # from second 4 to second 12
        ann, bob, slow_player = (SurveyClient(url, name) for name in ("ann", "bob", "slow"))
        assert ann.question["options"] == bob.question["options"]
        ann.call_api("answer", 409, question=ann.question["id"], choice=[0, 1], milliseconds=1)  # before the clip
        clock.now = 4
        ann.call_api("answer", 400, question=ann.question["id"], choice=[0, 0], milliseconds=1)
        words = [option["name"] for option in ann.question["options"]]
        slow_player.call_api("state")
        ann.submit_answer([0, 1])
        bob.submit_answer([0, 2])
        assert (bob.state["questions"], bob.state["last"]) == ([], None)  # no result until the round ends
        clock.now = 11
        assert slow_player.call_api("state")["questions"][0]["elapsed"] == 7
        assert SurveyClient(url, "late").state["questions"] == []
        clock.now = 12
        slow_player.call_api("answer", 409, question=slow_player.question["id"], choice=[0, 1], milliseconds=1)
    with serve_survey(tone_directory, "game", questions=2) as ann.url:
        state = ann.call_api("state")
    assert (state["points"], state["answered"]) == (50, 1)
    assert state["last"]["picks"] == [{"word": words[0], "agreed": 1}, {"word": words[1], "agreed": 0}]
    labels, responses = read_labels(tone_directory, SONG_IDS)
    assert sorted(np.nansum(responses.ratings, axis=0)) == [-1, -1, 0, 0, 0, 2]
    assert labels.weights.sum() == labels.weights[:, labels.vocabulary.labels.index(words[0])].sum() == 1


def test_disconnected_player_does_not_block_the_round(tone_directory, clock):
    with serve_survey(tone_directory, "game", questions=1) as url:
        ann, _ = SurveyClient(url, "ann"), SurveyClient(url, "gone")
        clock.now = 5
        ann.submit_answer([0, 1])
    assert ann.state["done"]
    assert ann.state["last"]["others"] == 0
