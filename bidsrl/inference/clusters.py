"""Clusters of a t map."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bidsrl.core.problems import refusal, suggest
from bidsrl.inference.kernels import Lattice, find_clusters

DIRECTIONS = {"positive": (1.0,), "negative": (-1.0,), "both": (1.0, -1.0)}


@dataclass(frozen=True)
class Threshold:
    """How clusters are formed. Each direction is thresholded on its own, at a one-sided p."""

    t: float
    signs: tuple[float, ...]

    @staticmethod
    def at(p: float, df: int, direction: str) -> "Threshold":
        if direction not in DIRECTIONS:
            raise refusal(f"Unknown direction {direction!r}.", suggest(direction, DIRECTIONS))
        if not 0 < p < 0.5:
            raise refusal(f"The cluster-forming p is {p}.", "Give a value between 0 and 0.5, such as 0.001.")
        return Threshold(-float(special.stdtrit(df, p)), DIRECTIONS[direction])

    def height(self, t: np.ndarray) -> np.ndarray:
        """How far a statistic goes in the directions that are tested."""
        return np.abs(t) if len(self.signs) == 2 else self.signs[0] * t


@dataclass(frozen=True)
class Clusters:
    """Those of both directions. Arrays other than `labels` have a value per cluster."""

    labels: np.ndarray  # per voxel, from 1; 0 outside clusters
    sign: np.ndarray
    size: np.ndarray
    mass: np.ndarray  # the summed excess of |t| over the threshold

    @staticmethod
    def of(t: np.ndarray, threshold: Threshold, lattice: Lattice) -> "Clusters":
        level = t.dtype.type(threshold.t)
        return Clusters(*find_clusters(t, np.flatnonzero(threshold.height(t) > level), level, lattice))

    def peaks(self, t: np.ndarray) -> np.ndarray:
        """Each cluster's most extreme voxel."""
        voxels = np.flatnonzero(self.labels)
        ranked = voxels[np.lexsort((-np.abs(t[voxels]), self.labels[voxels]))]
        return ranked[np.cumsum(self.size) - self.size]

    def paint(self, values: np.ndarray, outside: float) -> np.ndarray:
        """A value per cluster, as a value per voxel."""
        return np.append(outside, values)[self.labels]
