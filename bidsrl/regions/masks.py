"""Regions as masks on the maps' grid."""

import numpy as np
from nibabel.affines import apply_affine

from bidsrl.core.grid import Grid


def resample(mask: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Nearest neighbour, through the two affines."""
    if source.matches(target):
        return mask
    voxels = np.indices(target.shape).reshape(3, -1).T
    nearest = np.floor(apply_affine(np.linalg.inv(source.affine) @ target.affine, voxels) + 0.5).astype(int)
    covered = ((nearest >= 0) & (nearest < source.shape)).all(axis=1)
    resampled = np.zeros(len(voxels), bool)
    resampled[covered] = mask[tuple(nearest[covered].T)]
    return resampled.reshape(target.shape)


def with_signal(mean_image: np.ndarray) -> np.ndarray:
    """Voxels of at least half the brain's median intensity. Percent change is mostly noise in the others."""
    return mean_image >= np.nanmedian(mean_image) / 2
