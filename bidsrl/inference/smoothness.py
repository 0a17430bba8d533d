"""The smoothness and resels of a map, as SPM12 defines them."""

from itertools import combinations

import numpy as np

EPSILON = np.finfo(float).eps
ROUGHNESS = 4 * np.log(2)  # of a field whose FWHM is 1
MOST_IMAGES = 64


def images_for_smoothness(n: int) -> np.ndarray:
    return np.floor(np.linspace(1, n, min(n, MOST_IMAGES)) + 0.5).astype(int) - 1


def estimate_fwhm(series: np.ndarray, inflation: float, mask: np.ndarray) -> np.ndarray:
    """The FWHM along each axis, in voxels, from those images' (voxel, image) residuals over each voxel's SD.

    `inflation` is the number of all images over the degrees of freedom.
    """
    number = np.zeros(mask.shape, np.int32)
    number[mask] = np.arange(mask.sum())
    # Past the grid's last plane, a voxel is its own neighbour.
    number, counted = (np.pad(volume, (0, 1), mode="edge") for volume in (number, mask))
    for axis in range(3):
        counted = _pairs(counted, axis)
    counted[mask] &= np.einsum("vi,vi->v", series, series) >= np.sqrt(EPSILON)
    here = number[:-1, :-1, :-1][counted]
    ahead = np.array([np.roll(number, -1, axis)[:-1, :-1, :-1][counted] for axis in range(3)]).T
    if not len(here):
        return np.full(3, np.nan)

    roughness = np.empty((len(here), 3, 3))
    for start in range(0, len(here), 1024):
        span = slice(start, start + 1024)
        gradient = series[ahead[span]] - series[here[span], None]
        roughness[span] = np.einsum("vai,vbi->vab", gradient, gradient)
    roughness *= inflation / series.shape[1] / ROUGHNESS
    determinant = np.einsum("va,va->v", roughness[:, 0], np.cross(roughness[:, 1], roughness[:, 2]))
    per_voxel = np.sqrt(determinant.clip(0)).mean()
    per_axis = np.sqrt(np.einsum("vaa->va", roughness)).mean(axis=0)
    return np.cbrt(per_axis.prod() / per_voxel) / per_axis if per_voxel else np.full(3, np.nan)


def _pairs(cells: np.ndarray, axis: int) -> np.ndarray:
    """Where a cell and the next along an axis are both there."""
    return np.delete(cells, 0, axis) & np.delete(cells, -1, axis)


def count_resels(mask: np.ndarray, fwhm: np.ndarray) -> np.ndarray:
    """The mask's Euler characteristic, diameter, surface and volume, in units of the FWHM."""
    cells: dict[tuple[int, ...], np.ndarray] = {(): mask}
    for size in (1, 2, 3):
        cells |= {axes: _pairs(cells[axes[:-1]], axes[-1]) for axes in combinations(range(3), size)}
    counts = {axes: int(found.sum()) for axes, found in cells.items()}
    resels = np.zeros(4)
    for axes in counts:
        holding = [(-1) ** (len(more) - len(axes)) * n for more, n in counts.items() if set(axes) <= set(more)]
        resels[len(axes)] += sum(holding) / fwhm[list(axes)].prod()
    return resels
