"""Jobs on Dask's workers. Only `--scheduler` and `--cluster` import this."""

import gc
import logging
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker

from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, refusal
from bidsrl.pipeline.remote_job import Order, installation
from bidsrl.pipeline.workers import Outcome, Process, Workers

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 0.2
LONGEST_WAIT = 600  # seconds, for a running scheduler to have a worker

Watch = Callable[[int, int], None]  # told the workers connected and the jobs left; raises if waiting is in vain


def connect(address: str) -> Client:
    gc.collect()  # a client that failed earlier can hang the next one's thread, if it is finalised as that starts
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        remedy = "Check that it is running, and give the address that it printed, such as tcp://host:8786."
        cause = f"No Dask scheduler answers at {address}: {str(error).rstrip('.')}."
        raise refusal(cause, remedy, code=Exit.IO) from None


@contextmanager
def dask_workers(
    process: Process, jobs: int, options: Options, megabytes: int, threaded: bool
) -> Iterator[tuple[Workers, int]]:
    """The workers, and how many jobs they may run at once."""
    with ExitStack() as stack:
        token = options.output_dir / f".{uuid.uuid4().hex}.shared"
        token.touch()
        stack.callback(token.unlink, missing_ok=True)
        watch: Watch
        if options.scheduler:
            limit = min(filter(None, [options.nprocs, (options.mem_mb or 0) // megabytes]), default=None)
            at_once = min(jobs, limit or jobs)
            client, watch, threads = connect(options.scheduler), _Patience(), limit and limit // at_once
        else:
            from bidsrl.pipeline.slurm import slurm_cluster

            cluster, watch = stack.enter_context(slurm_cluster(jobs, options, megabytes, threaded))
            client, at_once, threads = Client(cluster, set_as_default=False), jobs, None
        stack.callback(client.close)
        inputs = list(filter(None, [options.bids_dir, options.derivatives, options.model_file]))
        order = Order(process, megabytes, threaded, threads, inputs, token, options.work_dir)
        yield partial(_run, client, watch, order), at_once


def _run(
    client: Client, watch: Watch, order: Order, jobs: Sequence[Any], at_once: int
) -> Iterator[tuple[Any, Outcome | None]]:
    waiting, task = deque(jobs), _task(pickle.dumps(order), installation())
    running: dict[Future, Any] = {}
    while waiting or running:
        threads = _threads_by_worker(client)
        watch(len(threads), len(waiting) + len(running))
        # Enough to keep every worker busy, without the scheduler holding a whole study.
        while waiting and len(running) < min(at_once, 2 * sum(threads.values()) + 1):
            job = waiting.popleft()
            running[client.submit(task, pickle.dumps(job), pure=False)] = job
        if not (ended := [future for future in running if future.done()]):
            time.sleep(SECONDS_BETWEEN_LOOKS)
        for future in ended:
            try:
                outcome = future.result(timeout=5)
            except TimeoutError:  # still on its way, or lost with its worker and being made again
                continue
            except (KilledWorker, CancelledError):
                outcome = None
            if isinstance(outcome, str):
                cause = f"A worker has {outcome}, and this command {installation()}."
                raise refusal(cause, "Start the workers from the same environment or image.", code=Exit.USAGE)
            yield running.pop(future), outcome


def _task(order: bytes, expected: str) -> Callable[[bytes], Outcome | str]:
    """A nested function is sent whole, so the scheduler needs no bidsrl, and a worker can say which it has."""

    def bidsrl_job(job: bytes) -> "Outcome | str":
        try:
            from bidsrl.pipeline.remote_job import installation
        except ImportError as error:
            return f"no usable bidsrl ({error})"
        return pickle.loads(order)(job) if installation() == expected else installation()

    return bidsrl_job


def _threads_by_worker(client: Client) -> dict[str, int]:
    """Of those that take work: Dask pauses a worker that is short of memory."""
    try:
        if client.status == "running":
            return client.sync(client.scheduler.ncores_running)
    except (OSError, RuntimeError, CancelledError):
        pass
    remedy = "Start it, and run the command again: what is finished is kept."
    raise refusal("The connection to the Dask scheduler was lost.", remedy, code=Exit.IO)


class _Patience:
    """The `Watch` for a scheduler whose workers are not ours to start."""

    def __init__(self) -> None:
        self.idle_since: float | None = None

    def __call__(self, workers: int, left: int) -> None:
        if workers:
            self.idle_since = None
        elif self.idle_since is None:
            log.info("Waiting for the Dask scheduler to have a worker.")
            self.idle_since = time.monotonic()
        elif time.monotonic() - self.idle_since > LONGEST_WAIT:
            cause = f"For {LONGEST_WAIT} seconds the Dask scheduler has had no worker that takes work."
            remedy = "Start some with `dask worker ADDRESS`, and run the command again: what is finished is kept."
            raise refusal(cause, remedy, code=Exit.IO)
