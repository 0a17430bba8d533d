"""A region's simulated time series, and the first level's estimates from it."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from bidsrl.design.contrasts import Contrast
from bidsrl.design.convolve import Timing
from bidsrl.design.estimation import plan_estimation
from bidsrl.design.matrix import Design, build_design, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Task, onset_column
from bidsrl.glm.combine import fixed_effects
from bidsrl.glm.run import fit_run
from bidsrl.glm.scratch import Scratch
from bidsrl.simulate.sequences import SOURCE

TAIL = 20  # seconds of scanning after a run's last event
# The first level averages the noise's autocorrelation over neighbours. These make all the series neighbours.
TINY_VOXELS = np.full(3, 1e-6)


class Acquisition(NamedTuple):
    timing: Timing
    confounds: pd.DataFrame
    censored: np.ndarray


class Measured(NamedTuple):
    """`effect` and `variance` are (series, contrast). All are NaN for a contrast that no run can estimate."""

    effect: np.ndarray
    variance: np.ndarray
    vif: np.ndarray


@dataclass(frozen=True)
class Region:
    """Each contrast is simulated in a region of its own, which responds to that modulator's true values, z-scored."""

    task: Task  # as it is analysed
    true_task: Task
    contrasts: list[Contrast]
    high_pass: float | None
    acquisitions: dict[str, Acquisition]  # by the pilot's run
    # Of the true response over people, by contrast.
    mean: np.ndarray
    spread: np.ndarray
    noise: float  # its SD, in percent
    autocorrelation: float

    def scan(
        self, truth: pd.DataFrame, fitted: pd.DataFrame, deviations: np.ndarray, random: np.random.Generator
    ) -> Measured:
        """One person, once for each row of the (study, contrast) `deviations`. The tables are their trials."""
        true_heights = heights_of(truth, self.true_task.modulating, self.true_task.scale)
        heights, designs, series = heights_of(fitted, self.task.modulating, self.task.scale), {}, {}
        names = [contrast.regressors[0].name for contrast in self.contrasts]
        for run, rows in fitted[fitted[SOURCE].isin(self.acquisitions)].groupby("run"):
            timing, confounds, censored = self._acquisition(rows)
            columns = task_columns(self.task, rows, heights, timing)
            designs[run] = build_design(columns, timing, confounds, censored, self.high_pass)
            true = task_columns(self.true_task, truth.loc[rows.index], true_heights, timing)
            evoked = np.column_stack([true.get(name, np.zeros(timing.volumes)) for name in names])
            series[run] = evoked[:, None] * (self.mean + self.spread * deviations)
            series[run] += self._noise(series[run].shape, random)
        return measure(designs, series, self.contrasts, len(deviations))

    def _acquisition(self, rows: pd.DataFrame) -> Acquisition:
        """A run whose trials are cut short is scanned no further."""
        timing, confounds, censored = self.acquisitions[rows[SOURCE].iloc[0]]
        volumes = min(timing.volumes, volumes_for(rows, self.task, timing.repetition_time))
        return Acquisition(replace(timing, volumes=volumes), confounds[:volumes], censored[:volumes])

    def _noise(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        shocks = random.normal(0, self.noise, shape)
        shocks[1:] *= np.sqrt(1 - self.autocorrelation**2)
        return lfilter([1], [1, -self.autocorrelation], shocks, axis=0)


def volumes_for(rows: pd.DataFrame, task: Task, repetition_time: float) -> int:
    last = np.nanmax(rows[[onset_column(event.name) for event in task.events]].to_numpy(float), initial=0)
    return math.ceil((last + TAIL) / repetition_time)


def measure(
    designs: Mapping[str, Design], series: Mapping[str, np.ndarray], contrasts: Sequence[Contrast], count: int
) -> Measured:
    """The first level of one person. By run, the series are (volume, `count`, contrast), in percent."""
    plans = {index: plan_estimation(contrast, designs) for index, contrast in enumerate(contrasts)}
    plans, fits = {index: plan for index, plan in plans.items() if plan.possible}, {}
    for run, design in designs.items():
        if parts := {part: row for plan in plans.values() for part, row in plan.weights.get(run, {}).items()}:
            voxels = 100 + series[run].reshape(design.timing.volumes, -1)
            scratch = Scratch(io.BytesIO(), *voxels.shape)
            for volume in voxels:
                scratch.append(volume)
            fits[run] = fit_run(scratch, design, parts, np.ones((count, len(contrasts), 1), bool), TINY_VOXELS)
    effect, variance, vif = *np.full((2, count, len(contrasts)), np.nan), np.full(len(contrasts), np.nan)
    for index, plan in plans.items():
        runs = [(fits[run], list(parts)) for run, parts in plan.weights.items()]
        maps, own = fixed_effects(runs, plan.parts, plan.combination), slice(index, None, len(contrasts))
        effect[:, index], variance[:, index] = maps["effect"][own], maps["variance"][own]
        vif[index] = plan.vif(designs)
    return Measured(effect, variance, vif)
