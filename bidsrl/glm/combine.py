"""Fixed effects over a participant's runs."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import special

from bidsrl.glm.run import RunEstimates, RunFit

BLOCK_VALUES = 2**16


def fixed_effects(
    runs: Sequence[tuple[RunFit, Sequence[Hashable]]], parts: Sequence[Hashable], combination: np.ndarray
) -> dict[str, np.ndarray]:
    """The maps of `combination` @ `parts`: a t test if it has one row, and else an F test.

    Each run comes with the parts that it estimates. They are weighted by their precision, so that a run with
    few such trials counts for little.
    """
    voxels, df = len(runs[0][0].mean), sum(run.df for run, _ in runs)
    width, joint = max(BLOCK_VALUES // len(parts) ** 2, 1), len(combination) > 1
    first, second = np.empty((2, voxels), np.float32)
    for start in range(0, voxels, width):
        span = slice(start, min(start + width, voxels))
        effect, covariance = pool_runs(runs, parts, combination, span)
        if joint:
            first[span] = np.einsum("vr,vrs,vs->v", effect, np.linalg.inv(covariance), effect) / len(combination)
        else:
            first[span], second[span] = effect[:, 0], covariance[:, 0, 0]
    if joint:
        return {"F": first, "z": f_to_z(first, len(combination), df)}
    t = first / np.sqrt(second)
    return {"effect": first, "variance": second, "t": t, "z": t_to_z(t, df)}


def pool_runs(
    runs: Sequence[tuple[RunEstimates, Sequence[Hashable]]],
    parts: Sequence[Hashable],
    combination: np.ndarray,
    span: slice = slice(None),
) -> tuple[np.ndarray, np.ndarray]:
    """The (voxel, row) effects, and their covariance."""
    information = np.zeros((len(runs[0][0].noise[span]), len(parts), len(parts)))
    score = np.zeros(information.shape[:2])
    for run, own in runs:
        effect, precision = run.estimates(own, span)
        places = np.array([parts.index(part) for part in own])
        information[:, places[:, None], places] += precision
        score[:, places] += np.einsum("vab,vb->va", precision, effect)
    gain = np.einsum("ra,vab->vrb", combination, np.linalg.inv(information))
    return np.einsum("vrb,vb->vr", gain, score), np.einsum("vrb,sb->vrs", gain, combination)


# The relations are nearly straight, so a table is exact to single precision and far quicker per voxel.
TABLE = np.sinh(np.linspace(0, 8, 8192))


def t_to_z(t: np.ndarray, df: int) -> np.ndarray:
    """The normal deviate with the same tail. It stops at 37, where the tail leaves double precision."""
    return np.copysign(np.interp(np.abs(t), TABLE, _deviate(special.stdtr(df, -TABLE))), t)


def f_to_z(f: np.ndarray, rows: int, df: int) -> np.ndarray:
    return np.interp(np.sqrt(f), TABLE, _deviate(special.fdtrc(rows, df, TABLE**2)))


def _deviate(tail: np.ndarray) -> np.ndarray:
    return -special.ndtri(tail.clip(1e-300, 1 - 1e-16))
