"""Every download here goes to a loopback server that the test starts."""

import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

from poe_cvx import load_data
from poe_cvx.fetch import aset400, download

SYNTHETIC_RAW_FILES = {
    "musician_names.txt": b"a_new_found_glory 1\nnew_found_glory 1\nmoths_and_kites 2\nelan 3\nno_match 4\nlfo 5\n",
    "filtered-survey.txt": b"1 S lost 1 2 99\n2 S zed 1 2 3\n2 S zed 1 2 4\n3 S abe 3 4 5\n4 S zed 2 2 1\n",
    "artists.dat": 'id\tname\turl\n10\tThe Moths & Kites\t\n11\t"Élan"\t\n12\tElan\t\n13\tLFO\t\n14\tX\t\n'.encode(),
    "tags.dat": "tagID\ttagValue\n1\tforró\n2\tpop\n".encode("latin-1"),
    "user_artists.dat": b"userID\tartistID\tweight\n10\t11\t5\n10\t12\t2\n9\t11\t1\n9\t13\t8\n9\t14\t3\n",
    "user_taggedartists.dat": b"userID\tartistID\ttagID\tday\n9\t11\t1\t1\n9\t12\t1\t1\n9\t11\t2\t1\n8\t12\t2\t1\n",
}


class FaultInjectingHandler(SimpleHTTPRequestHandler):
    faults = ()  # to inject, one per request, last first

    def do_GET(self):
        fault = self.faults.pop() if self.faults else None
        if fault == "unavailable":
            self.send_error(503)
        elif fault != "disconnect":
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def server_root(tmp_path, monkeypatch):
    """The root directory of a loopback server that replaces the default base URL."""
    (root := tmp_path / "site").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(FaultInjectingHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(download, "DEFAULT_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("POE_CVX_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
        yield root
        server.shutdown()


def write_raw_files(server_root, contents):
    for url_path in aset400.RAW_FILE_CHECKSUMS:
        (server_root / url_path).parent.mkdir(parents=True, exist_ok=True)
        (server_root / url_path).write_bytes(contents[Path(url_path).name])


@pytest.fixture
def synthetic_server_root(server_root, monkeypatch):
    write_raw_files(server_root, SYNTHETIC_RAW_FILES)
    checksums = {
        url_path: hashlib.sha256((server_root / url_path).read_bytes()).hexdigest()
        for url_path in aset400.RAW_FILE_CHECKSUMS
    }
    monkeypatch.setattr(aset400, "RAW_FILE_CHECKSUMS", checksums)
    return server_root


def test_real_files_convert_to_published_tables(run, server_root, shared, tmp_path):
    write_raw_files(server_root, {file.name: file.read_bytes() for file in (shared / "aset400" / "raw").iterdir()})
    run("fetch", "aset400", tmp_path / "out")
    for name in ("items.csv", "tags.csv", "listeners.csv"):
        assert (tmp_path / "out" / name).read_bytes() == (shared / "aset400" / name).read_bytes(), name
    fetched, published = load_data(tmp_path / "out").survey, load_data(shared / "aset400").survey
    assert fetched.comparisons.pairs.tolist() == published.comparisons.pairs.tolist()
    assert fetched.judges.tolist() == published.judges.tolist()
    assert len(set(fetched.queries)) == 7249
    selections = fetched.comparisons.pairs[:, :2].tolist()  # a query has one anchor and one selected artist
    assert len({(query, *selection) for query, selection in zip(fetched.queries, selections, strict=True)}) == 7249


def test_fetch_prints_credit(run, synthetic_server_root, tmp_path):
    stdout = run("fetch", "aset400", tmp_path / "out").stdout
    assert all(phrase in stdout for phrase in ("non-commercial", "Last.fm", "Ellis", "--kernels tag,cf"))


def test_artists_are_joined_by_normalised_name(run, synthetic_server_root, tmp_path):
    output_directory = tmp_path / "new" / "out"
    run("fetch", "aset400", output_directory)
    rows = {file.stem: file.read_text(encoding="utf-8").splitlines()[1:] for file in output_directory.glob("*.csv")}
    assert rows["triplets"] == [
        "new_found_glory,moths_and_kites,elan,u1,2",
        "new_found_glory,moths_and_kites,no_match,u1,2",
        "elan,no_match,lfo,u2,3",
        "moths_and_kites,moths_and_kites,new_found_glory,u1,4",
    ]
    assert rows["tags"] == ["elan,pop,2", "elan,forró,1"]
    assert rows["listeners"] == ["elan,9,1", "elan,10,7"]
    assert load_data(output_directory).items.names == (
        "New Found Glory",
        "The Moths & Kites",
        '"Élan"',
        "No Match",
        "LFO",
    )


def test_connection_error_fails_cleanly(run, server_root, tmp_path):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # reserved by this test, and not listening
        mirror = f"http://127.0.0.1:{bound_socket.getsockname()[1]}"
        result = run("fetch", "aset400", tmp_path / "out", "--mirror", mirror, code=1)
    assert result.output.count("\n") == 1
    assert f"cannot reach {mirror}" in result.stderr
    assert "or use --mirror" in result.stderr
    assert not (tmp_path / "out").exists()


def test_missing_or_altered_download_is_rejected(run, server_root, tmp_path):
    assert "404 Client Error" in run("fetch", "aset400", tmp_path / "out", code=1).stderr
    write_raw_files(server_root, SYNTHETIC_RAW_FILES)
    assert "does not match its checksum" in run("fetch", "aset400", tmp_path / "out", code=1).stderr
    assert not (tmp_path / "out").exists()


def test_corrupt_cached_file_is_downloaded_again(run, synthetic_server_root, tmp_path):
    run("fetch", "aset400", tmp_path / "out")
    cached_path = tmp_path / "cache" / "aset400" / "tags.dat"
    cached_path.write_bytes(b"damaged")
    run("fetch", "aset400", tmp_path / "out", "--json")
    assert cached_path.read_bytes() == SYNTHETIC_RAW_FILES["tags.dat"]


def test_existing_files_are_not_overwritten(run, synthetic_server_root, make_folder):
    data_directory = make_folder(tags="id,tag\nmine,rock\n")
    assert "tags.csv exists" in run("fetch", "aset400", data_directory, code=1).stderr
    assert [file.read_text() for file in data_directory.iterdir()] == ["id,tag\nmine,rock\n"]


def test_transient_server_error_is_retried(run, synthetic_server_root, tmp_path, monkeypatch):
    monkeypatch.setattr(FaultInjectingHandler, "faults", ["unavailable"] * 3)
    assert "503" in run("fetch", "aset400", tmp_path / "out", code=1).stderr
    monkeypatch.setattr(FaultInjectingHandler, "faults", ["unavailable", "disconnect"])
    assert "triplets.csv" in run("fetch", "aset400", tmp_path / "out").stdout


@pytest.mark.parametrize("mirror", ["", "mirror/path", "htp://mirror", "http://", "http://[", "http://mirror:port"])
def test_malformed_mirror_url_is_rejected(run, tmp_path, monkeypatch, mirror):
    monkeypatch.setattr(download, "_download_file", lambda *_: pytest.fail("nothing may be requested"))
    assert f"{mirror!r} is not an HTTP(S) URL" in run("fetch", "aset400", tmp_path, "--mirror", mirror, code=1).stderr
