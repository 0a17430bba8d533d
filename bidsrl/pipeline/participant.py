"""The participant level."""

import logging
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from bidsrl.core.machine import Progress, cores, silent
from bidsrl.core.options import Options
from bidsrl.core.problems import Problems
from bidsrl.core.records import Note
from bidsrl.outputs.dataset import create_folder
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.behaviour import fit_notes, main_request, provenance, write_estimates
from bidsrl.pipeline.job import Job, make_jobs
from bidsrl.pipeline.log import log_notes, log_plan
from bidsrl.pipeline.maps import write_maps
from bidsrl.pipeline.plan import EVERYTHING, make_plan
from bidsrl.pipeline.regressors import build_regressors, write_regressors
from bidsrl.pipeline.summary import write_summary

log = logging.getLogger(__name__)

JOBS_PER_WORKER = 3  # with fewer, starting a process costs more than it saves


def run_participants(options: Options, progress: Progress = silent) -> list[Path]:
    """Fit the model, and write each participant's outputs. Returns their reports."""
    plan = make_plan(options)
    log_plan(plan)
    if options.dry_run:
        return []
    create_folder(options.output_dir, plan.task)
    if options.work_dir:
        options.work_dir.mkdir(parents=True, exist_ok=True)
    fit = main_request(plan).fit_once(progress)
    about = provenance(plan, fit)
    write_estimates(plan, fit, about)
    log_notes(note for note in fit_notes(plan, fit) if note.participant in (None, *plan.participants))
    for note in plan.notes:
        if note.excluded_from == EVERYTHING:
            for name in ("maps", "summary"):
                Step(options.output_dir, f"{note.participant}_{name}", key="").discard()
    jobs = [job for job in make_jobs(plan, fit, about) if not all(step.done for step in _steps(job))]
    if finished := len(plan.participants) - len(jobs):
        log.info("%d of %d participants are already up to date.", finished, len(plan.participants))
    # A damaged image stops only its own participant.
    problems, notes = Problems(), []
    for done, result in enumerate(_results(jobs, options.nprocs or cores(), progress), 1):
        with problems.collect():
            notes += result()
        progress("Participants", done, len(jobs))
    log_notes(notes)
    problems.raise_any()
    return [Output.PARTICIPANT_REPORT.path(options.output_dir, participant=name) for name in plan.participants]


def _results(jobs: list[Job], nprocs: int, progress: Progress) -> Iterator[Callable[[], list[Note]]]:
    if jobs:
        progress("Participants", 0, len(jobs))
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


def _steps(job: Job) -> tuple[Step, Step]:
    return job.step("maps"), job.step("summary", job.regions, job.notes)


def process(job: Job, threads: int) -> list[Note]:
    maps, summary = _steps(job)
    with threadpool_limits(1):
        regressors = build_regressors(job)
        summary.begin(job.provenance)
        if not maps.done:
            maps.begin(job.provenance)
            notes = write_regressors(job, regressors, maps)
            maps.finish(notes + write_maps(job, regressors.designs, maps, threads) if job.scans else notes)
        summary.finish(write_summary(job, regressors, maps, summary))
    return maps.notes + summary.notes
