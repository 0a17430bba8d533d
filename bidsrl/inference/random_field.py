"""Smoothness, resels and random-field p-values of a t map, as SPM12 defines them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

EPSILON = np.finfo(float).eps
ROUGHNESS = 4 * np.log(2)  # of a field whose FWHM is 1
MOST_IMAGES = 64


def estimate_fwhm(standardised: np.ndarray, df: int, mask: np.ndarray) -> np.ndarray:
    """The FWHM along each axis, in voxels, from (image, voxel) residuals divided by each voxel's SD."""
    n = len(standardised)
    kept = np.floor(np.linspace(1, n, min(n, MOST_IMAGES)) + 0.5).astype(int) - 1
    series = np.ascontiguousarray(standardised[kept].T)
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
    roughness *= n / df / len(kept) / ROUGHNESS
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


def euler_densities(t: np.ndarray | float, df: float) -> np.ndarray:
    """Of a t field, in 0 to 3 dimensions."""
    t = np.asarray(t, float)
    tail = (1 + t**2 / df) ** (-(df - 1) / 2)
    gammas = np.exp(special.gammaln((df + 1) / 2) - special.gammaln(df / 2)) / np.sqrt(df / 2)
    return np.array(
        [
            special.stdtr(df, -t),
            ROUGHNESS**0.5 * tail / (2 * np.pi),
            ROUGHNESS * tail * t * gammas / (2 * np.pi) ** 1.5,
            ROUGHNESS**1.5 * tail * ((df - 1) * t**2 / df - 1) / (2 * np.pi) ** 2,
        ]
    )


@dataclass(frozen=True)
class Field:
    df: float
    resels: np.ndarray

    def expected_clusters(self, t: np.ndarray | float) -> np.ndarray:
        return self.resels @ euler_densities(t, self.df).clip(min=EPSILON)

    def p_extent(self, size: np.ndarray, threshold: float) -> np.ndarray:
        """The chance that a cluster has at least `size` resels."""
        dimension = np.flatnonzero(self.resels)[-1]
        density = euler_densities(threshold, self.df).clip(min=EPSILON)
        expected_size = density[0] / density[dimension]
        return np.exp(-((special.gamma(dimension / 2 + 1) * size / expected_size) ** (2 / dimension)))

    def p_familywise(self, p_extent: np.ndarray, threshold: float) -> np.ndarray:
        """The chance of at least one cluster so large."""
        return -np.expm1(-(self.expected_clusters(threshold) + EPSILON) * p_extent)


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q-values."""
    order = np.argsort(p)[::-1]
    q = np.empty_like(p)
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q
