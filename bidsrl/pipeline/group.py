"""The group level."""

import logging
from pathlib import Path

import pandas as pd

from bidsrl.core.machine import Progress, silent
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal
from bidsrl.outputs.names import Output
from bidsrl.outputs.saved_fit import sweep_drafts
from bidsrl.outputs.step import Step, digest, steps_named
from bidsrl.outputs.writing import sweep
from bidsrl.pipeline.behaviour import RERUN, main_request, provenance
from bidsrl.pipeline.job import Job, make_jobs
from bidsrl.pipeline.log import log_notes, log_plan
from bidsrl.pipeline.measures import Known, read_known
from bidsrl.pipeline.plan import Plan, make_plan

log = logging.getLogger(__name__)


def run_group(options: Options, progress: Progress = silent) -> list[Path]:
    """Check the model, test the participants' maps and regress their measures. Returns the report."""
    plan = make_plan(options)
    log_plan(plan)
    problems, known, step = Problems(problem for own in plan.failures.values() for problem in own), None, None
    with problems.collect():
        _check_grids(plan)
    with problems.collect(plan.study_file):
        known = read_known(plan)
    if known and not options.dry_run:
        with problems.collect():
            fit = main_request(plan).load()
            about = provenance(plan, fit)
            jobs = _finished(plan, list(make_jobs(plan, fit, about)))
            step = _step(plan, known, jobs, about)
    if step and not problems and _up_to_date(step):
        log.info("The group's results are already up to date.")
        log_notes(step.notes)
        return [step.path(Output.GROUP_REPORT)]

    # It loads the libraries for statistics and figures, which a run with nothing to do does without.
    from bidsrl.pipeline.group_analysis import analyse, check_columns_used

    early = Problems()
    with early.collect(plan.study_file):
        if known:
            check_columns_used(plan, known)
    Problems(early + problems).raise_any()
    if not known or not step:
        return []
    sweep(options.output_dir, ".", "group/**", "logs")
    sweep_drafts(options.output_dir)
    step.begin(about)
    notes = analyse(plan, known, fit, jobs, step, progress)
    log_notes(notes)
    step.finish(notes, {"parts": _parts(step)})
    return [step.path(Output.GROUP_REPORT)]


def _step(plan: Plan, known: Known, jobs: list[Job], about: dict[str, object]) -> Step:
    """Keyed on everything, since its report shows everything. Its parts have narrower keys of their own."""
    folder = plan.study_file.parent if plan.study_file else Path()
    tables = [folder / entry.table for entry in plan.study.regressions.values()]
    texts = [
        file.read_bytes() for file in [*(run.file for run in plan.behaviour.runs.values()), *tables] if file.is_file()
    ]
    results = {job.participant: [step.key for step in job.steps.results] for job in jobs}
    rivals, measures = [model.source for model in plan.rivals], known.table.reset_index()
    inputs = plan.study, plan.imaging.atlases, plan.imaging.regions, plan.notes, known.notes, measures, rivals, texts
    space = next((job.scans[0].space_entities for job in jobs if job.scans), None)
    return Step(plan.options.output_dir, "group", digest(about, results, inputs), task=plan.task, space=space)


def _parts(step: Step) -> pd.DataFrame:
    """The other steps that write to the group's folder, and whether their outputs are as they left them."""
    parts = [part for prefix in ("fit", "group_") for part in steps_named(step.root, prefix)]
    return pd.DataFrame({"part": [f"{part.file.stem} {part.record['key']} {part.intact}" for part in parts]})


def _up_to_date(step: Step) -> bool:
    return step.done and step.kept("parts").equals(_parts(step))


def _check_grids(plan: Plan) -> None:
    scans = [own[0] for own in plan.imaging.scans.values()]
    if scans and scans[0].native:
        remedy = "Run both levels in a standard space, with --space."
        raise refusal("Images in each participant's own space cannot be compared.", remedy, scans[0].bold)
    remedy = "Have fMRIPrep resample everyone to one resolution, as --output-spaces MNI152NLin2009cAsym:res-2 does."
    Problems(
        Problem(f"It has {scan.grid}, but {scans[0].bold.name} has {scans[0].grid}.", remedy, scan.bold)
        for scan in scans
        if not scan.grid.matches(scans[0].grid)
    ).raise_any()


def _finished(plan: Plan, jobs: list[Job]) -> list[Job]:
    if behind := [job.participant for job in jobs if not all(step.done for step in job.steps.results)]:
        cause = f"The results of {listing(behind)} are missing, or were made from other inputs or settings."
        raise refusal(cause, RERUN, plan.options.output_dir, code=Exit.MISSING_INPUT)
    return jobs
