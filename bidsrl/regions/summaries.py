"""One number per participant or time point from a region's voxels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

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
    _, sizes, axes = np.linalg.svd(values, full_matrices=False)
    weights = axes[0] if axes[0].sum() >= 0 else -axes[0]
    return Component(values @ weights / np.sqrt(len(weights)), weights, sizes[0] ** 2 / (sizes**2).sum())


def eigenvariate(matrix: ArrayLike) -> np.ndarray:
    """The first eigenvariate, as SPM computes it. Rows are participants or time points; columns, voxels."""
    return first_component(matrix).scores
