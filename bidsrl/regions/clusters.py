"""The voxels of a region that is the clusters of a group map."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsrl.core.grid import Grid
from bidsrl.inference.clusters import Clusters, Threshold
from bidsrl.inference.leave_one_out import t_without_each
from bidsrl.inference.random_field import Statistic
from bidsrl.inference.second_level import SecondLevel


@dataclass(frozen=True)
class ClusterSearch:
    data: np.ndarray  # (participant, voxel of the mask)
    mask: np.ndarray
    searched: np.ndarray  # the part of the mask that the region may lie in
    grid: Grid
    p: float
    direction: str
    min_size: int

    def of(self, design: np.ndarray, contrast: np.ndarray) -> np.ndarray:
        """Give the voxels of the clusters of a t test."""
        result = self._fit(design, contrast)
        return self._voxels(result, result.values, result.df)

    def of_weighted_mean(self) -> np.ndarray:
        """Give the clusters of the mean that weights participants by the precision of their whole maps.

        That mean is uncorrelated with every difference between them. The plain one is so only if all are equally noisy:
        otherwise it picks voxels where the noisier people happen to be high, and they then seem to differ there.
        """
        return self._voxels(self._weighted_mean, self._weighted_mean.values, self._weighted_mean.df)

    def without_each(self) -> Iterator[np.ndarray]:
        """Give those clusters without each participant in turn."""
        result = self._weighted_mean
        maps = t_without_each(result.data, result.design, result.contrast[0])
        return (self._voxels(result, t, result.df - 1) for t in maps)

    @cached_property
    def _weighted_mean(self) -> SecondLevel:
        mean = self.data.mean(axis=0)
        shared = np.isfinite(mean)
        sd = np.array([np.sqrt(np.mean((values - mean)[shared] ** 2)) for values in self.data])
        weights = (1 / sd)[:, None]
        return self._fit(weights, np.ones((1, 1)), weights)

    def _fit(self, design: np.ndarray, contrast: np.ndarray, weights: np.ndarray | float = 1.0) -> SecondLevel:
        data = (self.data[:, self.searched[self.mask]] * weights).astype(self.data.dtype)
        return SecondLevel(data, self.searched, self.grid, design, contrast)

    def _voxels(self, result: SecondLevel, t: np.ndarray, df: int) -> np.ndarray:
        found = Clusters.of(t, Threshold.at(self.p, Statistic(df), self.direction), result.lattice)
        return np.flatnonzero(result.mask)[found.paint(found.size, outside=0) >= self.min_size]
