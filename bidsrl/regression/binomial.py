"""The likelihood of a logistic model, with any random effects integrated out by Laplace's approximation."""

import numpy as np
from scipy import special

from bidsrl.core.problems import refusal
from bidsrl.regression.optimise import not_converged, standard_errors
from bidsrl.regression.rows import Estimates, Linearised, Rows

MOST_STEPS = 200
# In log odds per SD of a predictor. Estimates only come near these on their way to infinity.
LARGEST_SE, LARGEST_RANDOM_SD = 100, 15


class Binomial:
    """The parameters are those of the random effects, and then the coefficients."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.first_coefficient = rows, rows.free.sum()
        self.modes = np.zeros((len(rows.starts), rows.z.shape[1]))  # the last ones, to start the next search from
        self._last: tuple[np.ndarray, ...] = (np.empty(0),)  # the last parameters, and what `linearised` needs of them

    def starts(self) -> list[np.ndarray]:
        return [np.append(self.rows.diagonal(0.5), np.zeros(self.rows.x.shape[1]))]

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        rows, loadings = self.rows, self.rows.z @ self.rows.factor(parameters)
        log_odds, covariances = self._at_modes(rows.x @ parameters[self.first_coefficient :], loadings)
        surprise = rows.counts @ np.logaddexp(0, (1 - 2 * rows.y) * log_odds)
        deviance = 2 * surprise + (self.modes**2).sum() - np.linalg.slogdet(covariances)[1].sum()

        # The determinant depends on the parameters directly, through the weights, and through the modes.
        probability, errors, weights = self._moments(log_odds)
        solved = np.einsum("nij,nj->ni", rows.spread(covariances), loadings)
        by_weights = _dot(solved, loadings) * weights * (1 - 2 * probability)
        by_modes = rows.spread(rows.sums(solved * by_weights[:, None]))
        by_log_odds = by_weights - 2 * errors - weights * _dot(loadings, by_modes)
        by_loadings = by_log_odds * rows.spread(self.modes).T + errors * by_modes.T + 2 * weights * solved.T
        self._last = parameters.copy(), -by_log_odds / 2, weights, covariances
        return float(deviance), np.append((by_loadings @ rows.z).T[rows.free], by_log_odds @ rows.x)

    def linearised(self, parameters: np.ndarray) -> Linearised:
        # A search ends where it last looked, which saves the jackknife a pass over the rows.
        if not np.array_equal(self._last[0], parameters):
            self(parameters)
        _, errors, weights, covariances = self._last
        factor = self.rows.factor(parameters)
        return Linearised(parameters[self.first_coefficient :], errors, weights, factor @ covariances @ factor.T)

    def _moments(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        probability, counts = special.expit(log_odds), self.rows.counts
        return probability, counts * (self.rows.y - probability), counts * probability * (1 - probability)

    def _at_modes(self, fixed: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Newton's method, for all groups at once. Gives each row's log odds, and each group's covariance."""
        rows, squares = self.rows, loadings[:, :, None] * loadings[:, None]
        log_odds = fixed + _dot(loadings, rows.spread(self.modes))
        for _ in range(MOST_STEPS):
            _, errors, weights = self._moments(log_odds)
            covariances = np.linalg.inv(np.eye(loadings.shape[1]) + rows.sums(squares * weights[:, None, None]))
            step = np.einsum("gij,gj->gi", covariances, rows.sums(loadings * errors[:, None]) - self.modes)
            change = _dot(loadings, rows.spread(step))
            reach = np.maximum.reduceat(np.abs(change), rows.starts) + 1e-300
            # The weights change by at most exp(reach), so this share of the step cannot overshoot.
            share = np.log1p(reach) / reach
            self.modes, log_odds = self.modes + share[:, None] * step, log_odds + rows.spread(share) * change
            if reach.max() < 1e-11 * (1 + np.abs(log_odds).max()):
                return log_odds, covariances
        raise not_converged()

    def estimates(self, parameters: np.ndarray, curvature: np.ndarray) -> Estimates:
        rows, own = self.rows, slice(self.first_coefficient, None)
        factor = rows.factor(parameters)
        if np.linalg.eigvalsh(curvature[own, own])[0] < 2 / LARGEST_SE**2 or (np.abs(factor) > LARGEST_RANDOM_SD).any():
            raise refusal(
                "The outcome is predicted perfectly in some or all rows (separation), so an estimate is infinite.",
                "Leave out the term that predicts it, or merge its rare levels.",
            )
        errors, factor = rows.to_fixed @ standard_errors(curvature)[own], rows.to_random @ factor
        exact = np.empty((0, *rows.to_fixed.shape))
        return Estimates(rows.to_fixed @ parameters[own], errors @ errors.T, exact, np.inf, np.nan, factor @ factor.T)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", first, second)
