"""Values of a model's parameters that can be tested, because a difference in one does not show in the others.

Estimates trade off, and a population shrinks them, so each one follows several true parameters. A learner's scores do
too, and their information says by how much. Dividing by it leaves, to first order, each true value plus an error
that is unrelated to all of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from bidsrl.core.fit import Fit
from bidsrl.fitting.marginal import Prior, marginal_fit, population_sums
from bidsrl.fitting.setup import Setup, set_up
from bidsrl.models.lanes import arrange
from bidsrl.models.model import Model

NOISE = "inverse_temperature"
NODES = 31  # for averages over a population
LARGEST_SCALE_ERROR = np.log(2)  # a population's variance is known to a factor of two, if only from its prior
LEAST_INFORMATION = 1e-6  # as a share of the population's precision


@dataclass(frozen=True)
class Unmixed:
    """Arrays have the likelihood's column first, and are on the link's scale."""

    setup: Setup
    prior: Prior
    deviation: np.ndarray  # (column, row): from the population's mean
    covariance: np.ndarray  # (column, row, row): of the deviations, over the column's population
    cells: tuple[np.ndarray, np.ndarray]  # the column and the row of each of the fit's `parameters`

    def values(self, predicts: np.ndarray, transform: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """Return a value for each of the fit's `parameters`, for an analysis in which those marked are predictors.

        A predictor is the true value to be expected from the predictors' deviations, so that its slope is that on the
        true value. An outcome is not shrunk, and loses the error that it shares with the predictors.
        """
        marked = self._marked(predicts)
        among_predictors = np.where(marked[:, None] & marked[..., None], self.covariance, np.eye(marked.shape[1]))
        scores = np.linalg.solve(among_predictors, (self.deviation * marked)[..., None])
        as_predictor = self.prior.variance * scores[..., 0]
        as_outcome = self.deviation - (self.covariance @ scores)[..., 0]
        level, slope = self._line(transform)
        return (level + slope * np.where(marked, as_predictor, as_outcome))[self.cells]

    def _marked(self, predicts: np.ndarray) -> np.ndarray:
        marked = np.zeros(self.deviation.shape, bool)
        marked[self.cells[0][predicts], self.cells[1][predicts]] = True
        return marked

    @property
    def reliability(self) -> np.ndarray:
        """For each of the fit's `parameters`, the share of the deviations' variance that is the true values'."""
        return (self.prior.variance / np.einsum("crr->cr", self.covariance)).clip(max=1)[self.cells]

    @property
    def scale_error(self) -> np.ndarray:
        """For each of the fit's `parameters`, the standard error of the log of its reliability.

        A predictor is shrunk by its reliability, so its slope shares that error.
        """
        learners = population_sums(self.setup, np.ones(len(self.deviation)))[self.cells[0]]
        return ((1 / self.reliability - 1) * np.sqrt(2 / learners)).clip(max=LARGEST_SCALE_ERROR)

    def _line(self, transform: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The line that best fits the link over each population. The link's own bend would turn noise into bias."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES)
        weights /= weights.sum()
        spread = np.sqrt(self.prior.variance)
        raw = self.prior.mean.T[..., None] + spread.T[..., None] * nodes
        with jax.enable_x64():
            natural = np.asarray(self.setup.likelihood.natural(raw.reshape(len(raw), -1), self.setup.data))
        with np.errstate(invalid="ignore"):  # other rows than the one asked for may have no log
            curve = transform(natural).reshape(raw.shape)
        return (curve @ weights).T, (curve @ (weights * nodes)).T / spread


def widened(
    estimate: np.ndarray, low: np.ndarray, high: np.ndarray, scale_error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add an error in their log to slopes' 95% intervals. No scale changes a sign, so none comes to hold 0."""
    margin = special.ndtri(0.975) * scale_error
    size = np.abs(estimate)
    half = (high - low) / 2
    far = size + np.hypot(half, size * np.expm1(margin))
    with np.errstate(divide="ignore", invalid="ignore"):
        same_sign = size * np.exp(-np.hypot(np.log1p(-half / size), margin))
    near = np.where(size > half, same_sign, size - half)
    return np.where(estimate < 0, -far, near), np.where(estimate < 0, -near, far)


def unmix_fit(model: Model, fit: Fit, seed: int, nuisance: Sequence[str] = ()) -> Unmixed:
    """Unmix a fit's parameters, under one population for each condition that is fitted afresh to its trials.

    So neither the fit's method, priors or groups, nor a population frozen from other people, enters a test.
    `nuisance` names further parameters of the model to allow for, which the fit left out.
    """
    freed = [name for name in nuisance if name not in fit.free]
    if hides_choice_noise(fit):
        freed.append(NOISE)
    held = {name: value for name, value in fit.fixed.items() if name not in freed}
    setup = set_up(model, arrange(fit.signals, model, fit.scaling), held, [*fit.free, *freed], fit.shared)
    with threadpool_limits(1):  # so that no sum's order depends on the machine's cores
        prior, posterior = marginal_fit(setup, seed)
    spread = np.sqrt(prior.variance)
    # In units of each row's spread. The information is the curvature that was observed: the scores' covariance
    # would equal it only if people's true parameters were uncorrelated.
    scale = spread[:, None] * spread[..., None]
    scores = (posterior.mean - prior.mean) / spread
    curvature = np.eye(spread.shape[1]) - posterior.covariance / scale
    information = population_sums(setup, curvature) / population_sums(setup, np.ones_like(curvature))
    # Where the trials say almost nothing, chance can make it negative.
    sizes, axes = np.linalg.eigh(information)
    inverse = (axes / np.abs(sizes).clip(min=LEAST_INFORMATION)[:, None]) @ axes.mT
    deviation = spread * (inverse @ scores[..., None])[..., 0]
    row, column = np.divmod(setup.cell_of_learner[: len(fit.free)].T.ravel(), setup.likelihood.columns)
    return Unmixed(setup, prior, deviation, inverse * scale, (column, row))


def hides_choice_noise(fit: Fit) -> bool:
    """Whether the inverse temperature is fixed, as after two stages, and no free parameter is the same thing.

    People differ in it all the same, and the difference would pass for one in the free parameters.
    """
    same_thing = {"reward_sensitivity", "punishment_sensitivity"}
    if fit.signals["outcome"].abs().replace(0, np.nan).nunique() < 2:
        same_thing.add("sensitivity")
    return NOISE in fit.fixed and not same_thing.intersection(fit.free)
