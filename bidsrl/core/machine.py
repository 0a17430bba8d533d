"""The machine's cores and cache folder, and how long work reports its progress."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits


class Progress(Protocol):
    def __call__(self, task: str, done: int, total: int) -> None: ...


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def cores() -> int:
    """The cores that this process may use: on a cluster, fewer than the node has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_pool(threads: int | None) -> Iterator[ThreadPoolExecutor]:
    """Threads that each call a single-threaded BLAS, so that no sum's order depends on their number."""
    with threadpool_limits(1):
        pool = ThreadPoolExecutor(threads or cores())
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def cache_folder(name: str) -> Path | None:
    """A folder for compiled code in the user's cache, or None where that is read-only."""
    folder = user_cache_path("bidsrl") / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None
