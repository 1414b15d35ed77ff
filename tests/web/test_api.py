import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
import soundfile
from scipy.stats import entropy

import poe_cvx
from poe_cvx.audio.songs import Song
from poe_cvx.server.http_server import HttpServer
from poe_cvx.server.transcoding import TRANSCODE_CACHE_SIZE
from poe_cvx.tagger.index import SongIndex
from poe_cvx.web.indexed_audio import IndexedAudioFiles
from web.site import SCRIPT_TAG_NAME, URL_UNSAFE_ID, serve_app, serve_site


@pytest.fixture(scope="module")
def client():
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        yield session


@pytest.fixture
def api(client, site):
    def get_json(name, status=200, **parameters):
        response = client.get(f"{site}/api/{name}", params=parameters)
        assert response.status_code == status, response.text
        return response.json()

    return get_json


def get_ids(entries):
    return [entry["id"] for entry in entries]


def test_search_pages_are_sorted_by_kl_divergence(api):
    words = [entry["word"] for entry in api("about")["songs"]["words"]]
    pages = [api("search", word=["Bright", "pure tone"], ranking="kl", page=page) for page in (1, 2, 3, 4)]
    assert [(len(page["songs"]), page["total"], page["pages"]) for page in pages] == [
        (n, 24, 3) for n in (10, 10, 4, 0)
    ]
    songs = [song for page in pages for song in page["songs"]]
    divergences = [song["divergence"] for song in songs]
    assert len(set(get_ids(songs))) == 24
    assert divergences == sorted(divergences)
    query = np.isin(words, ["bright", "pure tone"])
    assert divergences == pytest.approx([entropy(query, song["multinomial"]) for song in songs], abs=0.01)
    assert {song["artist"] for song in songs[:6]} == {"a01", "a05", "a09"}


def test_metadata_filter_applies_before_word_ranking(api):
    assert get_ids(api("search", text="CANCAO 1995")["songs"]) == ["s10", "s11"]
    assert get_ids(api("search", text="artist 10 2000")["songs"]) == ["s20", "s21"]  # by the name of a10
    combined = api("search", text="200", word="bright")  # the years 2000 and 2001
    assert [song["artist"] for song in combined["songs"]] == ["Stranger"] * 2 + ["a10"] * 2


def test_like_search_returns_similar_songs_excluding_query(api):
    response = api("search", like=URL_UNSAFE_ID, k=5)
    assert response["like"] == api("song", id=URL_UNSAFE_ID)
    assert set(get_ids(response["songs"])) == {"s0", "s8", "s9", "s16", "s17"}


def test_sentence_query_is_parsed_into_conditions(api):
    response = api("search", word="a brighter song with tones, no vocals, not by Artist 5, from the 90s")
    labels = ["bright", "pure tone", "not vocals", "not by Artist 5", "from the 1990s"]
    assert [condition["label"] for condition in response["understood"]] == labels
    assert (response["total"], response["good"], set(get_ids(response["songs"][:4]))) == (
        18,
        4,
        {"s2", "s3", "s18", "s19"},
    )


def test_unknown_word_error_includes_suggestions(api):
    assert api("search", 400, word="brigt")["understood"][0]["suggestions"] == ["bright"]


def test_relevance_feedback_changes_ranking(api):
    for feedback_kind, artists in {"more": {"a01", "a05", "a09"}, "less": {"a03", "a07", "Stranger"}}.items():
        assert {
            song["artist"] for song in api("search", word="bright", k=5, **{feedback_kind: "s2"})["songs"]
        } == artists


def test_not_found_is_html_only_for_browser_page_requests(client, site):
    responses = [client.get(site + path, headers={"Accept": "text/html"}) for path in ("/songs", "/api/nothing")]
    responses.append(client.get(f"{site}/songs"))
    assert [(response.status_code, response.text[0]) for response in responses] == [(404, "<"), (404, "{"), (404, "{")]


def test_word_completion_tolerates_typos(api):
    for prefix, word in {"br": "bright", "ton": "pure tone", "noize": "noise", "deep pure t": "pure tone"}.items():
        assert [entry["word"] for entry in api("words", prefix=prefix)["words"]] == [word]


