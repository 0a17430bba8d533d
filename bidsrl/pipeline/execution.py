"""Where participants' jobs run."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial

from bidsrl.core.machine import cores
from bidsrl.core.options import Options
from bidsrl.core.records import Note
from bidsrl.pipeline.job import Job

JOBS_PER_WORKER = 3  # with fewer, starting a process costs more than it saves


def run_jobs(
    process: Callable[[Job, int], list[Note]], jobs: list[Job], options: Options
) -> Iterator[Callable[[], list[Note]]]:
    """For each job, a call that gives its result or raises its error. `process` takes a job and its threads."""
    nprocs = options.nprocs or cores()
    workers = min(nprocs, len(jobs) // JOBS_PER_WORKER)
    if workers < 2:
        yield from (partial(process, job, nprocs) for job in jobs)
        return
    # JAX does not survive a fork.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        futures = [pool.submit(process, job, nprocs // workers) for job in jobs]
        yield from (future.result for future in as_completed(futures))
    finally:
        pool.shutdown(cancel_futures=True)
