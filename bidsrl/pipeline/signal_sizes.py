"""Each participant's signal SDs, as columns of the measures and as covariates of tests between people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from bidsrl.core.algebra import collinear
from bidsrl.core.names import snake_case
from bidsrl.design.units import ContrastSum, Modulator, SignalSizes, modulators_of
from bidsrl.pipeline.effects import MEAN, EffectDesign, design_for, terms_of, variables_of
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.parameter_terms import ParameterTerms

# An SD that varies between people by less than this share of itself moves their effects by no more than that.
NEGLIGIBLE = 0.01


def sd_column(glm: str, modulator: Modulator) -> str:
    return snake_case("signal_sd", glm, *modulator)


def sd_descriptions(glms: Iterable[FirstLevel]) -> dict[str, str]:
    """Describe each column of SDs in the measures."""
    descriptions = {}
    for glm in glms:
        for modulator in modulators_of(glm.contrasts):
            trials = f"{modulator.condition} trials" if modulator.condition else "trials"
            text = f"The SD of {modulator.signal} over the participant's {trials}, before GLM {glm.name} scales it."
            descriptions[sd_column(glm.name, modulator)] = text
    return descriptions


def sd_measures(jobs: Mapping[str, Job]) -> pd.DataFrame:
    """Tabulate the columns of SDs, by participant."""
    glms = {glm.name: glm for job in jobs.values() for glm in job.glms}
    columns = {
        sd_column(name, modulator): [float(job.signal_sizes[name].sd(modulator)) for job in jobs.values()]
        for name, glm in glms.items()
        for modulator in modulators_of(glm.contrasts)
    }
    return pd.DataFrame(columns, pd.Index(list(jobs), name="participant_id"))


def sizes_in(measures: pd.DataFrame, modulators: Iterable[Modulator], glm: str, scale: str) -> SignalSizes:
    """Read everyone's SDs of some of a GLM's modulators."""
    sds = {one: measures[sd_column(glm, one)].to_numpy(float) for one in modulators}
    return SignalSizes(sds, np.full(len(measures), scale == "z"))


def sd_covariates(summed: ContrastSum, glm: str, scale: str, measures: pd.DataFrame) -> pd.DataFrame:
    """Give what a test between people must adjust for, by participant, so that it holds per unit and per SD."""
    columns = summed.covariates(sizes_in(measures, summed.modulators, glm, scale))
    return pd.DataFrame(columns, measures.index).add_prefix("signal_")


def varying(sizes: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns in which people differ. Someone whose signal is flat in a condition counts as average in it."""
    kept = sizes.loc[:, sizes.std() > NEGLIGIBLE * sizes.mean()]
    return kept.fillna(kept.mean())


def not_redundant(sizes: pd.DataFrame, design: np.ndarray) -> list[str]:
    """Name the columns that are not combinations of the design's and of earlier ones."""
    kept: list[str] = []
    for name in sizes:
        if not collinear(np.column_stack([design, sizes[[*kept, name]]]))[-1]:
            kept.append(name)
    return kept


def adjusted_design(
    effect: str,
    covariates: Sequence[str],
    table: pd.DataFrame,
    sizes: pd.DataFrame | None,
    terms: ParameterTerms | None = None,
) -> EffectDesign:
    """Make the design of an effect, with the `sizes` of the signals as further covariates.

    It is refused if they are collinear with the effect, which could then be nothing but a difference in the signals.
    """
    design = design_for(effect, covariates, table)
    if effect == MEAN or sizes is None:
        return design
    sizes = varying(sizes.loc[design.table.index])
    names = not_redundant(sizes, design.table.drop(columns=design.tested).to_numpy())
    if not names:
        return design
    if terms:
        sizes = sizes[names].join(terms.companions(variables_of([effect]), variables_of(covariates)))
        names = not_redundant(sizes, design.table.drop(columns=design.tested).to_numpy())
    # A size multiplies the whole response, and so also the terms under an interaction.
    products = [f"{name}:{term}" for name in names for term in _terms_under(effect)]
    return design_for(effect, [*covariates, *names, *products], table.assign(**sizes[names]))


def _terms_under(effect: str) -> Iterator[str]:
    for term in terms_of(effect):
        for length in range(1, len(term)):
            yield from (":".join(variable.quoted for variable in part) for part in combinations(term, length))
