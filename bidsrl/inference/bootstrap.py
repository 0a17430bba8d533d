"""The wild bootstrap: maps as they would be with no effect, made by flipping the signs of residuals.

Each participant keeps their own noise, so it holds where people differ in variance. Shuffling does not.
"""

import math

import numpy as np
from scipy import sparse

from bidsrl.core.algebra import Basis, basis
from bidsrl.inference.flips import BATCH, Flips
from bidsrl.inference.kernels import flipped_t

TILE = 128  # voxels whose sums fit in the processor's nearest caches
ROUNDING = 1e-9
# Rows that flip together must be few, and leave enough others to flip.
LARGEST_SET, FEWEST_SETS = 4, 6


def tested_directions(found: Basis, contrast: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span a contrast's, in the coordinates of the design's basis. The first keeps its sign."""
    directions, lengths = np.linalg.qr((contrast @ found.to_coefficients).T)
    return directions.T * np.sign(lengths[0, 0])


def split_design(design: np.ndarray, contrast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split a design into orthonormal columns: those that the contrast tests, and the null model's."""
    found = basis(design)
    tested = tested_directions(found, contrast)
    others = np.linalg.svd(tested)[2][len(tested) :]
    return found.vectors @ tested.T, found.vectors @ others.T


def noise_levels(squares: np.ndarray, design_basis: np.ndarray) -> np.ndarray:
    """Each participant's noise SD relative to the others', from their mean squared standardised residuals.

    It is the error of predicting them from everyone else. So someone whose noise the design hides, as it does in a
    group of one, counts as noisy, and cannot make a finding alone.
    """
    unfitted = 1 - (design_basis**2).sum(axis=1)
    floor = 0.05  # in a few voxels, someone's residuals may be near 0 by chance
    return np.sqrt(squares + floor) / unfitted.clip(min=0.01)


def sets_with_a_mean(nuisance: np.ndarray) -> np.ndarray:
    """Number the rows, with one number for a few that have a mean of their own, as a person's maps do.

    Their residuals sum to 0, so they depend on one another too much to be flipped apart.
    """
    units = np.arange(len(nuisance))
    largest = np.clip(len(nuisance) // FEWEST_SETS, 2, LARGEST_SET)
    leverages = (nuisance**2).sum(axis=1)
    for row in np.flatnonzero(leverages > 1 / largest - ROUNDING):
        nearest = np.argsort(-nuisance @ nuisance[row])[:largest]
        # The first so many have a mean of their own if the null model fits all of their indicator.
        fitted = (nuisance[nearest].cumsum(axis=0) ** 2).sum(axis=1)
        sizes = 1 + np.flatnonzero(fitted > np.arange(1, largest + 1) - ROUNDING)
        if len(sizes):
            units[nearest[: sizes[0]]] = units[row]
    return np.unique(units, return_inverse=True)[1]


def shrinkage(model: np.ndarray, units: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """How fitting an orthonormal `model` shrinks each unit's residuals: along which (pattern, row), and to what SD.

    A unit of one row has one pattern, whose SD is √(1 − leverage).
    """
    order = np.argsort(units, kind="stable")
    patterns, sds = [], []
    for rows in np.split(order, np.bincount(units).cumsum()[:-1]):
        left, sizes, _ = np.linalg.svd(model[rows], full_matrices=False)
        shrunk = sizes < 1 - ROUNDING  # nothing is left to restore of a pattern that is fitted whole
        patterns.append(left[:, shrunk].T)
        sds.append(np.sqrt(1 - sizes[shrunk] ** 2))
    return sparse.csr_array(sparse.block_diag(patterns))[:, np.argsort(order)], np.concatenate(sds)


class WildBootstrap:
    """`data` is (participant, voxel), and `noise` each one's level of it. Rows that share a block flip as one."""

    def __init__(
        self,
        data: np.ndarray,
        design: np.ndarray,
        contrast: np.ndarray,
        noise: np.ndarray,
        blocks: np.ndarray | None = None,
    ) -> None:
        tested, nuisance = split_design(design, contrast)
        self.columns = np.column_stack([tested, nuisance]).astype(np.float32)
        self.rows = len(contrast)
        self.voxels = data.shape[1]
        self.units = sets_with_a_mean(nuisance) if blocks is None else blocks

        # Unweighted, the null model's fit would carry noisy people's noise into the residuals of quiet ones.
        variances = np.bincount(self.units, noise**2) / np.bincount(self.units)
        levels = np.sqrt(variances)[self.units, None]
        weighted = np.linalg.qr(nuisance / levels)[0]
        patterns, sds = shrinkage(weighted, self.units)
        restore = sparse.csr_array(patterns.T * (1 / sds - 1))

        self.tiles = np.zeros((math.ceil(self.voxels / TILE), len(data), TILE), np.float32)
        for tile, start in zip(self.tiles, range(0, self.voxels, TILE), strict=True):
            residuals = data[:, start : start + TILE] / levels
            residuals -= weighted @ (weighted.T @ residuals)
            residuals += restore @ (patterns @ residuals)
            residuals *= levels
            tile[:, : residuals.shape[1]] = residuals / np.linalg.norm(residuals, axis=0)

    def t_maps(self, flips: Flips, batch: int) -> np.ndarray:
        """The (flip, voxel) values of t, or of the square root of F, in one batch."""
        t = np.empty((BATCH, len(self.tiles) * TILE), np.float32)
        # Flipping the design's few columns is the same as flipping the residuals.
        columns = self.columns * flips.signs[batch, :, None]
        flipped_t(self.tiles, columns, flips.codes[batch], self.rows, t)
        return t[flips.used(batch), : self.voxels]
