"""What a pilot's outputs say of a region's responses and noise, and of a symptom's effects."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from bidsrl.core.algebra import residuals
from bidsrl.core.names import snake_case
from bidsrl.core.problems import Exit, listing, refusal, suggest
from bidsrl.design.contrasts import Contrast
from bidsrl.design.convolve import Timing
from bidsrl.design.matrix import Design
from bidsrl.glm.noise import lagged_products, whitening_filters
from bidsrl.models.lanes import conditions_of
from bidsrl.outputs.names import Output
from bidsrl.outputs.writing import sidecar_of
from bidsrl.pipeline.effects import design_for, in_subset
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.power_options import PowerOptions
from bidsrl.pipeline.series import MEAN
from bidsrl.simulate.region import measure

FEWEST_PEOPLE = 5
LARGEST_EFFECT = 0.95
SAFEGUARD = special.ndtri(0.8)  # standard errors: the true effect is larger four times in five


class PilotRegion(NamedTuple):
    responses: pd.DataFrame  # by participant and contrast
    sizes: dict[str, Any]  # named as the options that would state them
    repetition_time: float
    flags: list[str]


def _read(file: Path) -> pd.DataFrame:
    labels = dict.fromkeys(["condition", "effect", "term"], str)
    return pd.read_csv(file, sep="\t", dtype=labels, keep_default_na=False, na_values="n/a")


def read_region(options: PowerOptions, plan: Plan, glm: FirstLevel, contrasts: Sequence[Contrast]) -> PilotRegion:
    """From the saved designs and mean series of each participant's first session."""
    root, column, names = options.pilot_outputs or Path(), f"{MEAN}{options.region}", [one.label for one in contrasts]
    effects, variances, noise, known = {}, {}, [], set()
    for person, own in plan.behaviour.trials.groupby("participant_id"):
        runs, designs, series = [plan.behaviour.runs[name] for name in own["run"].unique()], {}, {}
        for run in (run for run in runs if run.session == runs[0].session):
            file = Output.SERIES.path(root, run=run, glm=glm.name)
            known |= set(table := _read(file) if file.exists() else pd.DataFrame())
            if column in table:
                designs[run.name] = design = _read_design(Output.DESIGN.path(root, run=run, glm=glm.name))
                series[run.name] = np.tile(table[[column]].to_numpy(), len(contrasts))
                noise.append((*estimate_noise(table[[column]].to_numpy(), design), design.timing.repetition_time))
        if designs:
            (effects[person],), (variances[person],), _ = measure(designs, series, contrasts, 1)
    if len(effects) < FEWEST_PEOPLE:
        cause = f"It has a series of {options.region!r} in GLM {glm.name} for {len(effects)} participant(s)."
        regions = sorted(name.removeprefix(MEAN) for name in known if name.startswith(MEAN))
        remedy = f"It takes {FEWEST_PEOPLE}." if effects else suggest(str(options.region), regions)
        raise refusal(cause, remedy, root, code=Exit.USAGE)
    responses, errors = (pd.DataFrame(own.values(), list(own), names) for own in (effects, variances))
    # What differs between people beyond the first level's own error.
    spread = np.sqrt((responses.var() - errors.mean()).clip(lower=0).fillna(0))
    variance, autocorrelation, seconds = np.mean(noise, axis=0)
    sizes = {"response_mean": responses.mean().fillna(0).to_numpy(), "response_sd": spread.to_numpy()}
    sizes |= {"noise": np.sqrt(variance), "autocorrelation": autocorrelation}
    flags = [
        f"The responses and noise of {options.region} are estimated from {len(effects)} participants, unless stated. "
        "The intervals leave out their uncertainty: try a smaller --response-sd."
    ]
    if options.response_sd is None and (flat := list(spread.index[spread == 0])):
        flags.append(f"The pilot's people differ no more than by noise in {listing(flat)}, which leaves no power.")
    return PilotRegion(responses, sizes, seconds, flags)


