"""A measure from two independent halves of each participant's data, and how well they agree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.design.contrasts import Contrast
from bidsrl.fitting.point_estimates import maximum_likelihood
from bidsrl.fitting.setup import set_up
from bidsrl.glm.series import SeriesRun
from bidsrl.models.lanes import arrange
from bidsrl.models.model import Model
from bidsrl.regression.correlation import correlate
from bidsrl.robustness.refit import contrast_effects

BY_TRIAL, BY_RUN, WITHIN_RUN = "odd and even trials", "odd and even runs", "halves of each run"
FEWEST = 5  # participants


def parameter_halves(trials: pd.DataFrame, model: Model, fit: Fit, seed: int) -> np.ndarray:
    """(half, row of `fit.parameters`). Each half learns from every trial, and is fitted to every other response.

    They are fitted by maximum likelihood, because a prior that both halves shared could make them agree.
    """
    lanes, halves = arrange(trials, model, fit.scaling), []
    for half in (0, 1):
        scored = lanes.steps.scored & (lanes.steps.scored.cumsum(axis=0) % 2 == half)
        setup = set_up(
            model, replace(lanes, steps=lanes.steps._replace(scored=scored)), fit.fixed, fit.free, fit.shared
        )
        enough = np.bincount(lanes.learner_of_lane, scored.sum(axis=0)) > len(fit.free)
        halves.append(np.where(enough, setup.by_learner(maximum_likelihood(setup, seed).estimate), np.nan).T.ravel())
    return np.array(halves)


def region_halves(runs: Mapping[str, SeriesRun], contrasts: Sequence[Contrast]) -> dict[str, tuple[str, np.ndarray]]:
    """By contrast: how the data were split, and the (half, region) effects. Whole runs are preferred."""
    found: dict[str, tuple[str, np.ndarray]] = {}
    for method, halves in _splits(runs):
        if wanted := [contrast for contrast in contrasts if contrast.label not in found]:
            first, second = (contrast_effects(half, _own_columns(half), wanted) for half in halves)
            found |= {label: (method, np.array([first[label], second[label]])) for label in first if label in second}
    return found


def _splits(runs: Mapping[str, SeriesRun]) -> Iterator[tuple[str, list[dict[str, SeriesRun]]]]:
    if len(runs) > 1:
        yield BY_RUN, [dict(list(runs.items())[half::2]) for half in (0, 1)]
    middles = {name: len(run.series) // 2 for name, run in runs.items()}
    early = {name: run.stretch(slice(middles[name])) for name, run in runs.items()}
    yield WITHIN_RUN, [early, {name: run.stretch(slice(middles[name], None)) for name, run in runs.items()}]


def _own_columns(runs: Mapping[str, SeriesRun]) -> dict[str, dict[str, np.ndarray]]:
    tasks = {name: run.design.task for name, run in runs.items()}
    return {name: dict(zip(task, task.to_numpy().T[:, None], strict=True)) for name, task in tasks.items()}


def agreement(halves: pd.DataFrame, method: str) -> dict[str, float]:
    """Of two columns by participant. Spearman and Brown's formula gives the reliability of the whole."""
    complete = halves.dropna().set_axis(["first", "second"], axis=1)
    if len(complete) < FEWEST or complete.nunique().min() < 2:
        return {"n": len(complete)}
    found = correlate("first", "second", complete, method).iloc[0]
    whole = {name: 2 * max(found[name], 0) / (1 + max(found[name], 0)) for name in ("estimate", "low", "high")}
    return {"n": len(complete), "correlation": found["estimate"], "reliability": whole.pop("estimate")} | whole
