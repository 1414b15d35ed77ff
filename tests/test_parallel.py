"""Worker processes do not outlive the process that started them."""

import subprocess
import sys

import psutil
import pytest

PARENT_SCRIPT = """
import time
from poe_cvx.parallel import Workers
for _ in Workers(2).map(time.sleep, [0, 120, 120]):
    print("started", flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("stop_method", ["terminate", "kill"])
def test_workers_exit_with_their_parent(stop_method):
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline().strip() == b"started"
        children = psutil.Process(parent.pid).children()
        assert len(children) >= 2
        getattr(parent, stop_method)()
        try:
            parent.communicate(timeout=20)  # returns once every child has closed the inherited stdout
        except subprocess.TimeoutExpired:
            for child in children:
                child.kill()
            raise
