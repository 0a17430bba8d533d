"""One number per participant or time point from a region's voxels."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bidsrl.core.problems import refusal


class Component(NamedTuple):
    scores: np.ndarray
    weights: np.ndarray
    variance_explained: float


def first_component(matrix: ArrayLike) -> Component:
    """With SPM's sign and scale: nothing is centred, and the weights sum to a positive number."""
    values = np.asarray(matrix, float)
    if values.ndim != 2 or not values.any() or not np.isfinite(values).all():
        raise refusal("An eigenvariate needs a matrix of finite values, not all 0.", "Drop missing voxels.")
    # From the smaller matrix of products, as SPM does. LAPACK's SVD is slower, and fails on some filtered series.
    wide = len(values) < values.shape[1]
    squares, axes = np.linalg.eigh(values @ values.T if wide else values.T @ values)
    weights = axes[:, -1] @ values / np.sqrt(squares[-1]) if wide else axes[:, -1]
    weights = weights if weights.sum() >= 0 else -weights
    return Component(values @ weights / np.sqrt(len(weights)), weights, squares[-1] / squares.sum())


def eigenvariate(matrix: ArrayLike) -> np.ndarray:
    """The first eigenvariate, as SPM computes it. Rows are participants or time points; columns, voxels."""
    return first_component(matrix).scores


def group_responses(responses: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Average the participants' `response` for each combination of `keys`, with t's 95% interval."""
    table = responses.groupby(keys, sort=False)["response"].agg(response="mean", se="sem", n="count")
    margin = special.stdtrit(table["n"] - 1, 0.975) * table["se"]
    return table.assign(low=table["response"] - margin, high=table["response"] + margin).reset_index()
