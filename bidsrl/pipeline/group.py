"""The group level."""

from pathlib import Path

import pandas as pd

from bidsrl.core.machine import Progress, silent
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problem, Problems, check_columns, listing, refusal
from bidsrl.core.records import Note
from bidsrl.inputs.phenotype import join
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.behaviour import RERUN, fit_notes, main_request, provenance, write_estimates
from bidsrl.pipeline.group_designs import plan_tests
from bidsrl.pipeline.group_regions import measure_names, region_columns, summarise_regions
from bidsrl.pipeline.job import Job, make_jobs
from bidsrl.pipeline.log import log_notes, log_plan
from bidsrl.pipeline.measures import MODEL_FIT, column_names, fitted_columns, fitted_names, group_columns, read_known
from bidsrl.pipeline.model_checks import check_models
from bidsrl.pipeline.plan import Plan, make_plan
from bidsrl.pipeline.regressions import check_regressions, run_regressions, write_regressions
from bidsrl.pipeline.symptom_effects import behaviour_checks, effect_tables, fit_effects
from bidsrl.report.group import GroupPage


def run_group(options: Options, progress: Progress = silent) -> list[Path]:
    """Check the model, test the participants' maps and regress their measures. Returns the report."""
    plan = make_plan(options)
    log_plan(plan)
    problems = Problems()
    with problems.collect():
        _check_grids(plan)
    with problems.collect(plan.study_file):
        known = read_known(plan)
        from_regions = [name + ending for name in measure_names(plan).values() for ending in ("", "_mean")]
        coming = [*fitted_names(plan), *from_regions]
        check_columns(group_columns(plan), [*known.table, *coming])
        check_regressions(plan, known.table, coming)
        predictors, predictor_notes = effect_tables(plan, known.table)
    if not options.dry_run:
        with problems.collect():
            fit = main_request(plan).load()
            about = provenance(plan, fit)
            finished = _finished(plan, list(make_jobs(plan, fit, about)))
    problems.raise_any()
    if options.dry_run:
        return []

    # What is quick, and may still be refused, comes first.
    scanned = [(job, maps) for job, maps in finished if job.scans]
    regions, fitted = summarise_regions(plan, scanned), fitted_columns(plan, fit)
    measures, descriptions = join([*known.sources, fitted, regions.measures], plan.participants)
    with problems.collect():
        regressions, regression_notes = run_regressions(plan, fit, measures, region_columns(plan))
    with problems.collect():
        tests, test_notes = plan_tests(plan, scanned, measures) if scanned else ([], [])
    problems.raise_any()
    others = [person for person in plan.behaviour.participants if person not in plan.participants]
    notes = [Note("--participant-label does not name them.", person, "the group level") for person in others]
    notes += [*fit_notes(plan, fit), *known.notes, *predictor_notes, *regions.notes, *regression_notes, *test_notes]

    write_estimates(plan, fit, about)
    checks, check_notes = check_models(plan, fit, about, progress)
    notes += check_notes
    space = scanned[0][0].scans[0].space_entities if scanned else None
    step = Step(options.output_dir, "group", about["LearningModel"]["Fit"], task=plan.task, space=space)
    step.begin(about)
    step.table(Output.MEASURES, measures.reset_index(), descriptions)
    page = GroupPage(plan.task, plan.study.group)
    page.add_model(plan.behaviour.model, fit, checks)
    if predictors:
        effects, effect_notes = fit_effects(plan, fit, predictors, progress)
        quality = behaviour_checks(plan, known.table, measures[MODEL_FIT])
        step.table(Output.EFFECTS, effects)
        step.table(Output.BEHAVIOUR_CHECKS, quality)
        page.add_effects(effects, quality)
        notes += effect_notes
    if scanned:
        from bidsrl.pipeline.group_maps import write_group_maps

        notes += write_group_maps(plan, tests, scanned, step, page, progress)
    if plan.imaging.regions:
        step.table(Output.REGIONS, regions.quality)
        page.add_regions(regions.quality)
    recovery = fit.parameters.assign(column=column_names(fit.parameters)).drop_duplicates("column")
    recovery = recovery.astype({"condition": str}).merge(checks[Output.RECOVERY], on=["parameter", "condition"])
    write_regressions(plan, regressions, recovery.set_index("column"), step, page)
    log_notes(notes)
    notes = list(dict.fromkeys([*plan.notes, *(note for _, maps in finished for note in maps.notes), *notes]))
    excluded = [(note.participant, note.excluded_from, note.text) for note in notes if note.excluded_from]
    step.table(Output.EXCLUSIONS, pd.DataFrame(excluded, columns=["participant_id", "scope", "reason"]))
    step.page(Output.GROUP_REPORT, page.render(notes, len(plan.participants), len(scanned)))
    step.finish()
    return [step.path(Output.GROUP_REPORT)]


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


def _finished(plan: Plan, jobs: list[Job]) -> list[tuple[Job, Step]]:
    steps = [(job, job.step("maps")) for job in jobs]
    if behind := [job.participant for job, maps in steps if not maps.done]:
        cause = f"The results of {listing(behind)} are missing, or were made from other inputs or settings."
        raise refusal(cause, RERUN, plan.options.output_dir, code=Exit.MISSING_INPUT)
    return steps
