"""One run's design: task regressors, confounds, censored volumes and drifts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.algebra import Basis, basis, collinear, residuals, variance_inflation
from bidsrl.core.problems import listing, refusal
from bidsrl.design.contrasts import Row
from bidsrl.design.convolve import Timing, cosine_drifts, event_responses, modulate
from bidsrl.design.modulators import FLAT, moments
from bidsrl.design.task import Cell, Regressor, Task, onset_column

FEWEST_DEGREES_OF_FREEDOM = 10
MISSED = "missed_"


@dataclass(frozen=True, eq=False)
class Design:
    """Tables have a row per volume."""

    task: pd.DataFrame
    confounds: pd.DataFrame
    removed: pd.DataFrame  # censored volumes, drifts and the constant
    timing: Timing
    censored: np.ndarray
    shifted: frozenset[str] = frozenset()  # events' columns that also hold the effect of a flat modulator

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.concat([self.task, self.confounds, self.removed], axis=1)

    @cached_property
    def basis(self) -> Basis:
        return basis(self.table.to_numpy())

    @cached_property
    def filtered(self) -> pd.DataFrame:
        """The task and the confounds, less what is `removed`."""
        before = self.table.drop(columns=self.removed.columns)
        after = residuals(before.to_numpy(), self.removed.to_numpy())
        after[:, np.linalg.norm(after, axis=0) <= FLAT * np.linalg.norm(before, axis=0)] = 0
        return pd.DataFrame(after, columns=before.columns)

    @cached_property
    def vif(self) -> pd.Series:
        return pd.Series(variance_inflation(self.filtered.to_numpy()), self.filtered.columns)[self.task.columns]

    @property
    def correlations(self) -> pd.DataFrame:
        return self.filtered.corr().loc[self.task.columns]

    def contrast_vif(self, weights: np.ndarray) -> float:
        """A contrast's variance, over what it would be if the columns were uncorrelated."""
        actual, uncorrelated = self.variances(weights)
        return actual / uncorrelated

    def variances(self, weights: np.ndarray) -> tuple[float, float]:
        """Give a contrast's variance under unit white noise, and what it would be if the columns were uncorrelated."""
        found = basis(self.filtered.to_numpy())
        weights = weights[: self.filtered.shape[1]]
        return float(((weights @ found.to_coefficients) ** 2).sum()), float(((weights / found.lengths) ** 2).sum())

    def weigh(self, row: Row) -> np.ndarray | str:
        """The weight of each column, or else why this run cannot estimate the row."""
        if (spare := len(self.table) - self.basis.vectors.shape[1]) < FEWEST_DEGREES_OF_FREEDOM:
            return f"censoring and confounds leave only {spare} degrees of freedom"
        weights = np.zeros(self.table.shape[1])
        for term in row:
            names = [regressor.name for regressor in term.regressors]
            if not (present := self.table.columns.isin(self.task.columns.intersection(names))).any():
                return f"{listing(names)} has no trials, or does not vary apart from the modulators before it"
            if not (present := present & ~self.table.columns.isin(self.shifted)).any():
                return f"{listing(names)} cannot be told from a modulator that does not vary"
            factors = dict(zip(names, term.factors, strict=False))
            weights += term.weight * present / present.sum() * [factors.get(name, 1.0) for name in self.table]
        if np.abs(weights).max() < 1e-9 * max(abs(term.weight) for term in row):
            return "its terms cancel"
        if not self.basis.estimates(weights):
            return f"{listing(self.table.columns[collinear(self.table.to_numpy())])} are linearly dependent"
        return weights


def pooled_vif(designs: Collection[Design]) -> pd.Series:
    """Give each regressor's VIF with the runs combined by precision, so that one with few such trials counts little."""
    squares = pd.DataFrame([(design.filtered[design.task.columns] ** 2).sum() for design in designs])
    precisions = squares / pd.DataFrame([design.vif for design in designs])
    return (squares.sum() / precisions.sum()).fillna(np.inf)


