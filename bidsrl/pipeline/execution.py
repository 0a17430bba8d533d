"""Where jobs run, and how many at once."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar

from bidsrl.core.machine import cores, memory, memory_in_use
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, refusal
from bidsrl.pipeline.local_workers import run_locally
from bidsrl.pipeline.workers import Outcome, Workers, run_one

log = logging.getLogger(__name__)

Job = TypeVar("Job")
Result = TypeVar("Result")

JOBS_PER_WORKER = 3  # with fewer, starting a process costs more than it saves


def run_jobs(
    process: Callable[[Job, int], Result],
    jobs: Sequence[Job],
    options: Options,
    *,
    megabytes: int,
    threaded: bool = False,
    name: Callable[[Job], str] = lambda job: getattr(job, "participant", "a job"),
) -> Iterator[Callable[[], Result]]:
    """For each job as it ends, a call that gives its result or raises its error.

    `process` takes a job and its threads. It is a module's function, and may be called again if a worker dies.
    `megabytes` is the peak of a process that runs one job on one thread, libraries included.
    `threaded` jobs share their memory between threads and keep them busy, so a local run needs no workers.
    """
    if not jobs:
        return
    if options.mem_mb and options.mem_mb < megabytes:
        cause = f"One job needs about {megabytes} MB, and --mem-mb allows {options.mem_mb}."
        raise refusal(cause, f"Give --mem-mb {megabytes} or more.", code=Exit.USAGE)
    if options.remote:
        from bidsrl.pipeline.dask_workers import dask_workers

        with dask_workers(process, len(jobs), options, megabytes, threaded) as (workers, at_once):
            yield from _surviving_deaths(workers, jobs, at_once, name)
        return
    count, threads = (1, cores(options.nprocs)) if threaded else share_machine(len(jobs), options, megabytes)
    if count == 1:
        yield from (partial(run_one, process, job, threads) for job in jobs)
    else:
        yield from _surviving_deaths(partial(run_locally, process, threads), jobs, count, name)


def share_machine(jobs: int, options: Options, megabytes: int) -> tuple[int, int]:
    """How many processes, and the threads of each. A further thread may hold as much as a further job."""
    usable = cores(options.nprocs)
    if limit := min(filter(None, [options.mem_mb, memory()]), default=None):
        usable = max(1, min(usable, (limit - memory_in_use()) // megabytes))
    count = max(1, min(usable, jobs // JOBS_PER_WORKER))
    return count, usable // count


def check_workers(options: Options) -> None:
    """Find out before the fit, and not after it, that a cluster is out of reach."""
    if not all(map(find_spec, ["distributed", "dask_jobqueue"] if options.cluster else ["distributed"])):
        remedy = 'Install bidsrl with its cluster extra: pip install ".[cluster]" in its folder.'
        raise refusal("--scheduler and --cluster need Dask, which is not installed.", remedy, code=Exit.USAGE)
    if options.scheduler:
        from bidsrl.pipeline.dask_workers import connect

        connect(options.scheduler).close()
    else:
        from bidsrl.pipeline.slurm import check_commands

        check_commands()


def _surviving_deaths(
    workers: Workers, jobs: Sequence[Job], at_once: int, name: Callable[[Job], str]
) -> Iterator[Callable[[], Any]]:
    """Jobs that were lost run again at the end, one at a time, so that none is short of memory for another's sake."""
    lost = []
    for job, outcome in workers(jobs, at_once):
        if outcome:
            yield outcome.result
        else:
            log.warning(f"A worker died while running {name(job)}, which will be run again.")
            lost.append(job)
    for job, outcome in workers(lost, 1):
        cause = f"A worker died while running {name(job)}, even when it ran alone."
        remedy = "Most likely memory ran out. Allow more, and run the command again: what is finished is kept."
        yield (outcome or Outcome(error=refusal(cause, remedy, code=Exit.IO))).result
