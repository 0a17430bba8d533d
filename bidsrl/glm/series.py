"""Generalised least squares for a few time series of one run, under many versions of its task columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bidsrl.core.algebra import basis
from bidsrl.design.matrix import Design
from bidsrl.design.modulators import FLAT
from bidsrl.glm.noise import lagged_products, order_for, whiten, whitening_filters
from bidsrl.glm.run import RunEstimates

Columns = Mapping[str, Mapping[str, np.ndarray]]  # by run and name, (version, volume)


@dataclass(frozen=True, eq=False)
class SeriesRun:
    """One noise model, from the residuals of `design`, serves every series and version."""

    design: Design
    series: np.ndarray  # (volume, series); all NaN for one that the run lacks

    @cached_property
    def _taps(self) -> np.ndarray:
        vectors, present = self.design.basis.vectors, self.series[:, np.isfinite(self.series[0])]
        residuals = present - vectors @ (vectors.T @ present)
        products = lagged_products(residuals, order_for(self.design.timing.repetition_time))
        return whitening_filters((products[1:] / products[0]).mean(axis=1, keepdims=True), vectors)

    @cached_property
    def _nuisance(self) -> np.ndarray:
        return basis(whiten(self.design.table.to_numpy()[:, self.design.task.shape[1] :], self._taps)).vectors

    def clean(self, columns: np.ndarray) -> np.ndarray:
        """(volume, ...) whitened, and less the confounds, censored volumes and drifts."""
        before = whiten(columns.reshape(len(columns), -1), self._taps)
        after = before - self._nuisance @ (self._nuisance.T @ before)
        after[:, np.vecdot(after.T, after.T) <= FLAT**2 * np.vecdot(before.T, before.T)] = 0
        return after.reshape(columns.shape)

    @cached_property
    def cleaned(self) -> np.ndarray:
        return self.clean(self.series)

    def residuals(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the series on an orthonormal basis of clean columns, and their variance."""
        left = self.cleaned - vectors @ (vectors.T @ self.cleaned)
        df = len(left) - self._nuisance.shape[1] - vectors.shape[1]
        return left, np.vecdot(left.T, left.T) / (df if df > 0 else np.nan)

    def fit(self, columns: Mapping[str, np.ndarray], parts: Mapping[Any, np.ndarray]) -> RunEstimates:
        """`columns` are (version, volume), and `parts` weigh those of `design`. A "voxel" is a version's series.

        A part is NaN in a version that cannot estimate it.
        """
        names, task = list(columns), self.design.task.columns
        weights = np.zeros((len(parts), len(names)))
        weights[:, list(map(names.index, task))] = np.array(list(parts.values()))[:, : len(task)]
        versions = np.moveaxis(self.clean(np.stack([column.T for column in columns.values()], axis=-1)), 1, 0)
        effects, noises, covariances = [], [], []
        for version in versions:
            kept = version.any(axis=0) | weights.any(axis=0)
            found = basis(version[:, kept])
            contrasts = weights[:, kept] @ found.to_coefficients
            if found.null.size:
                contrasts[[not found.estimates(row) for row in weights[:, kept]]] = np.nan
            effects.append(contrasts @ (found.vectors.T @ self.cleaned))
            noises.append(self.residuals(found.vectors)[1])
            covariances.append(np.where(np.isnan(effects[-1]).all(axis=1), np.nan, contrasts @ contrasts.T))
        classes = np.arange(len(versions)).repeat(self.series.shape[1])
        return RunEstimates(list(parts), np.hstack(effects), np.hstack(noises), classes, np.array(covariances))

    def stretch(self, volumes: slice) -> "SeriesRun":
        """Some consecutive volumes, as a run of their own."""
        design = self.design
        tables = {name: getattr(design, name).iloc[volumes] for name in ("task", "confounds", "removed")}
        tables["task"] = tables["task"].loc[:, tables["task"].any()]
        return SeriesRun(replace(design, **tables, censored=design.censored[volumes]), self.series[volumes])
