"""Freedman-Lane permutation, a batch of arrangements per matrix product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from nibabel import Nifti1Image

from bidsrl.core.algebra import Basis, basis, residuals
from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import refusal
from bidsrl.inference.arrangements import Arrangements, exchangeable_units, shuffles, sign_flips
from bidsrl.inference.clusters import Threshold
from bidsrl.inference.kernels import t_from_projections

BATCH = 32
TILE = 1024  # voxels per product, so that its result is still in the cache when it is reduced
TIE = 1e-5  # permuted statistics are in single precision; one this near the observed is equal to it


@dataclass(frozen=True)
class Permutation:
    """Family-wise p-values: 1 outside clusters, and NaN outside the mask."""

    p_voxel: Nifti1Image
    p_size: Nifti1Image
    p_mass: Nifti1Image
    p_tfce: Nifti1Image | None
    arrangements: int  # besides the observed one
    exhaustive: bool
    threshold: Threshold
    smallest_p: float


def tested_directions(found: Basis, contrast: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span a contrast's, in the coordinates of the design's basis. The first keeps its sign."""
    directions, lengths = np.linalg.qr((contrast @ found.to_coefficients).T)
    return directions.T * np.sign(lengths[0, 0])


class FreedmanLane:
    """The t maps of rearranged residuals from the nuisance model, for any contrast.

    The design is split into an orthonormal effect and nuisance. Rearranging those few columns is the same
    as rearranging the residuals, and t needs only the residuals' projections on them.
    """

    def __init__(self, data: np.ndarray, design: np.ndarray, contrast: np.ndarray) -> None:
        found = basis(design)
        tested = tested_directions(found, contrast)
        nuisance = found.vectors @ np.linalg.svd(tested)[2][len(tested) :].T
        self.design, self.contrast, self.df = design, contrast, len(design) - tested.shape[1]
        self.tiles = []
        for start in range(0, data.shape[1], TILE):
            tile = data[:, start : start + TILE].astype(float)
            tile -= nuisance @ (nuisance.T @ tile)
            self.tiles.append((tile / np.linalg.norm(tile, axis=0)).astype(np.float32))
        self.voxels = data.shape[1]
        # Shuffling leaves the mean as it is, so it cannot test an effect that involves the mean.
        constant = np.ones((len(design), 1))
        self.shuffled = bool(np.abs(residuals(constant, nuisance)).max() < 1e-8)
        if self.shuffled:
            # The residuals have no mean however they are shuffled, so that column need not be computed.
            left, sizes, _ = np.linalg.svd(residuals(nuisance, constant), full_matrices=False)
            nuisance = left[:, sizes > 0.5]
        self.columns = np.column_stack([found.vectors @ tested.T, nuisance]).astype(np.float32)

    def arrange(
        self, wanted: int, seed: int, blocks: Sequence[object] | None = None, whole: bool = False
    ) -> Arrangements:
        random, n = np.random.default_rng(seed), len(self.design)
        labels = np.zeros(n, int) if blocks is None else pd.factorize(pd.Series(list(blocks)))[0]
        if len(labels) != n or (labels < 0).any():
            raise refusal(f"There are {n} images and {(labels >= 0).sum()} block labels.", "Give each image one.")
        units = exchangeable_units(labels, whole)
        if not self.shuffled:
            return sign_flips(units, wanted, random)
        if not _varies(self.design @ self.contrast.T, units):
            remedy = "Move whole blocks for an effect between them, and shuffle within them for one within them."
            raise refusal("No shuffle that the blocks allow changes the effect.", remedy)
        return shuffles(self.design, units, wanted, random)

    def equivalents(self, arranged: Arrangements) -> int:
        """How many arrangements leave the tested columns' span as it is."""
        tested = self.columns[:, : len(self.contrast)]
        overlaps = tested.T @ (tested[arranged.order] * arranged.sign[..., None])
        return int(np.isclose((overlaps**2).sum(axis=(1, 2)), tested.shape[1], atol=1e-5).sum())

    def t_maps(self, order: np.ndarray, sign: np.ndarray) -> np.ndarray:
        """(arrangement, voxel)"""
        rows = (self.columns[order] * sign[..., None].astype(np.float32)).transpose(0, 2, 1)
        stacked = rows.reshape(-1, order.shape[1])
        t = np.empty((len(order), self.voxels), np.float32)
        for index, tile in enumerate(self.tiles):
            projections = (stacked @ tile).reshape(*rows.shape[:2], -1)
            t_from_projections(projections, len(self.contrast), float(self.df), t, index * TILE)
        return t

    def null(
        self, arranged: Arrangements, maxima: Callable[[np.ndarray], list[float]], threads: int | None
    ) -> np.ndarray:
        """(statistic, arrangement): the `maxima` of each arrangement's t map."""

        def batch(start: int) -> list[list[float]]:
            span = slice(start, start + BATCH)
            return [maxima(t) for t in self.t_maps(arranged.order[span], arranged.sign[span])]

        with thread_pool(threads) as pool:
            return np.concatenate(list(pool.map(batch, range(0, len(arranged.order), BATCH)))).T


def _varies(effect: np.ndarray, units: list[np.ndarray]) -> bool:
    return any(np.ptp(effect[own], axis=0).max() > 1e-9 * np.abs(effect).max() for own in units)


def corrected_p(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    reached = len(null) - np.searchsorted(np.sort(null), observed - TIE * np.abs(observed))
    return (1 + reached) / (1 + len(null))
