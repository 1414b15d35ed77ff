"""Simulated environments: a read-only install, memory limits, killed workers and a legacy console."""

import os
import stat
import subprocess
import sys

import pytest
from click.testing import CliRunner

from poe_cvx.commands import main
from poe_cvx.common import memory
from poe_cvx.common.errors import InputError
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.parallel import Workers, map_in_batches

GIB = 2**30
READ_ONLY_PREAMBLE = """
import numba
from numba.core import caching
numba.vectorize = numba.guvectorize = lambda *_, **__: lambda function: function  # librosa's take 20 s to compile
def raise_permission_error(_):
    raise PermissionError("read-only installation")
caching.InTreeCacheLocator.ensure_cache_path = raise_permission_error
"""
WARNING_BY_NUMBA_SCRIPT = {
    "import colorsys; from poe_cvx.common import jit; jit.compile_with_numba(colorsys.rgb_to_yiq)(1, 0, 0)": "",
    "from poe_cvx.audio.cache import AudioCache; AudioCache().check_configuration()": "set POE_CVX_CACHE",
}


@pytest.mark.parametrize(("code", "warning"), WARNING_BY_NUMBA_SCRIPT.items(), ids=["order", "audio"])
@pytest.mark.slow
def test_read_only_install_without_home_leaves_no_files(tmp_path, code, warning):
    (home := tmp_path / "home").touch()  # not even root can create a directory under a file
    (temporary_directory := tmp_path / "tmp").mkdir()
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env |= {"HOME": str(home), "TMPDIR": str(temporary_directory)}
    result = subprocess.run([sys.executable, "-c", READ_ONLY_PREAMBLE + code], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert warning in result.stderr
    assert not list(temporary_directory.iterdir())


@pytest.mark.parametrize(
    ("cgroup_line", "group", "files", "statistic"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current"), "inactive_file"),
        ("4:memory:/docker/abc", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_inactive_file"),
    ],
)
def test_available_memory_respects_cgroup_limit(tmp_path, monkeypatch, cgroup_line, group, files, statistic):
    (tmp_path / "cgroup").write_text(f"3:cpu,cpuacct:/\n{cgroup_line}\n")
    (tmp_path / group).mkdir()
    for name, text in {files[0]: "9000", files[1]: "7000", "memory.stat": f"rss 1\n{statistic} 500"}.items():
        (tmp_path / group / name).write_text(text + "\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    assert memory.get_available_memory() == 2500


@pytest.mark.slow
def test_workers_divide_available_memory(monkeypatch):
    def request_memory(required_bytes):
        from poe_cvx.common.memory import check_memory

        check_memory(required_bytes, "a fold", "use fewer items")

    monkeypatch.setattr(memory, "get_available_memory", lambda: GIB)
    assert len(list(Workers(2).map(request_memory, [0.4 * GIB] * 2))) == 2
    with pytest.raises(InputError, match=r"0\.5 GiB are free for each worker; use fewer jobs"):
        list(Workers(2).map(request_memory, [0.6 * GIB] * 2))


@pytest.mark.slow
def test_killed_worker_raises_one_line_error():
    with pytest.raises(InputError, match=r"^a worker was killed.*$"):
        list(Workers(2).map(os._exit, [9, 9]))


def test_map_in_batches_reports_progress_in_order():
    progress_calls = []
    assert map_in_batches(abs, range(-5, 0), "Work", None, lambda *arguments: progress_calls.append(arguments), 3) == [
        5,
        4,
        3,
        2,
        1,
    ]
    assert progress_calls == [("Work", 3, 5), ("Work", 5, 5)]


def test_cp1252_console_escapes_unencodable_characters(make_folder):
    data_directory = make_folder(triplets="anchor,closer,farther\nDvořák,Smetana,Slayer\n")
    result = CliRunner(charset="cp1252").invoke(main, ["audit", "--data", str(data_directory)], catch_exceptions=False)
    assert "Dvo\\u0159ák and Smetana" in result.stdout


def test_atomic_write_preserves_permissions(tmp_path):
    (reference_path := tmp_path / "plain").touch()
    with write_atomically(target := tmp_path / ("long" * 60 + ".csv")) as temporary_path:
        assert (temporary_path.parent, temporary_path.suffix) == (tmp_path, ".csv")
    assert target.stat().st_mode == reference_path.stat().st_mode
    target.chmod(0o600)
    with write_atomically(target) as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
    assert set(tmp_path.iterdir()) == {reference_path, target}
