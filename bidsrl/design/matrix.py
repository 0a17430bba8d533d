"""One run's design: task regressors, confounds, censored volumes and drifts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis, collinear, residuals, variance_inflation
from bidsrl.core.problems import listing
from bidsrl.design.contrasts import Contrast, Modulators, Regressor
from bidsrl.design.convolve import Timing, convolve, cosine_drifts
from bidsrl.design.modulators import FLAT, by_condition

FEWEST_DEGREES_OF_FREEDOM = 10


@dataclass(frozen=True)
class Design:
    table: pd.DataFrame  # a row per volume
    timing: Timing
    censored: np.ndarray
    vif: pd.Series  # of the task regressors, after the filter and the confounds
    weights: dict[str, np.ndarray]  # by label, the contrasts that this run can estimate
    inestimable: dict[str, str]  # by label, why it cannot estimate the others


def onset_column(event: str) -> str:
    return f"onset_{event}"


def build_design(
    trials: pd.DataFrame,
    modulators: Modulators,
    contrasts: Sequence[Contrast],
    timing: Timing,
    confounds: pd.DataFrame,
    censored: np.ndarray,
    high_pass: float,
) -> Design:
    """`trials` are the run's, with `missed`, each event's onset and each modulator's z."""
    task = pd.DataFrame(task_columns(trials, modulators, timing), pd.RangeIndex(timing.volumes))
    drifts = cosine_drifts(timing, high_pass)
    slow = {f"drift_{order:02d}": drift for order, drift in enumerate(drifts.T, 1)}
    volumes = np.arange(timing.volumes)
    spikes = {f"censored_{volume:04d}": (volumes == volume) * 1.0 for volume in volumes[censored]}
    removed = pd.DataFrame(spikes | slow | {"constant": np.ones(timing.volumes)})
    table = pd.concat([task, confounds - confounds.mean(), removed], axis=1)

    of_interest = table.iloc[:, : task.shape[1] + confounds.shape[1]].to_numpy()
    filtered = residuals(of_interest, removed.to_numpy())
    filtered[:, np.linalg.norm(filtered, axis=0) <= FLAT * np.linalg.norm(of_interest, axis=0)] = 0
    vif = pd.Series(variance_inflation(filtered)[: task.shape[1]], task.columns)
    return Design(table, timing, censored, vif, *_weigh(table, contrasts))


def task_columns(trials: pd.DataFrame, modulators: Modulators, timing: Timing) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for event, signals in modulators.items():
        seen = trials[timing.covers(trials[onset_column(event)].to_numpy())]
        for condition, rows in by_condition(seen[~seen["missed"]]):
            heights = {Regressor(event, condition).name: np.ones(len(rows))}
            for signal in signals:
                if rows[f"{signal}_z"].std() > FLAT and rows[signal].std() > FLAT:
                    # A trial without the signal counts as an average one.
                    heights[Regressor(event, condition, signal).name] = rows[f"{signal}_z"].fillna(0).to_numpy()
            convolved = convolve(rows[onset_column(event)].to_numpy(), np.array([*heights.values()]).T, timing)
            columns.update(zip(heights, convolved.T, strict=True))
        missed = seen.loc[seen["missed"], onset_column(event)].to_numpy()
        columns[f"missed_{event}"] = convolve(missed, np.ones((len(missed), 1)), timing)[:, 0]
    return {name: column for name, column in columns.items() if column.any()}


def _weigh(table: pd.DataFrame, contrasts: Sequence[Contrast]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    found = basis(table.to_numpy())
    spare = len(table) - found.vectors.shape[1]
    weights, inestimable = {}, {}
    for contrast in contrasts:
        names = [regressor.name for regressor in contrast.regressors]
        present = table.columns.isin(names)
        if spare < FEWEST_DEGREES_OF_FREEDOM:
            inestimable[contrast.label] = f"censoring and confounds leave only {spare} degrees of freedom"
        elif not present.any():
            inestimable[contrast.label] = f"{listing(names)} has no trials, or does not vary"
        elif not found.estimates(present * 1.0):
            tangled = table.columns[collinear(table.to_numpy())]
            inestimable[contrast.label] = f"{listing(tangled)} are linearly dependent"
        else:
            weights[contrast.label] = present / present.sum()
    return weights, inestimable
