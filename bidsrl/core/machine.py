"""The machine's cores, memory and cache folder, and how long work reports its progress."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

MEGABYTE = 2**20  # as Slurm counts it


class Progress(Protocol):
    def __call__(self, task: str, done: int, total: int) -> None: ...


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def cores(most: int | None = None) -> int:
    """The cores that this process may use: on a cluster, fewer than the node has."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, most or allowed)


def memory(root: Path = Path("/")) -> int | None:
    """The megabytes that Linux lets this process use: the machine's, or less in a container or a cluster's job."""
    limits = [_megabytes(root / "proc/meminfo", "MemTotal")]
    mounted = root / "sys/fs/cgroup"
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", _text(root / "proc/self/cgroup"), re.MULTILINE):
        name = "memory.limit_in_bytes" if controller else "memory.max"  # cgroups version 1, and 2
        for folder in (Path(group), *Path(group).parents):
            if (limit := _text(mounted / controller / folder / name).strip()).isdigit():
                limits.append(int(limit) // MEGABYTE)
    return min(filter(None, limits), default=None)


def memory_in_use(peak: bool = False) -> int:
    """This process's resident megabytes; 0 except on Linux."""
    return _megabytes(Path("/proc/self/status"), "VmHWM" if peak else "VmRSS")


def _megabytes(file: Path, field: str) -> int:
    found = re.search(rf"^{field}:\s+(\d+) kB", _text(file), re.MULTILINE)
    return int(found[1]) // 1024 if found else 0


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""


@contextmanager
def thread_pool(threads: int | None) -> Iterator[ThreadPoolExecutor]:
    """Threads that each call a single-threaded BLAS, so that no sum's order depends on their number."""
    with threadpool_limits(1):
        pool = ThreadPoolExecutor(cores(threads))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def cache_folder(name: str) -> Path | None:
    """A folder for compiled code in the user's cache, or None where that is read-only."""
    # A user whom the system does not know has no home: `~` is then refused, or left as a relative path.
    with suppress(OSError, RuntimeError):
        if (folder := user_cache_path("bidsrl") / name).is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            return folder if os.access(folder, os.W_OK) else None
    return None
