"""Each participant's saved time series, fitted again under every variant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress, thread_pool
from bidsrl.design.accounts import measuring
from bidsrl.design.contrasts import Contrast
from bidsrl.design.units import ContrastSum, SignalSizes
from bidsrl.glm.series import SeriesRun
from bidsrl.models.lanes import conditions_of
from bidsrl.models.model import Model
from bidsrl.outputs.names import Output
from bidsrl.pipeline.designs import build_designs
from bidsrl.pipeline.glm_plan import FirstLevel, count_trials
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.model_checks import like_main
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.series import MEAN
from bidsrl.regions.definitions import Functional, made_from
from bidsrl.robustness.comparison import Likelihood
from bidsrl.robustness.refit import Refit
from bidsrl.robustness.signals import choose_draws, other_signals
from bidsrl.robustness.variants import FURTHER, OUTCOME, RESPONSE_TIME, Variants, added


@dataclass(frozen=True)
class Refitted:
    """One GLM's results, by participant."""

    variants: Variants
    contrasts: dict[str, Contrast]  # those that the tests need
    regions: list[str]  # those that have time series
    compared: list[str]  # the regressors that the models differ in
    effects: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # by contrast, (version, region)
    spreads: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # by contrast, for each version
    sizes: dict[str, SignalSizes] = field(default_factory=dict)  # over the versions
    likelihoods: dict[str, Likelihood] = field(default_factory=dict)


def with_series(plan: Plan) -> list[str]:
    """The regions that the participant level makes."""
    return [name for name, sources in made_from(plan.imaging.regions, Functional).items() if not sources]


def read_runs(job: Job, glm: FirstLevel, regions: Sequence[str]) -> dict[str, SeriesRun]:
    step, columns = job.steps.series.get(glm.name), [MEAN + name for name in regions]
    saved = [scan.run for scan in job.scans if step and step.holds(Output.SERIES, run=scan.run)]
    if not step or not saved:
        return {}
    designs = build_designs(job, replace(glm, contrasts=[])).by_run
    series = {run.name: step.read(Output.SERIES, run=run).reindex(columns=columns).to_numpy(float) for run in saved}
    return {name: SeriesRun(designs[name], own) for name, own in series.items() if np.isfinite(own).any()}


def further_modulators(plan: Plan) -> pd.DataFrame:
    """Centred, so that they leave the events' effects alone even where the GLM's own modulators are raw."""
    trials = plan.behaviour.trials
    known = count_trials(trials).join(trials.filter([RESPONSE_TIME, OUTCOME])).filter(FURTHER).astype(float)
    known = known.mask(trials["missed"], axis=0).dropna(axis=1, how="all")
    return known - known.groupby([trials["participant_id"], conditions_of(trials)]).transform("mean")


def refit_all(
    plan: Plan, fit: Fit, jobs: Mapping[str, Job], further: pd.DataFrame, progress: Progress
) -> dict[str, Refitted]:
    """By GLM."""
    count, regions = 0 if fit.method == "mle" else plan.study.robustness.draws, with_series(plan)
    models = {model.name: _learned(model) for model in (plan.behaviour.model, *plan.rivals)}
    subjects, results = [subject for analysis in plan.imaging.analyses for subject in analysis.subjects], {}
    trials = plan.behaviour.trials.assign(**plan.imaging.further)
    for glm in plan.imaging.glms:
        of_group = glm.settings.parameters == "group"
        sums = [ContrastSum.of(one.weights, glm.effects) for one in subjects if one.glm == glm.name]
        labels = {one.label for summed in sums for one in summed.contrasts}
        labels |= {label for summed in sums for label in measuring(summed, glm.effects)}
        variants = Variants(glm.task, of_group, plan.behaviour.model.name, models, count, list(further))
        tested = {one.label: one for one in glm.effects if one.label in labels}
        results[glm.name] = Refitted(variants, tested, regions, variants.compared(trials))
    if not regions:
        return results

    wanted = sorted({signal for own in results.values() for signal in own.variants.learned.values()})
    rivals = {model.name: like_main(plan, fit, model, fit.method).fit_once(progress) for model in plan.rivals}
    draws = choose_draws(fit, count, fit.method == "hierarchical" and not plan.frozen, plan.options.random_seed)
    others = other_signals(plan.behaviour.trials, plan.behaviour.model, fit, draws, rivals, wanted)
    others = others.join(further.rename(columns=added))
    with thread_pool(1):  # the matrices are small, so more threads would only wait for the interpreter
        for done, (name, job) in enumerate(jobs.items()):
            progress("Testing robustness", done, len(jobs))
            for glm in plan.imaging.glms:
                if runs := read_runs(job, glm, regions):
                    signals = job.trials[glm.task.modulating].join(others.loc[job.trials.index])
                    _record(results[glm.name], name, Refit(results[glm.name].variants, job.trials, signals, runs))
    progress("Testing robustness", len(jobs), len(jobs))
    return results


def _learned(model: Model) -> list[str]:
    return [signal for signal in model.signals if signal != "outcome"]


def _record(results: Refitted, participant: str, refit: Refit) -> None:
    if results.contrasts:
        results.effects[participant] = refit.effects(list(results.contrasts.values()))
        results.spreads[participant] = {label: refit.spread(one) for label, one in results.contrasts.items()}
        results.sizes[participant] = refit.sizes
    if results.compared:
        results.likelihoods[participant] = refit.likelihood(results.compared)
