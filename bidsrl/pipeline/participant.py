"""The participant level."""

import logging
from pathlib import Path

from bidsrl.core.machine import Progress, silent
from bidsrl.core.options import Options
from bidsrl.core.problems import Problems
from bidsrl.outputs.dataset import create_folder
from bidsrl.outputs.names import Output
from bidsrl.outputs.saved_fit import sweep_drafts
from bidsrl.outputs.step import discard_others
from bidsrl.outputs.writing import sweep
from bidsrl.pipeline.behaviour import estimates_step, fit_notes, main_request, provenance, write_estimates
from bidsrl.pipeline.execution import run_jobs
from bidsrl.pipeline.job import make_jobs
from bidsrl.pipeline.log import log_notes, log_plan
from bidsrl.pipeline.plan import EVERYTHING, make_plan
from bidsrl.pipeline.process import process, record_failure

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
    sweep(options.output_dir, ".", "group", "logs")
    sweep_drafts(options.output_dir)
    about = provenance(plan, fit)
    if (estimates := estimates_step(plan, about)).record["key"] not in (None, estimates.key):
        discard_others(options.output_dir, "group", [])  # or they would stand beside the estimates of another fit
    write_estimates(plan, fit, about)
    log_notes(note for note in fit_notes(plan, fit) if note.participant in (None, *plan.participants))
    gone = {note.participant for note in plan.notes if note.excluded_from == EVERYTHING}
    if not options.participant_label:
        gone |= {report.stem for report in options.output_dir.glob("sub-*.html")} - {*plan.participants, *plan.failures}
    for participant in gone:
        discard_others(options.output_dir, f"{participant}_", [])
    jobs = [job for job in make_jobs(plan, fit, about) if not all(step.done for step in job.steps)]
    if finished := len(plan.participants) - len(jobs):
        log.info("%d of %d participants are already up to date.", finished, len(plan.participants))
    # A damaged image stops only its own participant.
    problems, notes = Problems(), []
    for participant, own in plan.failures.items():
        record_failure(options.output_dir, participant, plan.task, own, kept=[])
        problems += own
    if jobs:
        progress("Participants", 0, len(jobs))
    megabytes = max((job.megabytes for job in jobs), default=0)
    for done, result in enumerate(run_jobs(process, jobs, options, megabytes=megabytes), 1):
        with problems.collect():
            notes += result()
        progress("Participants", done, len(jobs))
    log_notes(notes)
    problems.raise_any()
    return [Output.PARTICIPANT_REPORT.path(options.output_dir, participant=name) for name in plan.participants]
