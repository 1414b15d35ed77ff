"""The `poe-cvx tagger` subcommands."""

import json

import pytest
import soundfile
from audio.clips import CLIP_SAMPLE_RATE, make_clip, write_clip

from poe_cvx.demo import songs as demo_songs
from poe_cvx.tagger import Tagger


@pytest.fixture
def run_json(run):
    return lambda *arguments: json.loads(run("tagger", *arguments, "--json").stdout)


def test_train_reports_undecodable_file(run, collection_copy, tmp_path):
    (collection_copy / "audio" / "5.wav").write_text("text")
    result = run(
        "tagger", "train", "--data", collection_copy, "--out", tmp_path / "t", "--method", "averaging", "--jobs", 1
    )
    assert "5.wav: cannot be decoded" in result.stderr
    assert "Indexed 23 songs" in result.stdout
    assert "Skipped 1 file" in result.stdout
    assert Tagger.load(tmp_path / "t").scorer.method == "averaging"


def test_train_without_annotations_writes_no_output(run, collection_copy, tmp_path):
    (collection_copy / "annotations.csv").unlink()
    assert "id,word,weight" in run("tagger", "train", "--data", collection_copy, "--out", tmp_path / "t", code=1).stderr
    assert not (tmp_path / "t").exists()


def test_annotate_prints_review(run, tagger_file, tmp_path):
    path = write_clip(tmp_path / "new.ogg", 100, bright=True, noisy=True)
    assert "This is a noise song that is bright." in run("tagger", "annotate", tagger_file, path).stdout


def test_annotate_json_lists_words_of_readable_files(run_json, tagger_file, tmp_path):
    path = write_clip(tmp_path / "new.ogg", 100, bright=True, noisy=True)
    result = run_json("annotate", tagger_file, path, tmp_path / "missing.wav", "--words", 2)
    assert {word["word"] for word in result["songs"][0]["words"]} == {"bright", "noise"}
    assert sum(result["songs"][0]["multinomial"].values()) == pytest.approx(1)
    assert result["skipped"] == [str(tmp_path / "missing.wav")]


def test_search_supports_each_query_type(run_json, tagger_file, tmp_path):
    def search_artists(*query):
        return {song["artist"] for song in run_json("search", tagger_file, *query)["songs"]}

    assert search_artists("bright", "pure", "tone", "-k", 6) == {"a1", "a5", "a9"}
    assert search_artists("deep", "--filter", "cancao 2001") == search_artists("--filter", '"cancao 2001"') == {"a11"}
    assert search_artists("--like", "Canção 4", "-k", 5) == {"a2", "a6", "a10"}
    assert search_artists("--like", write_clip(tmp_path / "new.flac", 100), "-k", 6) == {"a0", "a4", "a8"}


def test_search_prints_parsed_query(run, run_json, tagger_file):
    sentence = ["a", "bright", "song,", "no", "noise", "or", "vocals", "from", "the", "90s"]
    lines = run("tagger", "search", tagger_file, *sentence, "-k", 7).stdout.splitlines()
    assert lines[0] == "Left out 'no vocals': the tagger has no word 'vocals'."
    assert lines[1].startswith("20 songs from the 1990s, ranked by bright + not noise")
    assert "Good matches end at 6" in lines[8]
    assert run_json("search", tagger_file, *sentence, "--ranking", "kl")["good"] is None


def test_search_applies_negative_feedback(run_json, tagger_file):
    feedback_result = run_json("search", tagger_file, "bright", "--less", "s2", "-k", 6)
    assert {song["artist"] for song in feedback_result["songs"]} == {"a3", "a7", "a11"}


@pytest.mark.parametrize(
    ("query", "code", "message"),
    [
        (["brigt"], 1, "did you mean bright?"),
        (["--like", "gone.mp3"], 1, "neither a file"),
        ([], 2, "give a WORD"),
        ([","], 2, "give a WORD"),
    ],
)
def test_invalid_search_reports_cause(run, tagger_file, query, code, message):
    assert message in run("tagger", "search", tagger_file, *query, code=code).stderr


def test_words_are_listed_by_category(run, tagger_file):
    assert run("tagger", "words", tagger_file).stdout == "emotion: deep, bright\ngenre: noise, pure tone\n"


def test_index_reads_metadata_from_audio_tags(run, run_json, tagger_file, tmp_path):
    music_directory, output_path = tmp_path / "music", tmp_path / "t"
    write_clip(music_directory / "album" / "Untagged.WAV", 100)
    write_clip(music_directory / ".hidden" / "a.wav")
    (music_directory / "bought.m4a").write_text("not supported")
    with soundfile.SoundFile(music_directory / "1.flac", "w", CLIP_SAMPLE_RATE, 1) as file:
        file.title, file.artist, file.date = "Glare\x1b[2J", "Zoë", "2001-05-01"
        file.write(make_clip(101, bright=True))
    assert run_json("index", tagger_file, music_directory, "--out", output_path)["skipped"] == 1
    results = [
        (song["title"], song["artist"], song["year"]) for song in run_json("search", output_path, "bright")["songs"]
    ]
    assert results == [("Glare\x1b[2J", "Zoë", "2001"), ("Untagged", "", "")]
    assert "Glare [2J by Zoë" in run("tagger", "search", output_path, "bright").stdout
    assert run_json("index", tagger_file, music_directory, "--out", output_path, "--add")["songs"] == 26
    assert run_json("index", output_path, music_directory, "--out", output_path, "--add")["songs"] == 26


@pytest.mark.slow
def test_evaluate_compares_all_methods(run, run_json, collection):
    arguments = ("evaluate", "--data", collection, "--folds", 3, "--words", 2, "--jobs", 1)
    result = run_json(*arguments)
    assert list(result["systems"]) == ["direct", "averaging", "hierarchies", "hierarchies+discriminative"]
    assert all(score["aroc"]["1"] > 0.8 and score["train_seconds"] > 0 for score in result["systems"].values())
    assert min(result["precision"], result["recall"], result["aroc"]["2"]) > 0.9
    table = [line.split() for line in run("tagger", *arguments, "--method", "direct", "--per-word").stdout.splitlines()]
    assert ["random", "0.500", "0.500", "0.500", "0.500", "-"] in table
    assert ["bright", "12"] in [row[:2] for row in table]


@pytest.mark.filterwarnings("ignore:no song has")
@pytest.mark.slow
def test_demo_songs_are_regenerated_only_if_corrupt(run, run_json, tmp_path, monkeypatch):
    songs = demo_songs.generate_songs()[::20]
    monkeypatch.setenv("POE_CVX_CACHE", str(tmp_path))
    monkeypatch.setattr(demo_songs, "generate_songs", lambda: songs)
    assert "synthetic" in run("tagger", "train", "--out", tmp_path / "t", "--jobs", 1).stderr
    results = run_json("search", tmp_path / "t", "calm", "-k", 1)
    assert (results["synthetic"], results["total"]) == (True, 12)
    assert "calm" in next(song.words for song in songs if song.id == results["songs"][0]["id"])

    path = Tagger.load(tmp_path / "t").index.song(0).path
    content, modification_time = path.read_bytes(), path.stat().st_mtime_ns
    demo_songs.add_songs(path.parents[1])
    assert path.stat().st_mtime_ns == modification_time
    path.write_bytes(content[:100])
    assert demo_songs.demo_tagger().synthetic
    assert path.read_bytes() == content
