"""The group level."""

from pathlib import Path

import pandas as pd

from bidsrl.core.machine import Progress, silent
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problem, Problems, blaming, check_columns, listing, refusal
from bidsrl.core.records import Note
from bidsrl.inputs.phenotype import join
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.analyses import tested_columns
from bidsrl.pipeline.behaviour import RERUN, fit_notes, main_request, provenance, write_estimates
from bidsrl.pipeline.coverage import screen_coverage
from bidsrl.pipeline.group_maps import plan_maps, run_tests, write_tables
from bidsrl.pipeline.group_regions import define_regions, measure_names, region_columns
from bidsrl.pipeline.job import Job, make_jobs
from bidsrl.pipeline.log import log_notes, log_plan
from bidsrl.pipeline.measures import MODEL_FIT, column_names, fitted_columns, fitted_names, read_known, used_columns
from bidsrl.pipeline.model_checks import check_models
from bidsrl.pipeline.plan import Plan, make_plan
from bidsrl.pipeline.region_measures import measure_regions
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
        check_columns(tested_columns(plan.study), [*known.table, *coming])
        check_regressions(plan, known.table, coming)
        predictors, predictor_notes = effect_tables(plan, known.table)
    if not options.dry_run:
        with problems.collect():
            fit = main_request(plan).load()
            about = provenance(plan, fit)
            jobs = _finished(plan, list(make_jobs(plan, fit, about)))
    problems.raise_any()
    if options.dry_run:
        return []

    # What is quick, and may still be refused, comes first.
    scanned = {job.participant: job for job in jobs if job.scans}
    space = next((job.scans[0].space_entities for job in scanned.values()), None)
    step = Step(options.output_dir, "group", about["LearningModel"]["Fit"], task=plan.task, space=space)
    step.begin(about)
    covered, coverage_notes = screen_coverage(plan, scanned, step)
    sources = [*known.sources, fitted_columns(plan, fit)]
    with blaming(plan.study_file):
        regions = define_regions(plan, covered, join(sources, plan.participants)[0], step)
        in_regions, region_notes = measure_regions(regions, about, used_columns(plan))
    measures, descriptions = join([*sources, in_regions], plan.participants)
    with problems.collect():
        regressions, regression_notes = run_regressions(plan, fit, measures, region_columns(plan))
    with problems.collect(plan.study_file):
        tests, test_notes = plan_maps(plan, regions, measures, step)
    problems.raise_any()
    others = [person for person in plan.behaviour.participants if person not in plan.participants]
    notes = [Note("--participant-label does not name them.", person, "the group level") for person in others]
    notes += [*fit_notes(plan, fit), *known.notes, *predictor_notes, *coverage_notes, *region_notes]
    notes += [*regression_notes, *test_notes]

    write_estimates(plan, fit, about)
    checks, check_notes = check_models(plan, fit, about, progress)
    notes += check_notes
    step.table(Output.MEASURES, measures.reset_index(), descriptions)
    page = GroupPage(plan.task)
    page.add_model(plan.behaviour.model, fit, checks)
    if predictors:
        effects, effect_notes = fit_effects(plan, fit, predictors, progress)
        quality = behaviour_checks(plan, known.table, measures[MODEL_FIT])
        step.table(Output.EFFECTS, effects)
        step.table(Output.BEHAVIOUR_CHECKS, quality)
        page.add_effects(effects, quality)
        notes += effect_notes
    run_tests(plan, tests, progress)
    notes += write_tables(plan, tests, step, page) if tests else []
    if regions.step.holds(Output.REGIONS):
        responses = regions.step.read(Output.GROUP_RESPONSES) if regions.step.holds(Output.GROUP_RESPONSES) else None
        page.add_regions(regions.step.read(Output.REGIONS), responses)
    recovery = fit.parameters.assign(column=column_names(fit.parameters)).drop_duplicates("column")
    recovery = recovery.astype({"condition": str}).merge(checks[Output.RECOVERY], on=["parameter", "condition"])
    write_regressions(plan, regressions, recovery.set_index("column"), step, page)
    log_notes(notes)
    notes = list(dict.fromkeys([*plan.notes, *(note for job in jobs for note in job.steps.notes), *notes]))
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


def _finished(plan: Plan, jobs: list[Job]) -> list[Job]:
    if behind := [job.participant for job in jobs if not all(step.done for step in job.steps.results)]:
        cause = f"The results of {listing(behind)} are missing, or were made from other inputs or settings."
        raise refusal(cause, RERUN, plan.options.output_dir, code=Exit.MISSING_INPUT)
    return jobs
