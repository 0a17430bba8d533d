"""Run a contender in a process of its own."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str


def measure(*arguments: object, **environment: str) -> Measured:
    """`arguments` are Python's."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return Measured(time.perf_counter() - start, usage.ru_maxrss / 1024, output)