def test_artist_neighbours_match_brute_force(api, model):
    squared_differences = np.square(model.embedding.coordinates[:29] - model.embedding.coordinates[7])
    nearest = np.argsort(squared_differences.sum(axis=1))[1:4]
    tag_axes = [kernel == "tag" for kernel, _ in model.embedding.axes]
    response, map_data = api("artist", id="artist 7", k=3), api("map")
    assert get_ids(response["neighbours"]) == [f"a{index:02}" for index in nearest]
    expected_fractions = squared_differences[nearest][:, tag_axes].sum(axis=1) / squared_differences[nearest].sum(
        axis=1
    )
    assert [neighbour["shares"]["tag"] for neighbour in response["neighbours"]] == pytest.approx(expected_fractions)
    assert response["position"] == pytest.approx([map_data["x"][7], map_data["y"][7]], rel=1e-5)


def test_featureless_artist_has_no_position(api):
    assert api("artist", id="a29")["position"] is None


def test_artist_search_matches_name_with_markup(api):
    assert api("artists", text="<SCRIPT>")["artists"][0]["name"] == SCRIPT_TAG_NAME


def test_new_artist_is_embedded_near_its_genre(client, site):
    response = client.post(f"{site}/api/place", json={"tags": ["soul"], "k": 3}).json()
    assert (response["used"], response["unknown_tags"]) == (["tag"], [])
    assert client.post(f"{site}/api/place", json={"tags": ["Soul", " qqq", ""]}).json()["unknown_tags"] == ["qqq"]
    assert all(abs(int(item[1:]) - 15) <= 4 for item in get_ids(response["neighbours"]))
    assert "knows none of these words" in client.post(f"{site}/api/place", json={"text": "qqq"}).json()["error"]


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("search", {"word": "brigt"}, "did you mean bright"),
        ("search", {"page": 0}, "page: "),
        ("search", {"k": 101}, "k: "),
        ("search", {"text": "x" * 1001}, "text: "),
        ("search", {"word": ["deep"] * 31}, "word: "),
        ("song", {}, "id: "),
        ("artist", {"id": "nobody at all"}, "there is no item"),
    ],
)
def test_invalid_request_returns_400_with_cause(api, name, parameters, message):
    assert message in api(name, 400, **parameters)["error"]


def test_audio_supports_range_requests(client, site, api, tagger):
    partial_response = client.get(site + api("song", id=URL_UNSAFE_ID)["audio"], headers={"Range": "bytes=100-199"})
    assert (partial_response.status_code, partial_response.content) == (
        206,
        tagger.index.song(1).path.read_bytes()[100:200],
    )


def test_aiff_is_transcoded_to_wav(client, site, tagger):
    wav_response = client.get(f"{site}/audio?id=s21")
    assert wav_response.headers["Content-Type"] == "audio/wav"
    served_samples, original_samples = (
        soundfile.read(file)[0] for file in (io.BytesIO(wav_response.content), tagger.index.song(21).path)
    )
    assert served_samples == pytest.approx(original_samples, abs=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject file names that are not valid Unicode")
def test_transcode_cache_evicts_oldest_copies_of_non_utf8_path(tagger, tmp_path):
    path = shutil.copy(tagger.index.song(21).path, tmp_path / os.fsdecode(b"caf\xe9.aiff"))
    songs = [Song(str(index), path) for index in range(24)]
    with closing(IndexedAudioFiles(SongIndex.from_songs(songs, tagger.index.log_probabilities.T))) as audio_files:
        cached_paths = [audio_files.get_file(song.id)[0] for song in songs]
        assert [cached_path for cached_path in cached_paths if cached_path.exists()] == cached_paths[
            -TRANSCODE_CACHE_SIZE:
        ]
        assert audio_files.get_file("0")[0].exists()


@pytest.mark.parametrize(
    ("container", "subtype", "channels"),
    [("WAV", "IMA_ADPCM", 1), ("WAV", "DOUBLE", 2), ("WAV", "PCM_16", 10), ("RF64", "PCM_16", 1), ("CAF", "PCM_24", 2)],
)
def test_unplayable_format_is_transcoded_to_pcm_wav(tagger, tmp_path, container, subtype, channels):
    samples, rate = soundfile.read(tagger.index.song(1).path)
    soundfile.write(tmp_path / "song", samples[:, None].repeat(channels, axis=1), rate, subtype, format=container)
    with closing(
        IndexedAudioFiles(SongIndex.from_songs([Song("a", tmp_path / "song")], tagger.index.log_probabilities.T[:1]))
    ) as audio_files:
        path, media_type = audio_files.get_file("a")
        info, served_samples = soundfile.info(path), soundfile.read(path, always_2d=True)[0]
    assert (media_type, info.format, info.subtype, info.channels <= 2) == ("audio/wav", "WAV", "PCM_16", True)
    assert served_samples[:, 0] == pytest.approx(soundfile.read(tmp_path / "song", always_2d=True)[0][:, 0], abs=1e-4)


def test_only_indexed_audio_is_served(client, site, tagger):
    unindexed = tagger.index.song(0).path.with_name("22.wav")
    assert unindexed.exists()
    assert client.get(f"{site}/audio", params={"id": "s2"}).status_code == 200
    for song in ("s22", "s23", str(unindexed), "audio/22.wav"):
        response = client.get(f"{site}/audio", params={"id": song})
        assert (response.status_code, list(response.json())) == (400, ["error"])
    assert client.get(f"{site}/web/..%2Fapp.py").status_code == 404


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:1", 200), ("[::1]:1", 200), ("other.example", 400), ("localhost.example", 400)]
)
def test_host_allowlist_accepts_only_loopback_names(client, site, host, status):
    for path in ("/", "/api/about", "/audio?id=s2"):
        assert client.get(site + path, headers={"Host": host}).status_code == status


