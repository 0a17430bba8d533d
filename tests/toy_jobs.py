"""Jobs for worker processes to import. A job is a folder, named for what it does."""

import os
import signal
import time
from itertools import pairwise
from pathlib import Path

from threadpoolctl import threadpool_info

from bidsrl.core.problems import Exit, refusal


def make(root, *names):
    jobs = [root / f"{name}-{number}" for number, name in enumerate(names)]
    for job in jobs:
        job.mkdir()
    return jobs


def attempts(job):
    return len(list(job.iterdir()))


def perform(job, threads):
    (job / str(attempts(job))).write_text(str(os.getpid()))
    kind = job.name.partition("-")[0]
    if kind == "dies" or (kind == "dies_once" and attempts(job) == 1):
        time.sleep(1)  # long enough to be seen as a worker that had started
        os.kill(os.getpid(), signal.SIGKILL)
    if kind == "dies_sending" and attempts(job) == 1:
        signal.alarm(1)  # fatal, and due while the pipe is full
        return bytes(10**7)
    if kind == "refused":
        raise refusal("It is damaged.", "Mend it.", Path("image.nii"), 3, Exit.MISSING_INPUT)
    if kind == "buggy":
        raise ZeroDivisionError("a bug")
    start = time.monotonic()
    time.sleep({"slow": 0.5, "endless": 600}.get(kind, 0))
    blas = {pool["num_threads"] for pool in threadpool_info()}
    return {"job": job, "pid": os.getpid(), "threads": threads, "blas": blas, "span": (start, time.monotonic())}


def overlap(results):
    spans = sorted(result["span"] for result in results)
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found