def _read_design(file: Path) -> Design:
    table, about = _read(file), json.loads(sidecar_of(file).read_bytes())
    removed = table.filter(regex=r"^(censored_\d+|drift_\d+|cosine_?\d+|constant)$")
    timing, censored = Timing(len(table), about["RepetitionTime"]), removed.filter(like="censored_").any(axis=1)
    return Design(table.drop(columns=removed.columns), table[[]], removed, timing, censored.to_numpy())


def estimate_noise(series: np.ndarray, design: Design) -> tuple[float, float]:
    """The variance and lag-one autocorrelation of the noise, of both of which the residuals show too little."""
    vectors = design.basis.vectors
    squares, lagged = lagged_products(residuals(series, vectors), 1)
    autocorrelation = -whitening_filters((lagged / squares)[None], vectors)[1, 0]
    correlations = linalg.toeplitz(autocorrelation ** np.arange(len(series)))
    return squares[0] / (len(series) - np.trace(vectors.T @ correlations @ vectors)), autocorrelation


class PilotEffects(NamedTuple):
    """The pilot's first effect, as slopes per SD of what the covariates leave of it."""

    root: Path
    name: str
    symptom: pd.Series
    others: pd.DataFrame  # the rest of its design

    @classmethod
    def read(cls, root: Path, plan: Plan) -> "PilotEffects | None":
        group = plan.study.group
        if not all(one.path(root).exists() for one in (Output.MEASURES, Output.EFFECTS)):
            return None
        tested = set(_read(Output.EFFECTS.path(root))["effect"])
        if not (name := next((name for name in group.effects if name in tested), None)):
            return None
        measures = _read(Output.MEASURES.path(root)).drop_duplicates("participant_id").set_index("participant_id")
        design = design_for(name, group.covariates, in_subset(measures, group.subset, name)[0])
        if len(design.tested) > 1:
            return None
        return cls(root, name, design.table[design.tested[0]], design.table.drop(columns=design.tested))

    def on_parameters(self, spreads: pd.Series) -> pd.DataFrame:
        table = _read(Output.EFFECTS.path(self.root))
        table = table[(table["effect"] == self.name) & table["tested"]]
        table = table.set_axis(list(map(snake_case, table["parameter"], conditions_of(table)))).reindex(spreads.index)
        per = residuals(self.symptom.to_numpy(), self.others.to_numpy()).std(ddof=self.others.shape[1])
        errors = (table["high"] - table["low"]) / (2 * special.ndtri(0.975))
        return _as_correlations(per * table["estimate"], per * errors, spreads)

    def on_responses(self, responses: pd.DataFrame, spreads: pd.Series) -> pd.DataFrame:
        slopes, errors = spreads * np.nan, spreads * np.nan
        for name in spreads.index:
            pair = pd.concat([self.symptom, responses[name]], axis=1).dropna()
            if (df := len(pair) - self.others.shape[1]) > 1:
                symptom, response = residuals(pair.to_numpy(), self.others.loc[pair.index].to_numpy()).T
                symptom /= np.sqrt(symptom @ symptom / df)
                slopes[name] = symptom @ response / df
                errors[name] = np.linalg.norm(response - slopes[name] * symptom) / np.sqrt(df * (df - 1))
        return _as_correlations(slopes, errors, spreads)


def _as_correlations(slopes: pd.Series, errors: pd.Series, spreads: pd.Series) -> pd.DataFrame:
    """The estimate, and a safeguard nearer to 0, as the rows of a table of effects."""
    guarded = np.sign(slopes) * (slopes.abs() - SAFEGUARD * errors).clip(lower=0)
    table = pd.DataFrame({"pilot": slopes, "safeguard": guarded}).T / spreads.where(spreads > 0)
    return table.clip(-LARGEST_EFFECT, LARGEST_EFFECT) + 0.0
