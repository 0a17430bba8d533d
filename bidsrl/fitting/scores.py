"""The test of an effect inside the hierarchy, to first order and without sampling the population.

A learner's *score* is the slope of their marginal log-likelihood in their prior mean. Summed over people, times a
symptom, the scores are the slope in the symptom's effects, and their covariance is the curvature. Neither depends on
the symptom, so they are computed once for any number of simulated studies.
"""

import jax
import numpy as np

from bidsrl.fitting.hierarchy import EFFECT_PRIOR_SD
from bidsrl.fitting.modes import Climber
from bidsrl.fitting.point_estimates import weighted_draws
from bidsrl.fitting.setup import Setup


def scores_under(setup: Setup, mean: np.ndarray, spread: np.ndarray, seed: int) -> np.ndarray:
    """All are (row, column). A score follows from the posterior's mean, for which its mode would be a poor guess."""
    with jax.enable_x64():
        mode, _ = Climber(setup.likelihood, setup.data).search(mean, spread, starts=2, seed=seed)
        raw, weight = weighted_draws(setup, mode, mean, spread, seed)
    return (np.einsum("drc,dc->rc", raw, weight) - mean) / spread**2


def unmix(information: np.ndarray, participants: int) -> tuple[np.ndarray, np.ndarray]:
    """From one person's information to the weights of their scores in each effect, and each effect's caution.

    The weights undo the leak between parameters. The t of the weighted scores on a symptom, times the caution, is the
    effect's posterior mean over its posterior SD: the prior adds to that SD where the trials say little.
    """
    precision = (participants - 1) * information
    covariance = np.linalg.inv(precision + np.eye(len(precision)) / EFFECT_PRIOR_SD**2)
    return covariance, np.sqrt(np.diag(covariance @ precision @ covariance) / np.diag(covariance))
