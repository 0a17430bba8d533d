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
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each voxel's label, and each cluster's sign, size and mass, by flooding from the voxels over threshold.

    Only those are visited, which under the null is one in a thousand.
    """
    labels, queue = np.zeros(len(t), np.int32), np.empty_like(seeds)
    signs, sizes, masses = np.zeros(len(seeds)), np.zeros_like(seeds), np.zeros(len(seeds))
    count = 0
    for seed in seeds:
        if labels[seed]:
            continue
        sign = np.sign(t[seed])
        labels[seed], queue[0], visited, found = count + 1, seed, 0, 1
        while visited < found:
            voxel = queue[visited]
            visited += 1
            masses[count] += sign * t[voxel] - threshold
            for step in lattice.steps:
                neighbour = lattice.voxel_of_cell[lattice.cell_of_voxel[voxel] + step]
                if neighbour >= 0 and sign * t[neighbour] > threshold and not labels[neighbour]:
                    labels[neighbour], queue[found] = count + 1, neighbour
                    found += 1
        signs[count], sizes[count] = sign, found
        count += 1
    return labels, signs[:count], sizes[:count], masses[:count]


@compiled
def t_from_projections(projections: np.ndarray, tested: int, df: float, out: np.ndarray, start: int) -> None:
    """t for unit-length data, from (arrangement, basis vector, voxel) projections; the `tested` ones are first.

    If several are tested, it is the square root of F.
    """
    one, tiny, scale = np.float32(1), np.float32(1e-7), np.float32(df / tested)
    for arrangement in range(len(projections)):
        t = out[arrangement, start : start + projections.shape[2]]
        t[:] = one
        for row in range(projections.shape[1]):
            projection = projections[arrangement, row]
            for voxel in range(len(t)):
                t[voxel] -= projection[voxel] * projection[voxel]
        effect = projections[arrangement, 0]
        for row in range(1, tested):
            projection = projections[arrangement, row]
            for voxel in range(len(t)):
                effect[voxel] = np.sqrt(effect[voxel] * effect[voxel] + projection[voxel] * projection[voxel])
        for voxel in range(len(t)):
            t[voxel] = effect[voxel] * np.sqrt(scale / max(t[voxel], tiny))
