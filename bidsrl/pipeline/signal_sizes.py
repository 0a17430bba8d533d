"""The SDs of each participant's signals, as columns of the measures."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.names import snake_case
from bidsrl.design.units import Modulator, SignalSizes, modulators_of
from bidsrl.inputs.phenotype import Source
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.plan import Plan
from bidsrl.robustness.shrinkage import unshrunk_sds


def sd_column(glm: str, modulator: Modulator) -> str:
    return snake_case("signal_sd", glm, *modulator)


def unshrunk_column(modulator: Modulator) -> str:
    return snake_case("unshrunk_sd", *modulator)


def sd_descriptions(plan: Plan) -> dict[str, str]:
    """Describe each column of SDs in the measures."""

    def what(modulator: Modulator) -> str:
        trials = f"{modulator.condition} trials" if modulator.condition else "trials"
        return f"The SD of {modulator.signal} over the participant's {trials}"

    descriptions = {}
    for glm in plan.imaging.glms if plan.imaging.scans else ():
        for modulator in modulators_of(glm.contrasts):
            descriptions[sd_column(glm.name, modulator)] = f"{what(modulator)}, before GLM {glm.name} scales it."
    for modulator in learned_modulators(plan):
        descriptions[unshrunk_column(modulator)] = f"{what(modulator)}, corrected for any shrinkage by the fit."
    return descriptions


def measure_sds(plan: Plan, fit: Fit, jobs: Mapping[str, Job]) -> Source:
    """Tabulate the columns of SDs, for the participants of the `jobs`."""
    table = pd.DataFrame(index=pd.Index(list(jobs), name="participant_id"))
    for glm in plan.imaging.glms if plan.imaging.scans else ():
        for modulator in modulators_of(glm.contrasts):
            sds = [job.signal_sizes[glm.name].sd(modulator) for job in jobs.values()]
            table[sd_column(glm.name, modulator)] = np.array(sds, float)
    if learned := learned_modulators(plan):
        trials = plan.behaviour.trials
        signals = list(dict.fromkeys(modulator.signal for modulator in learned))
        joint = fit.method == "hierarchical" and not plan.frozen
        unshrunk = unshrunk_sds(trials, plan.behaviour.model, fit, signals, joint, plan.options.random_seed)
        for modulator in learned:
            table[unshrunk_column(modulator)] = unshrunk[modulator.signal][modulator.condition or ""]
    return Source(plan.options.output_dir, table, sd_descriptions(plan))


def learned_modulators(plan: Plan) -> list[Modulator]:
    """List the modulators that depend on the fit."""
    contrasts = [contrast for glm in plan.imaging.glms for contrast in glm.contrasts] if plan.imaging.scans else []
    signals = set(plan.behaviour.model.signals) - {"outcome"}
    return [modulator for modulator in modulators_of(contrasts) if modulator.signal in signals]


def sizes_in(measures: pd.DataFrame, modulators: Iterable[Modulator], glm: FirstLevel) -> SignalSizes:
    """Read everyone's SDs of some of a GLM's modulators."""
    sds = {one: measures[sd_column(glm.name, one)].to_numpy(float) for one in modulators}
    unshrunk = {one: measures[name].to_numpy(float) for one in sds if (name := unshrunk_column(one)) in measures}
    return SignalSizes(sds, np.full(len(measures), glm.task.scale == "z"), unshrunk)
