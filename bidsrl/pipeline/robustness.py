"""Step: whether each region's findings survive other reasonable analyses, and which model its time series follows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress, thread_pool
from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest, discard_others
from bidsrl.pipeline.analyses import MAIN, tested_columns
from bidsrl.pipeline.effects import in_subset
from bidsrl.pipeline.group_regions import GroupRegions
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.reliability import measure_reliability
from bidsrl.pipeline.robustness_series import Refitted, further_modulators, refit_all, with_series
from bidsrl.pipeline.robustness_tests import estimate_variants
from bidsrl.report.group import GroupPage
from bidsrl.report.methods import Methods
from bidsrl.report.references import EXCEEDANCE
from bidsrl.report.robustness import add_comparison, add_findings, add_reliability
from bidsrl.report.style import spoken
from bidsrl.robustness.comparison import Likelihood, compare_models
from bidsrl.robustness.variants import DRAWS
from bidsrl.robustness.verdicts import judge, summarise

STEP, SECTION = "group_robustness", "Robustness"
FEWEST_COMPARED = 5


def check_robustness(
    plan: Plan,
    fit: Fit,
    regions: GroupRegions,
    measures: pd.DataFrame,
    group: Step,
    page: GroupPage,
    progress: Progress,
) -> list[Note]:
    settings, alpha = plan.study.robustness, plan.study.group.alpha
    if not settings.enabled:
        discard_others(group.root, STEP, [])
        return []
    step = _variants_step(plan, fit, regions, measures, group, progress)
    if step.holds(Output.ROBUSTNESS):
        tables = step.read(Output.ROBUSTNESS), step.read(Output.ROBUSTNESS_VERDICTS)
        group_only = [name for name in plan.imaging.regions if name not in with_series(plan)]
        add_findings(page[SECTION], *tables, group_only, alpha, settings.plots)
        _describe_variants(page.methods, tables[0], settings.draws)
    if step.holds(Output.NEURAL_COMPARISON):
        add_comparison(page[SECTION], step.read(Output.NEURAL_COMPARISON))
        text = "Models were compared on each region's mean time series by their evidence, cross-validated over "
        page.methods.say(
            SECTION, f"{text}participants, and summarised by protected exceedance probabilities.", EXCEEDANCE
        )
    halved = measure_reliability(plan, fit, regions, measures, group, f"{STEP}_reliability")
    if halved.holds(Output.RELIABILITY):
        add_reliability(page[SECTION], halved.read(Output.RELIABILITY))
        text = "The reliability of the measures in regressions was the Spearman-Brown-corrected correlation of "
        page.methods.say(SECTION, f"{text}their estimates from two halves of the trials or scans.")
    return step.notes + halved.notes


def _describe_variants(methods: Methods, estimates: pd.DataFrame, draws: int) -> None:
    ran = estimates.dropna(subset="estimate")["variant"].unique().tolist()
    names = ", ".join(map(spoken, ran))
    methods.say(
        SECTION, f"Each effect in each region was estimated again under these variants of the analysis: {names}."
    )
    methods.say(
        SECTION,
        "These tests had heteroscedasticity-consistent standard errors (HC2) with Satterthwaite's degrees of freedom, "
        "and the false discovery rate was controlled separately for each effect of each analysis.",
    )
    if DRAWS in ran:
        methods.say(SECTION, f"Estimates from {draws} posterior draws of the parameters were pooled by Rubin's rules.")


def _variants_step(
    plan: Plan, fit: Fit, regions: GroupRegions, measures: pd.DataFrame, group: Step, progress: Progress
) -> Step:
    settings, measures = plan.study.group, measures.loc[list(regions.jobs)]
    asked = {"covariates", "subset", "within", "blocks", "whole_blocks"}
    tests = [
        (one.name, one.subjects, one.effects, one.settings.model_dump(include=asked)) for one in plan.imaging.analyses
    ]
    rivals, further = [(model.name, model.source) for model in plan.rivals], further_modulators(plan)
    inputs = regions.step.key, measures[tested_columns(plan.study)].reset_index(), further, rivals, tests
    method = settings.alpha, settings.primary, settings.adjust_for_signal_sd, plan.study.robustness.draws
    key = digest(group.provenance, inputs, method, regions.terms.nuisance)
    step = Step(group.root, f"{STEP}_variants", key)
    if step.done:
        return step
    step.begin(group.provenance)
    notes = []
    if regions.jobs and plan.imaging.regions:
        samples = {one.name: in_subset(measures, one.settings.subset, "")[0].index for one in plan.imaging.analyses}
        jobs = {name: job for name, job in regions.jobs.items() if any(name in own for own in samples.values())}
        refitted = refit_all(plan, fit, jobs, further, progress)
        with thread_pool(1):
            notes = _write_findings(plan, estimate_variants(regions, measures, refitted), step)
            _write_comparison(refitted, samples[MAIN], step)
    step.finish(notes)
    return step


def _write_findings(plan: Plan, estimates: pd.DataFrame, step: Step) -> list[Note]:
    if estimates.empty:
        return []
    about = {"Alpha": plan.study.group.alpha, "Draws": plan.study.robustness.draws}
    judged, described = judge(estimates, plan.study.group.alpha), ["meaning", "primary"]
    verdicts = summarise(judged).join(judged[described])
    last = ["left_out", "note"]
    step.table(Output.ROBUSTNESS, judged[[*judged.columns.drop([*described, *last]), *last]], about=about)
    step.table(Output.ROBUSTNESS_VERDICTS, verdicts, about=about)
    # Of many exploratory findings, some are chance and fall apart; a flag is for those that would be believed.
    believed = verdicts["primary"] | (verdicts["q_fdr"] < plan.study.group.alpha)
    if not len(fragile := verdicts[believed & verdicts["depends_on"].notna()]):
        return []
    first = fragile.sort_values(["primary", "p"], ascending=[False, True])["sentence"].iloc[0]
    return [Note(f"{len(fragile)} finding(s) depend on a choice of analysis: see {SECTION}. {first}")]


def _write_comparison(refitted: Mapping[str, Refitted], people: pd.Index, step: Step) -> None:
    tables = []
    for glm, own in refitted.items():
        everyone = [likelihood for person, likelihood in own.likelihoods.items() if person in people]
        for place, region in enumerate(own.regions):
            having = [(score[place], information[place]) for score, information in everyone if score[place].any()]
            if len(having) >= FEWEST_COMPARED:
                table = compare_models(Likelihood(*map(np.array, zip(*having, strict=True))), list(own.variants.models))
                tables.append(pd.DataFrame([{"region": region, "glm": glm}]).join(table, how="cross"))
    if tables:
        step.table(Output.NEURAL_COMPARISON, pd.concat(tables))
