"""The participant level."""

import logging
from pathlib import Path

from threadpoolctl import threadpool_limits

from bidsrl.core.machine import Progress, silent
from bidsrl.core.options import Options
from bidsrl.core.problems import Problems
from bidsrl.core.records import Note
from bidsrl.outputs.dataset import create_folder
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.behaviour import fit_notes, main_request, provenance, write_estimates
from bidsrl.pipeline.execution import run_jobs
from bidsrl.pipeline.job import Job, make_jobs
from bidsrl.pipeline.log import log_notes, log_plan
from bidsrl.pipeline.maps import write_maps
from bidsrl.pipeline.plan import EVERYTHING, make_plan
from bidsrl.pipeline.regressors import build_regressors, write_regressors
from bidsrl.pipeline.summary import write_summary

log = logging.getLogger(__name__)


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
    if jobs:
        progress("Participants", 0, len(jobs))
    for done, result in enumerate(run_jobs(process, jobs, options), 1):
        with problems.collect():
            notes += result()
        progress("Participants", done, len(jobs))
    log_notes(notes)
    problems.raise_any()
    return [Output.PARTICIPANT_REPORT.path(options.output_dir, participant=name) for name in plan.participants]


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
