"""The unit of a modulator's effect, which depends on how widely each participant's signal swings.

Z-scoring makes an effect a response per SD of the signal. So where a brain responds per unit of the signal, a wider
signal passes for a larger response, between conditions and between people alike.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.design.contrasts import Contrast, Term
from bidsrl.design.modulators import FLAT, answered_rows, moments
from bidsrl.design.task import Regressor, Task


class Modulator(NamedTuple):
    """A signal in one condition, which is what is z-scored as a whole."""

    signal: str
    condition: str | None


def modulator_of(regressor: Regressor) -> Modulator | None:
    return Modulator(regressor.signal, regressor.cell.condition) if regressor.signal else None


def sole_modulator(contrast: Contrast) -> Modulator | None:
    """Give the modulator whose unit a contrast is in, if all its regressors are of one."""
    modulators = set(map(modulator_of, contrast.regressors))
    return modulators.pop() if len(modulators) == 1 else None


def modulators_of(contrasts: Iterable[Contrast]) -> list[Modulator]:
    found = (modulator_of(regressor) for contrast in contrasts for regressor in contrast.regressors)
    return list(dict.fromkeys(filter(None, found)))


def signal_sds(task: Task, trials: pd.DataFrame, raw: np.ndarray | None = None) -> dict[Modulator, np.ndarray]:
    """Give the SD of each of a participant's modulators before scaling; NaN for a flat one.

    `raw` are (..., trial, column of `task.modulating`) values that stand in for the trials' own.
    """
    modulating = task.modulating
    raw = trials[modulating].astype(float).to_numpy() if raw is None else raw
    places = {signal: modulating.index(task.column_of(signal)) for event in task.events for signal in event.modulators}
    sds: dict[Modulator, np.ndarray] = {}
    for condition, rows in answered_rows(trials).items():
        sd = moments(raw[..., rows, :])[1][..., 0, :]
        sd = np.where(sd > FLAT, sd, np.nan)
        sds |= {Modulator(signal, condition): sd[..., place] for signal, place in places.items()}
    return sds


def _on_both_sides(weights: Collection[tuple[Modulator | None, float]]) -> list[Modulator]:
    """Find the modulators of each signal that is added in one condition and subtracted in another."""
    modulated = [(modulator, weight) for modulator, weight in weights if modulator and weight]
    added = {modulator for modulator, weight in modulated if weight > 0}
    subtracted = {modulator for modulator, weight in modulated if weight < 0}
    signals = {one.signal for one in added for other in subtracted if one.signal == other.signal and one != other}
    return list(dict.fromkeys(modulator for modulator, _ in modulated if modulator.signal in signals))


def compared_in(contrast: Contrast) -> tuple[Modulator, ...]:
    """Find the modulators that a contrast compares between conditions."""
    compared = []
    for row in contrast.rows:
        compared += _on_both_sides([(modulator_of(one), term.weight) for term in row for one in term.regressors])
    return tuple(dict.fromkeys(compared))


@dataclass(frozen=True)
class SignalSizes:
    """The SDs of a GLM's modulators: numbers, or arrays over participants or over versions of the signals."""

    sds: Mapping[Modulator, np.ndarray]
    z_scored: bool | np.ndarray
    unshrunk: Mapping[Modulator, np.ndarray] = field(default_factory=dict)  # of the signals that come from a fit

    def sd(self, modulator: Modulator) -> np.ndarray:
        return self.sds.get(modulator, np.full(np.shape(self.z_scored), np.nan))

    def unshrunk_sd(self, modulator: Modulator) -> np.ndarray:
        return self.unshrunk.get(modulator, self.sd(modulator))

    def of(self, people: np.ndarray) -> "SignalSizes":
        """Keep some of the participants."""
        sds = {modulator: sd[people] for modulator, sd in self.sds.items()}
        unshrunk = {modulator: sd[people] for modulator, sd in self.unshrunk.items()}
        return SignalSizes(sds, np.asarray(self.z_scored)[people], unshrunk)

    def common_sd(self, signal: str, compared: Collection[Modulator]) -> np.ndarray:
        """Give the harmonic mean of a signal's SDs, which keeps a nearly flat condition's noise from taking over."""
        inverses = np.array([1 / self.sd(modulator) for modulator in compared if modulator.signal == signal])
        total = np.nansum(inverses, axis=0)
        return np.isfinite(inverses).sum(axis=0) / np.where(total > 0, total, np.nan)

    def factor(self, modulator: Modulator | None, compared: Collection[Modulator]) -> np.ndarray:
        """Give what turns a modulator's effect into the unit that the `compared` conditions share."""
        if modulator is None or modulator not in compared:
            return np.ones(np.shape(self.z_scored))
        factor = self.common_sd(modulator.signal, compared) / self.sd(modulator)
        return np.where(self.z_scored & np.isfinite(factor), factor, 1.0)


def in_one_unit(contrast: Contrast, sizes: SignalSizes) -> Contrast:
    """Weigh a participant's regressors so that a signal has one unit in all the conditions that are compared."""
    compared = compared_in(contrast)
    if not compared:
        return contrast

    def converted(term: Term) -> Term:
        return term._replace(factors=tuple(float(sizes.factor(modulator_of(one), compared)) for one in term.regressors))

    return contrast._replace(rows=tuple(tuple(map(converted, row)) for row in contrast.rows))


@dataclass(frozen=True)
class ContrastSum:
    """A weighted sum of a participant's effect maps."""

    contrasts: Sequence[Contrast]
    weights: Sequence[float]

    @classmethod
    def of(cls, weights: Mapping[str, float], contrasts: Iterable[Contrast]) -> "ContrastSum":
        """`weights` are by label."""
        by_label = {contrast.label: contrast for contrast in contrasts}
        return cls([by_label[label] for label in weights], list(weights.values()))

    @property
    def modulators(self) -> list[Modulator]:
        return modulators_of(self.contrasts)

    @cached_property
    def sole_modulators(self) -> list[Modulator | None]:
        return list(map(sole_modulator, self.contrasts))

    @cached_property
    def compared(self) -> list[Modulator]:
        return _on_both_sides(list(zip(self.sole_modulators, self.weights, strict=True)))

    @property
    def inconvertible(self) -> list[str]:
        """The labels of maps that mix units, beside a map that has one of their signals in other conditions."""
        parts = [set(modulators_of([contrast])) for contrast in self.contrasts]
        labels = []
        for contrast, sole, part in zip(self.contrasts, self.sole_modulators, parts, strict=True):
            shared = [{one.signal for one in part} & {one.signal for one in other} for other in parts]
            differing = [{one.signal for one in part ^ other} for other in parts]
            if not sole and any(map(set.intersection, shared, differing)):
                labels.append(contrast.label)
        return labels

    def in_one_unit(self, sizes: SignalSizes) -> dict[str, np.ndarray]:
        """Give each map's weight, by label, so that a signal has one unit in all the conditions that are compared."""
        terms = zip(self.contrasts, self.weights, self.sole_modulators, strict=True)
        return {contrast.label: weight * sizes.factor(sole, self.compared) for contrast, weight, sole in terms}
