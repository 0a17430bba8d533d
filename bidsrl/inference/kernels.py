"""The compiled inner loops of the second level."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from bidsrl.core.machine import cache_folder


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with numba, cached in the user's cache folder rather than beside the installed code."""
    folder, usual = cache_folder("numba"), numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = usual or str(folder or "")  # type: ignore[attr-defined]
    try:
        return numba.njit(function, nogil=True, cache=folder is not None, error_model="numpy")
    finally:
        numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]


class Lattice(NamedTuple):
    """A mask's voxels, and how to reach the 18 that share a face or an edge with each."""

    cell_of_voxel: np.ndarray  # in the flattened grid, padded by one so that no step leaves it
    voxel_of_cell: np.ndarray  # -1 outside the mask
    steps: np.ndarray

    @staticmethod
    def of(mask: np.ndarray) -> "Lattice":
        padded = np.pad(mask, 1)
        cells = np.flatnonzero(padded)
        voxels = np.full(padded.size, -1, np.int32)
        voxels[cells] = np.arange(len(cells))
        moves = np.indices((3, 3, 3)).reshape(3, -1).T - 1
        moves = moves[np.isin(np.abs(moves).sum(axis=1), (1, 2))]
        return Lattice(cells, voxels, moves @ [padded[0].size, padded.shape[2], 1])


@compiled
def find_clusters(
    t: np.ndarray, seeds: np.ndarray, threshold: float, lattice: Lattice
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each voxel's label; each cluster's sign, size and mass; and the voxels that no neighbour goes beyond.

    It floods from the `seeds`, the voxels over threshold. Only those are visited: under the null, one in a thousand.
    """
    labels = np.zeros(len(t), np.int32)
    queue, peaks = np.empty_like(seeds), np.empty_like(seeds)
    signs, sizes, masses = np.zeros(len(seeds)), np.zeros_like(seeds), np.zeros(len(seeds))
    n_clusters = n_peaks = 0
    for seed in seeds:
        if labels[seed]:
            continue
        sign = np.sign(t[seed])
        labels[seed] = n_clusters + 1
        queue[0] = seed
        visited, found = 0, 1
        while visited < found:
            voxel = queue[visited]
            visited += 1
            masses[n_clusters] += sign * t[voxel] - threshold
            is_peak = True
            for step in lattice.steps:
                neighbour = lattice.voxel_of_cell[lattice.cell_of_voxel[voxel] + step]
                if neighbour < 0 or sign * t[neighbour] <= threshold:
                    continue
                is_peak &= sign * t[neighbour] <= sign * t[voxel]
                if not labels[neighbour]:
                    labels[neighbour] = n_clusters + 1
                    queue[found] = neighbour
                    found += 1
            if is_peak:
                peaks[n_peaks] = voxel
                n_peaks += 1
        signs[n_clusters] = sign
        sizes[n_clusters] = found
        n_clusters += 1
    return labels, signs[:n_clusters], sizes[:n_clusters], masses[:n_clusters], peaks[:n_peaks]


@compiled
def walsh_hadamard(values: np.ndarray, width: int) -> None:
    """Transform, in place, a power of 4 of rows of `width` values that are stored end to end."""
    span = width
    while span < len(values):
        for start in range(0, len(values), 4 * span):
            a = values[start : start + span]
            b = values[start + span : start + 2 * span]
            c = values[start + 2 * span : start + 3 * span]
            d = values[start + 3 * span : start + 4 * span]
            for i in range(span):
                first_sum, first_difference = a[i] + b[i], a[i] - b[i]
                second_sum, second_difference = c[i] + d[i], c[i] - d[i]
                a[i], c[i] = first_sum + second_sum, first_sum - second_sum
                b[i], d[i] = first_difference + second_difference, first_difference - second_difference
        span *= 4


@compiled
def flipped_t(tiles: np.ndarray, columns: np.ndarray, codes: np.ndarray, tested: int, out: np.ndarray) -> None:
    """Fill `out` (flip, voxel) with t under a batch of flips; or, if several columns are tested, the root of F.

    `tiles` is (tile, participant, voxel), of unit length in each voxel. The design's `columns` are orthonormal, with
    the `tested` ones first, so t needs only the data's projections on them.
    """
    n, width = tiles.shape[1:]
    scale = np.float32((n - columns.shape[1]) / tested)
    least = np.float32(1e-7)
    projections = np.empty(len(out) * width, np.float32)
    unexplained, effect = np.empty_like(projections), np.empty_like(projections)
    for tile in range(len(tiles)):
        unexplained[:] = 1
        for column in range(columns.shape[1]):
            projections[:] = 0
            for row in range(n):
                weight, residuals = columns[row, column], tiles[tile, row]
                sums = projections[codes[row] * width : (codes[row] + 1) * width]
                for voxel in range(width):
                    sums[voxel] += weight * residuals[voxel]
            walsh_hadamard(projections, width)
            for i in range(len(projections)):
                unexplained[i] -= projections[i] * projections[i]
            if column == 0:
                for i in range(len(projections)):
                    effect[i] = projections[i]
            elif column < tested:
                for i in range(len(projections)):
                    effect[i] = np.sqrt(effect[i] * effect[i] + projections[i] * projections[i])
        for flip in range(len(out)):
            t = out[flip, tile * width : (tile + 1) * width]
            effects, errors = effect[flip * width :], unexplained[flip * width :]
            for voxel in range(width):
                t[voxel] = effects[voxel] * np.sqrt(scale / max(errors[voxel], least))
