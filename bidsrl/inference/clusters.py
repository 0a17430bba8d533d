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

    t: float
    signs: tuple[float, ...]

    @staticmethod
    def at(p: float, statistic: Statistic, direction: str) -> "Threshold":
        if direction not in DIRECTIONS:
            raise refusal(f"Unknown direction {direction!r}.", suggest(direction, DIRECTIONS))
        if not 0 < p < 0.5:
            raise refusal(f"The cluster-forming p is {p}.", "Give a value between 0 and 0.5, such as 0.001.")
        return Threshold(statistic.quantile(p), DIRECTIONS["positive" if statistic.is_f else direction])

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

    def local_maxima(self, t: np.ndarray, lattice: Lattice) -> np.ndarray:
        """The voxels of clusters that no neighbour goes beyond, from the most extreme down."""
        voxels = np.flatnonzero(self.labels)
        around = lattice.voxel_of_cell[lattice.cell_of_voxel[voxels, None] + lattice.steps]
        beyond = (around >= 0) & (np.sign(t[voxels, None]) * t[around] > np.abs(t[voxels, None]))
        peaks = voxels[~beyond.any(axis=1)]
        return peaks[np.argsort(-np.abs(t[peaks]), kind="stable")]

    def paint(self, values: np.ndarray, outside: float) -> np.ndarray:
        """A value per cluster, as a value per voxel."""
        return np.append(outside, values)[self.labels]
