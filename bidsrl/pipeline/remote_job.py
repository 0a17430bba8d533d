"""What happens on a Dask worker, which someone else may have started: checks first, then the job."""

import hashlib
import pickle
import socket
import threading
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from distributed import get_worker

import bidsrl
from bidsrl.core.machine import MEGABYTE, cores
from bidsrl.core.problems import Exit, refusal
from bidsrl.pipeline.workers import Outcome, Process, attempt

USABLE_MEMORY = 0.8  # of its limit, above which Dask pauses a worker

# matplotlib's style and BLAS's thread count belong to the whole process.
_one_at_a_time = threading.Lock()


@cache
def installation() -> str:
    """The code is hashed, since two checkouts can differ and bear one version."""
    package = Path(bidsrl.__file__).parent
    files = sorted(file for ending in ("py", "html") for file in package.rglob(f"*.{ending}"))
    code = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "pandas", "scipy"))
    return f"bidsrl {bidsrl.__version__} (code {code}; {libraries})"


@dataclass(frozen=True)
class Order:
    """What the jobs of a run share."""

    process: Process
    megabytes: int
    threaded: bool
    most_threads: int | None
    inputs: list[Path]
    token: Path  # a new file in the output folder: a worker with a folder of that name on its own disk lacks it
    work_dir: Path | None

    def __call__(self, pickled_job: bytes) -> Outcome:
        """Raises if this worker is unfit. The job's own errors are in the outcome."""
        self._check_folders()
        threads = self._threads()
        with _one_at_a_time:
            return attempt(self.process, pickle.loads(pickled_job), threads)

    def _check_folders(self) -> None:
        unseen = [path for path in self.inputs if not path.exists()]
        if unseen := unseen or ([] if self.token.exists() else [self.token.parent]):
            remedy = "Put it on a file system that every worker has, at the same path."
            raise refusal(f"A worker on {socket.gethostname()} cannot see it.", remedy, unseen[0], code=Exit.IO)
        if self.work_dir:  # which may be each node's own
            self.work_dir.mkdir(parents=True, exist_ok=True)

    def _threads(self) -> int:
        worker = get_worker()
        threads = min(worker.state.nthreads, cores(self.most_threads))
        if not (limit := worker.memory_manager.memory_limit):
            return threads
        if not (room := int(USABLE_MEMORY * limit / MEGABYTE / self.megabytes)):
            cause = f"One job needs about {self.megabytes} MB, and a worker's limit is {limit // MEGABYTE}."
            remedy = f"Start the workers with --memory-limit {self.megabytes / USABLE_MEMORY + 1:.0f}MiB or more."
            raise refusal(cause, remedy, code=Exit.USAGE)
        return threads if self.threaded else min(threads, room)