def build_design(
    task: dict[str, np.ndarray], timing: Timing, confounds: pd.DataFrame, censored: np.ndarray, high_pass: float | None
) -> Design:
    volumes = pd.RangeIndex(timing.volumes)
    # fMRIPrep's cosines are a high-pass filter, and replace ours.
    cosines = confounds.filter(regex=r"^cosine_?\d+$")
    drifts = cosine_drifts(timing, np.inf if len(cosines.columns) or not high_pass else high_pass).T
    slow = {f"drift_{order:02d}": drift for order, drift in enumerate(drifts, 1)}
    spikes = {f"censored_{volume:04d}": (volumes == volume) * 1.0 for volume in volumes[censored]}
    removed = pd.DataFrame(spikes | slow | dict(cosines.items()) | {"constant": np.ones(timing.volumes)})
    confounds = confounds.drop(columns=cosines.columns)
    if shared := sorted(set(task) & {*confounds, *removed}):
        raise refusal(f"{listing(shared)} names both an event and another column of the design.", "Rename the event.")
    return Design(pd.DataFrame(task, volumes), confounds - confounds.mean(), removed, timing, censored)


def mark_shifted(
    task: Task, trials: pd.DataFrame, heights: pd.DataFrame, designs: Mapping[str, Design]
) -> dict[str, Design]:
    """An event's effect is that at a height of 0, which a run cannot give if a modulator stays at another height.

    Orthogonalised events are each at their own run's mean anyway.
    """
    marked, varying = dict(designs), {name for design in designs.values() for name in design.task}
    for event in () if task.orthogonalise else task.events:
        for cell, rows in task.cells(event, trials):
            plain = {one.name for one in task.regressors(event, cell) if not one.signal}
            for signal, column in event.modulators.items():
                name = Regressor(event.name, cell, signal).name
                for run in (run for run, design in designs.items() if name in varying and name not in design.task):
                    if abs(heights.loc[rows.index[rows["run"] == run], column].mean()) > FLAT:
                        marked[run] = replace(marked[run], shifted=marked[run].shifted | plain)
    return marked


class Onsets(NamedTuple):
    """The trials of a run that share an event's regressors."""

    event: str
    cell: Cell | None  # None for the missed trials
    places: np.ndarray  # among the run's trials
    responses: np.ndarray  # (trial, function, volume)


def task_columns(task: Task, trials: pd.DataFrame, heights: pd.DataFrame, timing: Timing) -> dict[str, np.ndarray]:
    """`trials` are the run's, and `heights` has their modulators."""
    raw, own = (table[task.modulating].astype(float).to_numpy() for table in (trials, heights.loc[trials.index]))
    columns = modulated_columns(task, list(place_onsets(task, trials, timing)), raw, own)
    return {name: column for name, column in columns.items() if column.any()}


def place_onsets(task: Task, trials: pd.DataFrame, timing: Timing) -> Iterator[Onsets]:
    """All of a run's task columns that does not depend on the modulators."""
    missed = np.flatnonzero(trials["missed"].to_numpy())
    for event in task.events:
        onsets, lasts = trials[onset_column(event.name)].to_numpy(float), event.duration
        durations = trials[lasts].fillna(0).to_numpy() if isinstance(lasts, str) else np.full(len(trials), lasts)
        for cell, places in [*task.places(event, trials), (None, missed)]:
            if len(seen := places[timing.covers(onsets[places])]):
                responses = event_responses(onsets[seen], timing, durations[seen], task.derivatives)
                yield Onsets(event.name, cell, seen, responses)


def modulated_columns(
    task: Task, placed: Sequence[Onsets], raw: np.ndarray, heights: np.ndarray
) -> dict[str, np.ndarray]:
    """From (..., trial, column of `task.modulating`) to (..., volume) by name. A flat modulator's column is 0."""
    columns, events, modulating = dict[str, np.ndarray](), {event.name: event for event in task.events}, task.modulating
    for name, cell, places, responses in placed:
        if cell is None:
            regressors, chosen = [Regressor(MISSED + name, derivative=one) for one in (None, *task.derivatives)], []
        else:
            regressors = task.regressors(events[name], cell)
            chosen = [modulating.index(column) for column in events[name].modulators.values()]
        before, own = (values[..., places, :][..., chosen] for values in (raw, heights))
        own = np.where((moments(before)[1] > FLAT) & (moments(own)[1] > FLAT), own, 0)
        own = np.concatenate([np.ones((*own.shape[:-1], 1)), own], axis=-1)
        convolved = np.moveaxis(modulate(responses, own, task.orthogonalise), -1, 0)
        columns.update(zip((regressor.name for regressor in regressors), convolved, strict=True))
    return columns
