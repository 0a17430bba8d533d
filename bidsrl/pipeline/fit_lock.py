"""Let one job fit while the others wait. The lock only saves work: publishing a fit is safe without it."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)

LONGEST_WAIT = 3600  # seconds; a suspended job, or one on a lost node, may never let go


@contextmanager
def turn_to_fit(lock_file: Path, fit: Path) -> Iterator[None]:
    """Enter with the lock, or once `fit` exists, or when there is no point in waiting."""
    # The system drops a killed job's flock. The marker file that filelock would fall back on outlives the job.
    lock, deadline = FileLock(lock_file, fallback_to_soft=False), time.monotonic() + LONGEST_WAIT
    try:
        if _held_by_another(lock, seconds=0):
            log.info("Waiting for another job, which is fitting the model.")
            while not fit.exists() and time.monotonic() < deadline and _held_by_another(lock, seconds=1):
                pass
        yield
    finally:
        lock.release()


def _held_by_another(lock: FileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return True
    except OSError as error:
        log.info(f"The fit cannot be locked ({error.strerror}), so jobs that start together may each compute it.")
    return False