def test_oversized_body_is_rejected_with_or_without_content_length(client, site):
    body = b'{"text": "%s"}' % (b"soul " * 60_000)
    for data in (body, iter([body])):
        response = client.post(f"{site}/api/place", data=data, headers={"Content-Type": "application/json"})
        assert response.status_code == 413


def test_manual_lists_every_route(api):
    manual = (Path(poe_cvx.__file__).parents[1] / "docs" / "web.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\| `(?:GET|POST|PUT) (\S+)`", manual)) == set(api("openapi.json")["paths"])


@pytest.mark.parametrize(("stop_signal", "exit_code"), [(signal.SIGINT, 0), (signal.SIGTERM, -signal.SIGTERM)])
@pytest.mark.slow
def test_serve_command_removes_temporary_files_on_signal(
    client, small_model, tagger, tmp_path, monkeypatch, stop_signal, exit_code
):
    tagger.save(tmp_path / "songs.tagger")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-c", "from poe_cvx.commands import main; main()", "serve", "--port", "0"]
    command += ["--model", small_model, "--tagger", tmp_path / "songs.tagger"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        try:
            url = re.search(r"http://127.0.0.1:\d+/", server.stdout.readline().decode())[0]
            server_info = client.get(f"{url}api/about").json()
            assert client.get(url, headers={"Host": "other.example"}).status_code == 400
            assert client.get(f"{url}audio?id=s21").content == next(tmp_path.glob("poe-cvx-*/21.wav")).read_bytes()
        finally:
            server.send_signal(stop_signal)
        assert (server.stderr.read(), server.wait()) == (b"", exit_code)
    assert (server_info["songs"]["count"], server_info["artists"]["count"], server_info["synthetic"]) == (24, 30, False)
    assert not list(tmp_path.glob("poe-cvx-*"))


@pytest.mark.slow
def test_sigterm_during_startup_leaves_no_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CVX_CACHE", str(tmp_path))  # an empty cache makes the workers synthesise the demo's songs
    command = [sys.executable, "-c", "from poe_cvx.commands import main; main()", "serve", "--port", "0", "--jobs", "2"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        while len(children := server.children()) < 4 and server.poll() is None:  # 2 workers and 2 resource trackers
            time.sleep(0.02)
        server.terminate()
        try:
            output, _ = server.communicate(timeout=60)  # returns once every child has closed the inherited stdout
        except subprocess.TimeoutExpired:
            for child in filter(psutil.Process.is_running, children):
                child.kill()
            raise
    assert server.returncode == -signal.SIGTERM
    assert b"Serving" not in output


@pytest.mark.slow
def test_serve_command_defaults_to_demo(run, client, monkeypatch):
    apps = []
    with monkeypatch.context() as patch:
        patch.setattr(HttpServer, "run", lambda _, app: apps.append(app))
        assert "synthetic" in run("serve", "--port", 0, "--jobs", 1).stderr
    with serve_app(*apps) as url:
        [song] = client.get(f"{url}/api/search?word=jazz&k=1").json()["songs"]
        artist = client.get(f"{url}/api/artist", params={"id": song["artist"]}).json()
        assert client.get(f"{url}/api/about").json()["synthetic"]
        assert client.get(url + song["audio"]).content.startswith(b"fLaC")
    assert artist["name"] == song["artist_name"] != song["artist"]
    assert len(artist["neighbours"]) == 10


def test_serve_command_rejects_port_in_use(run, model):
    with serve_site(model, None) as url:
        assert "choose another --port" in run("serve", "--port", url.rpartition(":")[2], code=1).stderr


def test_serve_command_reports_missing_web_extra(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "poe_cvx.web.app")
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert 'pip install ".[web]"' in run("serve", code=1).stderr
