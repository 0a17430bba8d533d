"""The likelihood of a linear model, with any random effects integrated out."""

from typing import NamedTuple

import numpy as np

from bidsrl.core.problems import refusal
from bidsrl.regression.optimise import derivatives, standard_errors
from bidsrl.regression.rows import Estimates, Linearised, Rows


class _Profile(NamedTuple):
    deviance: float
    gradient: np.ndarray
    coefficients: np.ndarray
    covariance: np.ndarray
    residual_variance: float
    shift: np.ndarray  # of the coefficients of `x`, from least squares


class Gaussian:
    """The coefficients and the noise are profiled out. The parameters are relative to the noise's SD."""

    def __init__(self, rows: Rows, reml: bool) -> None:
        self.rows, self.reml = rows, reml
        self.df = rows.counts.sum() - reml * rows.x.shape[1]
        weighted = rows.x.T * rows.counts
        # Cross products of residuals lose no digits to a large mean.
        self.least_squares = np.linalg.solve(weighted @ rows.x, weighted @ rows.y)
        data = np.column_stack([rows.x, rows.y - rows.x @ self.least_squares])
        if not np.abs(data[:, -1]).max() > 1e-12 * np.abs(rows.y).max():
            raise refusal("The terms give the outcome exactly.", "Leave out the one that it was computed from.")
        self.products = (data.T * rows.counts) @ data
        weighted_z = (rows.z * rows.counts[:, None])[:, :, None]
        self.z_z, self.z_data = (rows.sums(weighted_z * other[:, None]) for other in (rows.z, data))

    def starts(self) -> list[np.ndarray]:
        """Unbalanced data can have one maximum at a small variance and another at a large one."""
        return [self.rows.diagonal(size) for size in (0.1, 1, 5)]

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        return self._profile(parameters)[:2]

    def _profile(self, parameters: np.ndarray) -> _Profile:
        factor = self.rows.factor(parameters)
        relative = factor @ factor.T
        # With V a group's covariance, Z'V⁻¹ = inflation⁻¹ Z'.
        inflation = np.eye(len(factor)) + self.z_z @ relative
        shrinkage = np.linalg.inv(inflation)
        shrunk = shrinkage @ self.z_data
        products = self.products - np.tensordot(self.z_data, relative @ shrunk, axes=([0, 1], [0, 1]))
        unscaled = np.linalg.inv(products[:-1, :-1])
        shift = unscaled @ products[:-1, -1]
        variance = (products[-1, -1] - products[-1, :-1] @ shift) / self.df
        if not variance > 1e-12 * self.products[-1, -1] / self.df:
            raise refusal("The random effects leave no noise in the outcome.", "Use fewer, or remove repeated rows.")
        errors = shrunk @ np.append(-shift, 1)

        deviance = np.linalg.slogdet(inflation)[1].sum() + self.df * (1 + np.log(2 * np.pi * variance))
        slope = (shrinkage @ self.z_z).sum(axis=0) - errors.T @ errors / variance
        to_fixed = self.rows.to_fixed
        if self.reml:
            deviance -= np.linalg.slogdet(unscaled)[1] + 2 * np.linalg.slogdet(to_fixed)[1]
            slope -= (shrunk[..., :-1] @ unscaled @ shrunk[..., :-1].mT).sum(axis=0)
        gradient, covariance = (2 * slope @ factor)[self.rows.free], variance * to_fixed @ unscaled @ to_fixed.T
        return _Profile(float(deviance), gradient, to_fixed @ (self.least_squares + shift), covariance, variance, shift)

    def estimates(self, parameters: np.ndarray, curvature: np.ndarray) -> Estimates:
        found, factor = self._profile(parameters), self.rows.to_random @ self.rows.factor(parameters)
        slopes = derivatives(lambda at: self._profile(at).covariance, parameters)
        errors = np.tensordot(standard_errors(curvature).T, slopes, axes=1)
        variance = found.residual_variance
        return Estimates(found.coefficients, found.covariance, errors, self.df, variance, variance * factor @ factor.T)

    def linearised(self, parameters: np.ndarray) -> Linearised:
        rows = self.rows
        factor = rows.factor(parameters)
        shift = self._profile(parameters).shift
        coefficients = self.least_squares + shift
        uncertainty = factor @ np.linalg.inv(np.eye(len(factor)) + factor.T @ self.z_z @ factor) @ factor.T
        effects = np.einsum("gij,gj->gi", uncertainty, self.z_data @ np.append(-shift, 1))
        errors = rows.y - rows.x @ coefficients - (rows.z * rows.spread(effects)).sum(axis=1)
        return Linearised(coefficients, rows.counts * errors, rows.counts, uncertainty)
