"""Worker processes on this machine.

Each has a pipe of its own, so that a death costs one job and names it. The standard library's pools share their
queues: one death breaks the whole pool, or hangs it if half a result had been sent.
"""

import multiprocessing
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from bidsrl.pipeline.workers import Outcome, Process, attempt

SPAWN = multiprocessing.get_context("spawn")  # JAX does not survive a fork


def run_locally(
    process: Process, threads: int, jobs: Sequence[Any], at_once: int
) -> Iterator[tuple[Any, Outcome | None]]:
    """A worker that dies is replaced only if it was the last, since memory may well have run out."""
    waiting, workers = deque(jobs), []
    busy: dict[Any, Any] = {}  # jobs, by their workers' pipes

    def start() -> Connection:
        pipe, far_end = SPAWN.Pipe()
        with far_end:
            worker = SPAWN.Process(target=_serve, args=(far_end, process, threads), daemon=True)
            worker.start()
        workers.append(worker)
        return pipe

    def assign(pipe: Connection) -> None:
        busy[pipe] = waiting.popleft()
        with suppress(ConnectionError):  # reading will find that the worker is dead
            pipe.send(busy[pipe])

    try:
        for pipe in [start() for _ in range(min(at_once, len(jobs)))]:
            assign(pipe)
        while busy:
            ready: Any = wait(busy)[0]
            job, outcome = busy.pop(ready), _receive(ready)
            if outcome and waiting:
                assign(ready)
            else:
                ready.close()
            if waiting and not busy:
                assign(start())
            yield job, outcome
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def _receive(pipe: Connection) -> Outcome | None:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        return None


def _serve(pipe: Connection, process: Process, threads: int) -> None:
    """Until the pipe closes, as it also does if the main process is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process to handle
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(attempt(process, pipe.recv(), threads))
