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
from bidsrl.design.modulators import as_heights, moments
from bidsrl.design.task import Task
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
        found = contrast_effects(self.runs, self._columns(self.variants.task, *self._modulators), contrasts)
        return {label: values.reshape(len(self.variants.versions), -1) for label, values in found.items()}

    def spread(self, contrast: Contrast) -> np.ndarray:
        """In each version, the SD of the contrast's modulators, which sets its unit; 1 for an event."""
        task, heights, spreads = self.variants.task, self._modulators[1], []
        events = {event.name: event for event in task.events}
        for one in (one for one in contrast.regressors if one.signal):
            rows = (self.trials["condition"] == one.cell.condition).to_numpy() if one.cell.condition else slice(None)
            column = task.modulating.index(events[one.event].modulators[str(one.signal)])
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
