"""Tests that hold when variances are unequal, or when a participant's rows depend on one another.

The covariance is the bias-reduced sandwich: HC2 for independent rows, and CR2 for groups of rows. Its degrees of
freedom are Satterthwaite's, as in Bell and McCaffrey (2002), so a small group or a lone extreme value lowers them. A
contrast of several rows keeps its usual numerator, and gets Greenhouse and Geisser's correction.

Throughout, coefficients are in coordinates where their covariance would be the identity if the model were right.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bidsrl.core.algebra import basis

NO_RESIDUAL = 1e-8  # 1 − leverage, of a unit that the model fits exactly whatever its outcome


class RobustTest(NamedTuple):
    """With several outcomes, every field has a further, last axis for them.

    Only the estimate is given if the contrast rests on a unit with no residual, such as a level's only member.
    """

    estimate: np.ndarray  # (row,)
    se: np.ndarray  # (row,)
    covariance: np.ndarray  # (row, row)
    statistic: np.ndarray  # t for one row, and F for several
    num_df: np.ndarray  # at most the number of rows
    df: np.ndarray
    p: np.ndarray  # two-sided


def robust_test(
    design: np.ndarray, outcomes: np.ndarray, contrast: np.ndarray, units: np.ndarray | None = None
) -> RobustTest:
    """Test a contrast of least-squares coefficients, where each row may have a variance of its own.

    `design` is (n, p), `outcomes` (n,) or (n, k), and `contrast` (rows, p) with independent rows that it can estimate.
    Rows that share a label in `units` may depend on one another.
    """
    fit = RowSandwich(design, outcomes)
    if units is None:
        return fit.test(contrast)
    members = (np.unique(units)[:, None] == units) * 1.0
    scores = np.einsum("gn,np,n...->gp...", members, fit.vectors, fit.residuals, optimize=True)
    information = np.einsum("gn,np,nq->gpq", members, fit.vectors, fit.vectors, optimize=True)
    return GroupSandwich(fit.coefficients, scores, information, fit.to_coefficients).test(contrast)


class Sandwich:
    """A fit, and what each independent unit adds to it."""

    coefficients: np.ndarray  # (p,) or (p, outcome)
    to_coefficients: np.ndarray  # to those of the design's columns
    least_variance = 0.0  # a floor for the mean variance of the tested coordinates
    known_df = 0  # degrees of freedom to use instead of Satterthwaite's

    def test(self, contrast: np.ndarray, drift: np.ndarray | None = None) -> RobustTest:
        """Test that the contrast is 0. `drift` (unit, p) is any further way in which units move the coefficients."""
        weights = np.atleast_2d(contrast) @ self.to_coefficients
        directions, to_contrast = np.linalg.qr(weights.T)
        influences, alone, shared = self._parts(directions.T)
        if drift is not None:
            influences = influences + drift @ np.atleast_2d(contrast).T @ np.linalg.inv(to_contrast)
        rows = len(weights)
        spread = np.einsum("gr...,gs...->rs...", influences, influences)
        if not np.allclose(alone.sum(axis=0) - np.einsum("grp,gsp->rs", shared, shared), np.eye(rows), atol=1e-6):
            spread = spread * np.nan

        num_df = _effective_rows(influences, spread)
        if self.least_variance:
            spread = spread * np.maximum(1, rows * self.least_variance / np.trace(spread))

        estimate = weights @ self.coefficients
        covariance = np.einsum("ra,rs...,sb->ab...", to_contrast, spread, to_contrast)
        se = np.sqrt(np.einsum("rr...->r...", covariance))
        total = np.trace(spread)
        with np.errstate(divide="ignore", invalid="ignore"):
            f = ((directions.T @ self.coefficients) ** 2).sum(axis=0) / total
            df = num_df * rows / _unsteadiness(alone, shared)
            if self.known_df:
                df = np.where(np.isnan(df), np.nan, self.known_df)
            statistic = estimate[0] / se[0] if rows == 1 else f
        return RobustTest(estimate, se, covariance, statistic, num_df, df, special.fdtrc(num_df, df, f))

    def _parts(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each unit's influence on the contrast, and two arrays that say how the influences covary.

        If the model is right, units g and h have the covariance −shared[g] @ shared[h].T, plus alone[g] where g is h.
        """
        raise NotImplementedError


class RowSandwich(Sandwich):
    """Least squares, with each row a unit."""

    def __init__(self, design: np.ndarray, outcomes: np.ndarray) -> None:
        found = basis(design)
        self.vectors = found.vectors
        self.to_coefficients = found.to_coefficients
        self.coefficients = found.vectors.T @ outcomes
        self.residuals = outcomes - found.vectors @ self.coefficients
        self.inflation = _inflation((found.vectors**2).sum(axis=1))

    def _parts(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = self.vectors @ directions.T * self.inflation[:, None]
        influences = np.einsum("gr,g...->gr...", weights, self.residuals)
        return influences, weights[:, :, None] * weights[:, None], weights[:, :, None] * self.vectors[:, None]


class GroupSandwich(Sandwich):
    """Any likelihood, with each group of rows a unit."""

    def __init__(self, coefficients: np.ndarray, scores: np.ndarray, information: np.ndarray, to_fixed: np.ndarray):
        """`scores` are (group, p) and `information` (group, p, p). `to_fixed` leads to the design's coefficients."""
        root = np.linalg.cholesky(information.sum(axis=0))
        whiten = np.linalg.inv(root)
        self.to_coefficients = to_fixed @ whiten.T
        self.coefficients = root.T @ coefficients
        self.scores = np.einsum("qp,gp...->gq...", whiten, scores)
        self.leverages = whiten @ information @ whiten.T
        sizes, axes = np.linalg.eigh(self.leverages)
        self.inflation = axes * _inflation(sizes)[:, None] @ axes.mT

    def _parts(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = directions @ self.inflation
        shared = weights @ self.leverages
        return np.einsum("grp,gp...->gr...", weights, self.scores), shared @ weights.mT, shared


def _inflation(leverages: np.ndarray) -> np.ndarray:
    """What restores a residual to the size of its error; 0 where there is no residual."""
    left = 1 - leverages
    return np.where(left > NO_RESIDUAL, 1 / np.sqrt(np.maximum(left, NO_RESIDUAL)), 0)


def _effective_rows(influences: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Greenhouse and Geisser's ε times the rows, from pairs of different units.

    Each unit's product with itself would make the spread look less round than it is, and cost power.
    """
    with_itself = ((influences**2).sum(axis=1) ** 2).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (np.trace(spread) ** 2 - with_itself) / ((spread**2).sum(axis=(0, 1)) - with_itself)
    return np.where(np.isnan(np.trace(spread)), np.nan, np.nan_to_num(ratio, nan=1).clip(1, len(spread)))[()]


def _unsteadiness(alone: np.ndarray, shared: np.ndarray) -> float:
    """Half the variance of the sandwich's trace: the sum of the squared covariances of all pairs of units."""
    with_itself = shared @ shared.mT
    stacked = shared.reshape(-1, shared.shape[-1])
    return float(((alone - with_itself) ** 2).sum() - (with_itself**2).sum() + ((stacked.T @ stacked) ** 2).sum())
