"""The group level."""

from pathlib import Path

import pandas as pd

from bidsrl.core.machine import Progress, silent
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal
from bidsrl.core.records import Note
from bidsrl.inputs.phenotype import Source, join
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.behaviour import RERUN, fit_folder, load_fit, provenance, write_estimates
from bidsrl.pipeline.group_designs import GroupTest, plan_tests
from bidsrl.pipeline.group_regions import measure_names, summarise_regions
from bidsrl.pipeline.job import Job, make_jobs
from bidsrl.pipeline.log import log_notes, log_plan
from bidsrl.pipeline.measures import input_sources, parameter_columns, parameter_names, used_columns
from bidsrl.pipeline.plan import Plan, make_plan
from bidsrl.pipeline.regressions import coefficient_table, run_regressions
from bidsrl.regression.matrix import check_columns
from bidsrl.report.group import GroupPage

CLUSTER_COLUMNS = [
    "glm",
    "contrast",
    "effect",
    "direction",
    "size",
    "peak_t",
    "x",
    "y",
    "z",
    "p_uncorrected",
    "p_fwe",
    "q_fdr",
    "p_permutation",
    "p_family",
    "n",
]


def run_group(options: Options, progress: Progress = silent) -> list[Path]:
    """Test the participants' maps and regress their measures. Returns the report."""
    plan = make_plan(options)
    log_plan(plan)
    problems = Problems()
    with problems.collect():
        _check_grids(plan)
    with problems.collect(plan.study_file):
        supplied, computed, notes = input_sources(plan)
        _check_measures(plan, [*computed, *supplied])
    if not options.dry_run:
        with problems.collect():
            fit = load_fit(plan)
            finished = _finished(plan, list(make_jobs(plan, fit)))
    problems.raise_any()
    if options.dry_run:
        return []

    scanned = [(job, maps) for job, maps in finished if job.scans]
    regions = summarise_regions(plan, scanned)
    measures, descriptions = join(
        [parameter_columns(plan, fit), regions.measures, *computed, *supplied], plan.participants
    )
    first = [name for name in measures if any(name in source.table for source in supplied)]
    measures = measures[[*first, *measures.columns.drop(first)]]
    with problems.collect():
        regressions, regression_notes = run_regressions(plan, measures)
    with problems.collect():
        tests, test_notes = plan_tests(plan, scanned, measures) if scanned else ([], [])
    problems.raise_any()
    notes += [Note(fit.warning)] if fit.warning else []
    others = [person for person in plan.behaviour.participants if person not in plan.participants]
    notes += [Note("--participant-label does not name them.", person, "the group level") for person in others]
    notes += [*regions.notes, *regression_notes, *test_notes]
    log_notes(notes)

    write_estimates(plan, fit)
    space = scanned[0][0].scans[0].space_entities if scanned else None
    step = Step(options.output_dir, "group", fit_folder(plan).name, task=plan.task, space=space)
    step.begin(provenance(plan, fit))
    page = GroupPage(plan.task, plan.study.group)
    page.add_behaviour(fit)
    step.table(Output.MEASURES, measures.reset_index(), descriptions)
    if scanned:
        notes += _write_group_maps(plan, tests, scanned, step, page, progress)
    if plan.regions:
        step.table(Output.REGIONS, regions.quality)
        page.add_regions(regions.quality)
    if regressions:
        step.table(Output.REGRESSIONS, coefficient_table(regressions), about={"Formulas": plan.study.regressions})
        page.add_regressions(plan.study.regressions, regressions, fit)
    notes = list(dict.fromkeys([*plan.notes, *(note for _, maps in finished for note in maps.notes), *notes]))
    excluded = [(note.participant, note.excluded_from, note.text) for note in notes if note.excluded_from]
    step.table(Output.EXCLUSIONS, pd.DataFrame(excluded, columns=["participant_id", "scope", "reason"]))
    step.page(Output.GROUP_REPORT, page.render(notes, len(plan.participants), len(scanned)))
    step.finish()
    return [step.path(Output.GROUP_REPORT)]


def _check_grids(plan: Plan) -> None:
    scans = [own[0] for own in plan.scans.values()]
    if scans and scans[0].native:
        remedy = "Run both levels in a standard space, with --space."
        raise refusal("Images in each participant's own space cannot be compared.", remedy, scans[0].bold)
    remedy = "Have fMRIPrep resample everyone to one resolution, as --output-spaces MNI152NLin2009cAsym:res-2 does."
    Problems(
        Problem(f"It has {scan.grid}, but {scans[0].bold.name} has {scans[0].grid}.", remedy, scan.bold)
        for scan in scans
        if not scan.grid.matches(scans[0].grid)
    ).raise_any()


def _check_measures(plan: Plan, sources: list[Source]) -> None:
    """That every column that the study file names will exist, which is known before anything is fitted."""
    known = [*join(sources, plan.participants)[0], *parameter_names(plan)]
    known += [name + ending for name in measure_names(plan).values() for ending in ("", "_mean")]
    check_columns(used_columns(plan), known)


def _finished(plan: Plan, jobs: list[Job]) -> list[tuple[Job, Step]]:
    steps = [(job, job.step("maps")) for job in jobs]
    if behind := [job.participant for job, maps in steps if not maps.done]:
        cause = f"The results of {listing(behind)} are missing, or were made from other inputs or settings."
        raise refusal(cause, RERUN, plan.options.output_dir, code=Exit.MISSING_INPUT)
    return steps


def _write_group_maps(
    plan: Plan, tests: list[GroupTest], scanned: list[tuple[Job, Step]], step: Step, page: GroupPage, progress: Progress
) -> list[Note]:
    from bidsrl.pipeline.group_maps import test_maps

    grid = scanned[0][0].scans[0].grid
    tables, notes = [], []
    progress("Group maps", 0, len(tests))
    for done, found in enumerate(
        test_maps(plan, tests, {job.participant: maps for job, maps in scanned}, grid, step), 1
    ):
        test = found.test
        tables.append(found.clusters.assign(glm=test.glm, contrast=test.contrast, effect=test.effect))
        page.add_map(test.glm, test.contrast, test.effect, found.clusters, found.surviving, grid, found.about)
        notes += found.notes
        progress("Group maps", done, len(tests))
    clusters = pd.concat(tables)[CLUSTER_COLUMNS] if tables else pd.DataFrame(columns=CLUSTER_COLUMNS)
    step.table(Output.CLUSTERS, clusters, about={"MapsTested": len(tests)})
    log_notes(dict.fromkeys(notes))
    return notes
