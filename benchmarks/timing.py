"""Helpers of the benchmark scripts: timing a process or a call, and printing a Markdown table."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

POE_CVX_EXECUTABLE = Path(sys.executable).with_name("poe-cvx")


class ProcessResult(NamedTuple):
    seconds: float
    peak_mebibytes: float  # resident memory of the main process
    output: str

    @property
    def parsed_output(self):
        return json.loads(self.output)


def time_process(*argv, env=None):
    """Run and time a subprocess. The peak memory requires Linux."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, argv)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env) as child:
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"exit code {os.waitstatus_to_exitcode(status)} from {' '.join(map(str, argv))}")
    return ProcessResult(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def time_call(function, *arguments, **options):
    """Return the wall-clock seconds and the result of one call."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def print_table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
