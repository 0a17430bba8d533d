"""One participant's regions, fitted again with other regressors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bidsrl.design.contrasts import Contrast, Row
from bidsrl.design.estimation import plan_estimation
from bidsrl.design.matrix import Onsets, modulated_columns, place_onsets
from bidsrl.design.modulators import answered_rows, as_heights, moments
from bidsrl.design.task import Task
from bidsrl.design.units import Modulator, SignalSizes, compared_in, signal_sds
from bidsrl.glm.combine import pool_runs
from bidsrl.glm.series import Columns, SeriesRun
from bidsrl.robustness.comparison import Likelihood, likelihood_of
from bidsrl.robustness.variants import Variants, Version


def contrast_effects(
    runs: Mapping[str, SeriesRun], columns: Columns, contrasts: Sequence[Contrast]
) -> dict[str, np.ndarray]:
    """(version and then region) for each contrast that the runs can estimate, pooled as the maps are."""
    designs = {name: run.design for name, run in runs.items()}
    plans = {one.label: plan for one in contrasts if (plan := plan_estimation(one, designs)).possible}
    parts = defaultdict[str, dict[Row, np.ndarray]](dict)
    for plan in plans.values():
        for name, own in plan.weights.items():
            parts[name] |= own
    fits, effects = {name: runs[name].fit(columns[name], own) for name, own in parts.items()}, {}
    for label, plan in plans.items():
        used = [(fits[name], list(own)) for name, own in plan.weights.items()]
        effects[label] = pool_runs(used, plan.parts, plan.combination)[0][:, 0]
    return effects


@dataclass(frozen=True)
class Refit:
    variants: Variants
    trials: pd.DataFrame
    signals: pd.DataFrame  # for those trials, every column that a version names
    runs: Mapping[str, SeriesRun]

    def effects(self, contrasts: Sequence[Contrast]) -> dict[str, np.ndarray]:
        """(version, region), by contrast."""
        by_unit = defaultdict(list)
        for contrast in contrasts:
            by_unit[compared_in(contrast)].append(contrast)
        found: dict[str, np.ndarray] = {}
        for compared, alike in by_unit.items():
            columns = self._columns(self.variants.task, self._modulators[0], self._in_one_unit(compared))
            found |= contrast_effects(self.runs, columns, alike)
        return {label: values.reshape(len(self.variants.versions), -1) for label, values in found.items()}

    @cached_property
    def sizes(self) -> SignalSizes:
        """Over the versions."""
        z_scored = np.array([version.scale == "z" for version in self.variants.versions])
        return SignalSizes(signal_sds(self.variants.task, self.trials, self._modulators[0]), z_scored)

    def _in_one_unit(self, compared: Sequence[Modulator]) -> np.ndarray:
        """Give the heights in the unit of the compared conditions. Weights would not do: each version has its own."""
        task = self.variants.task
        heights = self._modulators[1].copy()
        for condition, rows in answered_rows(self.trials).items():
            for modulator in (one for one in compared if one.condition == condition):
                column = task.modulating.index(task.column_of(modulator.signal))
                heights[:, rows, column] /= self.sizes.factor(modulator, compared)[:, None]
        return heights

    def spread(self, contrast: Contrast) -> np.ndarray:
        """In each version, the SD of the contrast's modulators, which sets its unit; 1 for an event."""
        task, heights, spreads = self.variants.task, self._modulators[1], []
        for one in (one for one in contrast.regressors if one.signal):
            rows = (self.trials["condition"] == one.cell.condition).to_numpy() if one.cell.condition else slice(None)
            column = task.modulating.index(task.column_of(str(one.signal)))
            spreads.append(moments(heights[:, rows, column, None])[1].ravel())
        return np.mean(spreads, axis=0) if spreads else np.ones(len(heights))

    def likelihood(self, signals: Sequence[str]) -> Likelihood:
        """Of the regressors that the compared models differ in."""
        # Orthogonalising changes no model's fit, but would mix its signals into the columns that all share.
        task, versions = replace(self.variants.task, orthogonalise=False), list(self.variants.models.values())
        return likelihood_of(self.runs, self._columns(task, *self._gather(versions)), signals)

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        return {name: (self.trials["run"] == name).to_numpy() for name in self.runs}

    @cached_property
    def _placed(self) -> dict[str, list[Onsets]]:
        return {
            name: list(place_onsets(self.variants.task, self.trials[self._rows[name]], run.design.timing))
            for name, run in self.runs.items()
        }

    @cached_property
    def _modulators(self) -> tuple[np.ndarray, np.ndarray]:
        return self._gather(self.variants.versions)

    def _gather(self, versions: Sequence[Version]) -> tuple[np.ndarray, np.ndarray]:
        """The (version, trial, column of the task) values, raw and as heights; NaN where a version has none."""
        modulating = self.variants.task.modulating
        names = [version.columns.get(column) for version in versions for column in modulating]
        raw = self.signals.reindex(columns=names).to_numpy(float).reshape(len(self.trials), len(versions), -1)
        raw, scales = raw.swapaxes(0, 1), np.array([version.scale for version in versions])
        heights = np.empty(raw.shape)
        for scale in set(scales):
            heights[scales == scale] = as_heights(raw[scales == scale], self.trials, scale)
        return raw, heights

    def _columns(self, task: Task, raw: np.ndarray, heights: np.ndarray) -> Columns:
        return {
            name: modulated_columns(task, self._placed[name], raw[:, rows], heights[:, rows])
            for name, rows in self._rows.items()
        }
