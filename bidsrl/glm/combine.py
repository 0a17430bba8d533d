"""Fixed effects over a participant's runs."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bidsrl.glm.run import RunFit

STATISTICS = ("effect", "variance", "t", "z")


def fixed_effects(runs: Sequence[RunFit], label: str) -> dict[str, np.ndarray]:
    """The runs' effects, weighted by their precision, so that a run with few such trials counts for little."""
    precisions = [1 / run.variance[label] for run in runs]
    variance = 1 / np.sum(precisions, axis=0)
    effect = variance * sum(run.effect[label] * weight for run, weight in zip(runs, precisions, strict=True))
    t = effect / np.sqrt(variance)
    return dict(zip(STATISTICS, (effect, variance, t, t_to_z(t, sum(run.df for run in runs))), strict=True))


def t_to_z(t: np.ndarray, df: int) -> np.ndarray:
    """The normal deviate with the same tail. It stops at 37, where the tail leaves double precision."""
    # The relation is nearly straight, so a table is exact to single precision and far quicker per voxel.
    table = np.sinh(np.linspace(0, 8, 8192))
    deviates = -special.ndtri(special.stdtr(df, -table).clip(min=1e-300))
    return np.copysign(np.interp(np.abs(t), table, deviates), t)
