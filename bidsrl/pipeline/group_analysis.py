"""The group level's analyses, in order, and its report."""

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress
from bidsrl.core.problems import Problems, blaming, check_columns
from bidsrl.core.records import Note
from bidsrl.inputs.phenotype import join
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.analyses import tested_columns
from bidsrl.pipeline.behaviour import fit_notes, write_estimates
from bidsrl.pipeline.coverage import screen_coverage
from bidsrl.pipeline.effects import columns_of
from bidsrl.pipeline.exports import export_models
from bidsrl.pipeline.group_maps import plan_maps, run_tests, write_tables
from bidsrl.pipeline.group_regions import define_regions, region_columns
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.measures import Known, fitted_columns, fitted_names, used_columns
from bidsrl.pipeline.methods_behaviour import describe_effects, describe_model, describe_sample, describe_software
from bidsrl.pipeline.methods_imaging import describe_first_level, describe_regions
from bidsrl.pipeline.methods_regressions import describe_measures, describe_regressions, describe_unmixing
from bidsrl.pipeline.model_checks import check_models, parameter_terms
from bidsrl.pipeline.plan import EVERYTHING, Plan
from bidsrl.pipeline.region_measures import cautions, coming_measures, measure_regions
from bidsrl.pipeline.regressions import check_regressions, run_regressions, write_regressions
from bidsrl.pipeline.robustness import check_robustness
from bidsrl.pipeline.signal_sizes import measure_sds, sd_descriptions
from bidsrl.pipeline.symptom_effects import behaviour_checks, effect_tables, fit_effects
from bidsrl.report.finding import with_units
from bidsrl.report.group import GroupPage
from bidsrl.report.sample import Counts, characteristics


def check_columns_used(plan: Plan, known: Known) -> None:
    """All that can be checked before the fit."""
    coming = [*fitted_names(plan), *sd_descriptions(plan), *coming_measures(plan)]
    check_columns(tested_columns(plan.study), [*known.table, *coming])
    check_regressions(plan, known.table, coming)
    effect_tables(plan, known.table)


def analyse(plan: Plan, known: Known, fit: Fit, jobs: list[Job], step: Step, progress: Progress) -> list[Note]:
    """Returns what needs attention at this level."""
    # What is quick, and may still be refused, comes first.
    about, problems = step.provenance, Problems()
    scanned = {job.participant: job for job in jobs if job.scans}
    covered, coverage_notes = screen_coverage(plan, scanned, step)
    sources = [*known.sources, fitted_columns(plan, fit), measure_sds(plan, fit, covered)]
    terms = parameter_terms(plan, fit, progress)
    with blaming(plan.study_file):
        regions = define_regions(plan, covered, join(sources, plan.participants)[0], terms, step)
        in_regions, region_notes = measure_regions(regions, about, used_columns(plan))
    measures, descriptions = join([*sources, in_regions], plan.participants)
    with problems.collect():
        regressions, regression_notes = run_regressions(plan, fit, measures, region_columns(plan), terms)
    with problems.collect(plan.study_file):
        tests, test_notes = plan_maps(plan, regions, measures, step)
    problems.raise_any()
    others = [person for person in plan.behaviour.participants if person not in plan.participants]
    notes = [Note("--participant-label does not name them.", person, "the group level") for person in others]
    notes += [*fit_notes(plan, fit), *known.notes, *coverage_notes, *region_notes, *regression_notes, *test_notes]
    notes += cautions(regions, [*used_columns(plan), *(name for finding in regressions for name in finding.columns)])

    write_estimates(plan, fit, about)
    checks, check_notes = check_models(plan, fit, about, progress)
    notes += check_notes
    step.table(Output.MEASURES, measures.reset_index(), descriptions)
    page = GroupPage(plan.task)
    page.add_model(plan.behaviour.model, fit, checks)
    describe_model(page.methods, plan, fit, checks)
    predictors, predictor_notes = effect_tables(plan, known.table, measures)
    if predictors:
        effects, effect_notes = fit_effects(plan, fit, predictors, progress)
        quality = behaviour_checks(plan, known.table, measures)
        step.table(Output.EFFECTS, effects)
        step.table(Output.BEHAVIOUR_CHECKS, quality)
        page.add_effects(effects, quality)
        describe_effects(page.methods, plan, effects)
        notes += predictor_notes + effect_notes
    if scanned:
        describe_first_level(page.methods, plan, fit)
        export_models(plan, step)
    run_tests(plan, tests, progress)
    notes += write_tables(plan, tests, list(covered.values()), step, page) if tests else []
    if regions.step.holds(Output.REGIONS):
        responses = regions.step.read(Output.GROUP_RESPONSES) if regions.step.holds(Output.GROUP_RESPONSES) else None
        page.add_regions(regions.step.read(Output.REGIONS), responses)
        describe_regions(page.methods, plan, responses is not None)
    regressions = [with_units(finding, descriptions) for finding in regressions]
    write_regressions(plan, regressions, step, page)
    describe_regressions(page.methods, regressions)
    in_maps = [name for one in plan.imaging.analyses for name in columns_of([*one.effects, *one.settings.covariates])]
    in_regressions = [name for finding in regressions for name in finding.reliability]
    describe_unmixing(page.methods, terms.among([*in_maps, *in_regressions]))
    notes += check_robustness(plan, fit, regions, measures, step, page, progress)

    every = list(dict.fromkeys([*plan.notes, *(note for job in jobs for note in job.steps.notes), *notes]))
    excluded = [(note.participant, note.excluded_from, note.text) for note in every if note.excluded_from]
    step.table(Output.EXCLUSIONS, pd.DataFrame(excluded, columns=["participant_id", "scope", "reason"]))
    absent = [note for note in plan.notes if note.whole and note.excluded_from == EVERYTHING]
    counts = Counts(len(plan.behaviour.participants), len(absent), len(plan.participants), len(scanned), len(covered))
    _write_report(plan, known, page, every, counts, step)
    return notes


def _write_report(plan: Plan, known: Known, page: GroupPage, notes: list[Note], counts: Counts, step: Step) -> None:
    sample = characteristics(known.table.loc[plan.participants], used_columns(plan), plan.study.group.effects)
    step.table(Output.SAMPLE, sample)
    page.add_sample(counts, sample, notes)
    describe_sample(page.methods, plan, counts, notes)
    describe_measures(page.methods, known.sources, used_columns(plan))
    describe_software(page.methods, plan)
    for name, svg in page.name_figures().items():
        step.content(Output.FIGURE, svg, name=name)
    step.content(Output.METHODS, page.methods.text().encode())
    step.content(Output.CITATIONS, page.methods.bibtex().encode())
    step.page(Output.GROUP_REPORT, page.render(notes, counts))
