"""What libraries read from the environment as they load, here and in the workers that this process starts."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from bidsrl.core.machine import cache_folder, cores

THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@contextmanager
def prepared(nprocs: int | None, *scratch: Path | None) -> Iterator[None]:
    """Keep the libraries' threads within `nprocs`, and give matplotlib a folder: at worst, within one of `scratch`."""
    with ExitStack() as stack:
        wanted = dict.fromkeys(THREAD_COUNTS, "1")  # bidsrl has pools of its own, whose sums are in a fixed order
        if nprocs:
            wanted["PJRT_NPROC"] = str(cores(nprocs))  # the pool on which XLA computes, whichever thread calls it
        if folder := os.environ.get("MPLCONFIGDIR") or cache_folder("matplotlib") or _temporary(stack, scratch):
            wanted["MPLCONFIGDIR"] = str(folder)
        stack.enter_context(threadpool_limits(1))  # for a BLAS that is already loaded
        stack.callback(_restore, {name: os.environ.get(name) for name in wanted})
        os.environ.update(wanted)
        yield


def _temporary(stack: ExitStack, scratch: tuple[Path | None, ...]) -> str | None:
    for parent in (None, *filter(None, scratch)):
        with suppress(OSError):
            return stack.enter_context(tempfile.TemporaryDirectory(prefix=".matplotlib-", dir=parent))
    return None


def _restore(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value
