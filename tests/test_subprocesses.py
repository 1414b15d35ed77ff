import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import pytest

from poe_cvx.common.subprocesses import GeneratorProcess, ProcessExitError


def test_generator_keeps_its_state_between_requests():
    with GeneratorProcess("counter", itertools.count, 5) as child:
        assert [child.get_next() for _ in range(3)] == [5, 6, 7]


def test_timed_out_child_is_killed_on_close():
    with GeneratorProcess("sleeper", map, time.sleep, [600]) as child, pytest.raises(TimeoutError):
        child.get_next(timeout=0.05)
    assert not child.process.is_running()


def test_child_exit_raises_with_its_exit_code():
    with GeneratorProcess("exiter", map, os._exit, [3]) as child, pytest.raises(ProcessExitError, match="exit code 3"):
        child.get_next()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_child_ignores_sigint_from_startup_onward():
    with GeneratorProcess("counter", itertools.count) as child:
        for expected in range(2):
            child.process.send_signal(signal.SIGINT)
            assert child.get_next() == expected
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_child_stdout_goes_to_stderr(capfd):
    with GeneratorProcess("printer", map, os.write, [1], [b"diagnostic"]) as child:
        child.get_next()
    captured = capfd.readouterr()
    assert (captured.out, captured.err) == ("", "diagnostic")


def test_daemon_process_can_start_a_child(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with GeneratorProcess("counter", itertools.count) as child:
        assert child.get_next() == 0
    assert multiprocessing.current_process().daemon


def run_script(code, working_directory):
    """Run `code` in a new interpreter. This returns only once every process that inherited its stderr has exited."""
    imports = "import itertools, os, time; from poe_cvx.common.subprocesses import GeneratorProcess"
    command = [sys.executable, "-P", "-c", f"{imports}\n{code}"]
    return subprocess.run(command, cwd=working_directory, capture_output=True, text=True, timeout=60, check=False)


def test_busy_child_exits_when_its_parent_dies(tmp_path):
    code = "child = GeneratorProcess('sleeper', map, time.sleep, [0, 120]); child.get_next(); child.request_next()"
    result = run_script(f"{code}; os._exit(7)", tmp_path)
    assert (result.returncode, result.stderr) == (7, "")


def test_child_does_not_import_from_the_working_directory(tmp_path):
    for module in ("joblib", "multiprocessing"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported from the working directory')")
    result = run_script("print(GeneratorProcess('counter', itertools.count).get_next())", tmp_path)
    assert (result.stdout, result.stderr) == ("0\n", "")
