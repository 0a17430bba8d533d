"""The population that best explains everyone's trials, with each learner's parameters integrated out.

`map` integrates by Laplace's approximation, which takes a posterior's mode for its mean. Scores and information are
small differences between the posterior's moments and the prior's, so here the moments come from weighted draws.
Arrays have the column first, and all are on the link's scale.
"""

from typing import NamedTuple

import jax
import numpy as np
from scipy import special, stats

from bidsrl.fitting.modes import Climber
from bidsrl.fitting.point_estimates import _log_likelihoods
from bidsrl.fitting.setup import Setup

EARLY_ROUNDS = 5  # with a quarter of the draws, to find where the last round should draw
UPDATES = 20  # of the population, on each round's draws
WIDENING = 1.3  # of a proposal's SD
FEWEST_DRAWS = 1024  # they double with every two parameters over four
MOST_DRAWS = 8192


class Normal(NamedTuple):
    mean: np.ndarray  # (column, row)
    covariance: np.ndarray  # (column, row, row)


class Prior(NamedTuple):
    """Each column's population. Both are (column, row)."""

    mean: np.ndarray
    variance: np.ndarray


class Draws(NamedTuple):
    powers: np.ndarray  # (column, draw, 2 × row): the values, and then their squares
    log_ratio: np.ndarray  # (column, draw): of the likelihood to the proposal's density

    def weights(self, prior: Prior) -> np.ndarray:
        coefficients = np.hstack([prior.mean / prior.variance, -0.5 / prior.variance])
        return special.softmax(self.log_ratio + (self.powers @ coefficients[..., None])[..., 0], axis=1)


def marginal_fit(setup: Setup, seed: int) -> tuple[Prior, Normal]:
    """Fit the populations by expectation-maximisation, and return them with each column's posterior moments."""
    likelihood = setup.likelihood
    centre = [parameter.prior[0] for parameter in likelihood.parameters]
    ones = np.ones((likelihood.columns, len(centre)))
    prior = Prior(centre * ones, ones)
    count = min(max(FEWEST_DRAWS, 2 ** (8 + (len(centre) + 1) // 2)), MOST_DRAWS)
    random = np.random.default_rng(seed)
    with jax.enable_x64():
        mode, _ = Climber(likelihood, setup.data).search(prior.mean.T, ones.T, starts=2, seed=seed)
        posterior = Normal(mode.raw, mode.covariance())
        for size in [count // 4] * EARLY_ROUNDS + [count]:
            draws = _draw(setup, prior, posterior, size, random)
            for _ in range(UPDATES):
                prior = _update(setup, prior, draws)
            posterior = _moments(draws, prior, posterior)
    return prior, posterior


def _draw(setup: Setup, prior: Prior, posterior: Normal, count: int, random: np.random.Generator) -> Draws:
    """Draw half from around each column's posterior, and half from its population, to find other modes."""
    columns, rows = prior.mean.shape
    # Sobol' points fill the space evenly. Each column mirrors them at random, so that their errors do not add up.
    points = stats.qmc.MultivariateNormalQMC(np.zeros(rows), rng=random).random(count // 2)
    normal = WIDENING * points * random.choice([-1, 1], (columns, 1, rows))
    proposals = [posterior, Normal(prior.mean, prior.variance[..., None] * np.eye(rows))]
    roots = [np.linalg.cholesky(proposal.covariance) for proposal in proposals]
    raw = np.hstack(
        [proposal.mean[:, None] + normal @ root.mT for proposal, root in zip(proposals, roots, strict=True)]
    )
    densities = []
    for proposal, root in zip(proposals, roots, strict=True):
        whitened = (raw - proposal.mean[:, None]) @ np.linalg.inv(WIDENING * root).mT
        densities.append(-0.5 * np.einsum("cdr,cdr->cd", whitened, whitened) - np.linalg.slogdet(root)[1][:, None])
    log_likelihood = np.asarray(_log_likelihoods(setup.likelihood, raw.transpose(1, 2, 0), setup.data)).T
    log_ratio = np.nan_to_num(log_likelihood, nan=-np.inf) - np.logaddexp(*densities)
    return Draws(np.concatenate([raw, raw**2], axis=2), log_ratio)


def _update(setup: Setup, prior: Prior, draws: Draws) -> Prior:
    """Take one step toward the mode of each population's mean and log spread, under the hierarchy's priors."""

    def total(values: np.ndarray) -> np.ndarray:
        return population_sums(setup, values)

    centre, width = np.array([parameter.prior for parameter in setup.likelihood.parameters]).T
    first, second = np.hsplit((draws.weights(prior)[:, None] @ draws.powers)[:, 0], 2)
    precision = total(1 / prior.variance) + 1 / width**2
    mean = (total(first / prior.variance) + centre / width**2) / precision
    squares = total(second - 2 * mean * first + mean**2)
    others = total(np.ones_like(mean)) - 1
    # As in `map`, the mode of the spread's log. Longer steps run away where the trials say little of a parameter.
    variance = (np.sqrt(others**2 + 4 * squares) - others) / 2
    return Prior(mean, variance)


def population_sums(setup: Setup, values: np.ndarray) -> np.ndarray:
    """For each column, the sum of `values` over the columns of its population."""
    return np.tensordot(setup.populations.design, values, axes=1)[setup.populations.of_column]


def _moments(draws: Draws, prior: Prior, earlier: Normal) -> Normal:
    """Each column's posterior mean and covariance."""
    weights = draws.weights(prior)
    raw = np.split(draws.powers, 2, axis=2)[0]
    mean = (weights[:, None] @ raw)[:, 0]
    deviations = raw - mean[:, None]
    covariance = (weights[..., None] * deviations).mT @ deviations
    # Weighted draws understate a covariance by this share, which is all of it where one draw has all the weight.
    lost = (weights**2).sum(axis=1)[:, None, None]
    return Normal(mean, covariance + lost * earlier.covariance)
