"""Clusters and peaks of a map of t, or of the square root of F."""

from dataclasses import dataclass

import numpy as np

from bidsrl.core.problems import refusal, suggest
from bidsrl.inference.kernels import Lattice, find_clusters
from bidsrl.inference.random_field import Statistic

DIRECTIONS = {"positive": (1.0,), "negative": (-1.0,), "both": (1.0, -1.0)}


@dataclass(frozen=True)
class Threshold:
    """How clusters are formed. Each direction is thresholded on its own, at a one-sided p. F has no direction."""

    p: float
    t: float
    signs: tuple[float, ...]

    @staticmethod
    def at(p: float, statistic: Statistic, direction: str) -> "Threshold":
        if direction not in DIRECTIONS:
            raise refusal(f"Unknown direction {direction!r}.", suggest(direction, DIRECTIONS))
        if not 0 < p < 0.5:
            raise refusal(f"The cluster-forming p is {p}.", "Give a value between 0 and 0.5, such as 0.001.")
        return Threshold(p, statistic.quantile(p), DIRECTIONS["positive" if statistic.is_f else direction])

    def height(self, t: np.ndarray) -> np.ndarray:
        """How far a statistic goes in the directions that are tested."""
        return np.abs(t) if len(self.signs) == 2 else self.signs[0] * t


@dataclass(frozen=True)
class Clusters:
    """Those of both directions. `sign`, `size` and `mass` have a value per cluster."""

    labels: np.ndarray  # per voxel, from 1; 0 outside clusters
    sign: np.ndarray
    size: np.ndarray
    mass: np.ndarray  # the summed excess of |t| over the threshold
    peaks: np.ndarray  # the clusters' voxels that no neighbour goes beyond

    @staticmethod
    def of(t: np.ndarray, threshold: Threshold, lattice: Lattice) -> "Clusters":
        level = t.dtype.type(threshold.t)
        return Clusters(*find_clusters(t, np.flatnonzero(threshold.height(t) > level), level, lattice))

    def paint(self, values: np.ndarray, outside: float) -> np.ndarray:
        """A value per cluster, as a value per voxel."""
        return np.append(outside, values)[self.labels]
