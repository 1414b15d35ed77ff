"""Concurrent `tagger index --add` commands on one file."""

import subprocess
import sys

import pytest
from audio.clips import write_clip

from poe_cvx.files.atomic_write import lock_file
from poe_cvx.tagger import Tagger


@pytest.mark.slow
def test_concurrent_additions_keep_every_song(tagger_file, tmp_path):
    path = tmp_path / "library.tagger"
    original = Tagger.load(tagger_file)
    original.save(path)
    processes = []
    with lock_file(path):  # held until both commands have started
        for seed in range(2):
            write_clip(tmp_path / f"album{seed}" / f"song{seed}.wav", seed)
            arguments = ["tagger", "index", path, tmp_path / f"album{seed}", "--add", "--out", path, "--jobs", "1"]
            command = [sys.executable, "-c", "from poe_cvx.commands import main; main()", *arguments]
            processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        first_lines = [process.stderr.readline() for process in processes]
    for process in processes:
        error_text = process.communicate(timeout=120)[1]
        assert process.returncode == 0, error_text
    assert all("Waiting" in line for line in first_lines)
    assert len(Tagger.load(path).index) == len(original.index) + 2
