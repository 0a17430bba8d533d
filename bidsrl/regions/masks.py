"""Sets of voxels. On the maps' grid, one is the sorted places of its voxels in the flattened volume."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from bidsrl.core.grid import Grid


@dataclass(frozen=True)
class Mask:
    """An image's voxels, cut down to the box around them."""

    inside: np.ndarray
    grid: Grid

    @staticmethod
    def of(inside: np.ndarray, grid: Grid) -> "Mask":
        voxels = np.argwhere(inside)
        first, last = voxels.min(axis=0), voxels.max(axis=0)
        box = np.ascontiguousarray(inside[tuple(map(slice, first, last + 1))])
        return Mask(box, Grid(box.shape, grid.affine @ from_matvec(np.eye(3), first)))

    def on(self, grid: Grid) -> np.ndarray:
        """By nearest neighbour, through the two affines."""
        corners = np.indices((2, 2, 2)).reshape(3, -1).T * self.grid.shape - 0.5
        voxels = voxels_around(apply_affine(self.grid.affine, corners), grid)
        return voxels[sample(self.inside, self.grid, millimetres(voxels, grid))]


@dataclass(frozen=True)
class Sphere:
    centre: tuple[float, ...]
    radius: float

    def on(self, grid: Grid) -> np.ndarray:
        corners = (np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1) * self.radius + self.centre
        voxels = voxels_around(corners, grid)
        # Headers hold affines in single precision, and a voxel on the surface is inside.
        return voxels[np.linalg.norm(millimetres(voxels, grid) - self.centre, axis=1) <= self.radius + 1e-4]


def voxels_around(points: np.ndarray, grid: Grid) -> np.ndarray:
    """The grid's voxels in the box around some points in millimetres."""
    places = apply_affine(np.linalg.inv(grid.affine), points)
    first, end = (edge.clip(0, grid.shape).astype(int) for edge in (places.min(axis=0) - 1, places.max(axis=0) + 2))
    return np.ravel_multi_index(np.ix_(*map(np.arange, first, end)), grid.shape).ravel()


def millimetres(voxels: np.ndarray, grid: Grid) -> np.ndarray:
    return apply_affine(grid.affine, np.column_stack(np.unravel_index(voxels, grid.shape)))


def sample(volume: np.ndarray, grid: Grid, points: np.ndarray) -> np.ndarray:
    """The value of the voxel nearest to each point; 0 beyond the grid."""
    # The margin sends a point midway between two voxels the same way, however it was rounded.
    nearest = np.floor(apply_affine(np.linalg.inv(grid.affine), points) + 0.500001).astype(int)
    covered = ((nearest >= 0) & (nearest < grid.shape)).all(axis=1)
    values = np.zeros(len(points), volume.dtype)
    values[covered] = volume[tuple(nearest[covered].T)]
    return values


def with_signal(mean_image: np.ndarray) -> np.ndarray:
    """Voxels of at least half the brain's median intensity. Percent change is mostly noise in the others."""
    return mean_image >= np.nanmedian(mean_image) / 2
