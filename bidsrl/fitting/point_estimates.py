"""The `mle` and `map` methods, and estimates under a frozen population."""

from functools import partial

import jax
import numpy as np
from scipy import special

from bidsrl.fitting.hierarchy import Hierarchy, Point, prior_of_cells
from bidsrl.fitting.likelihood import Data, Likelihood
from bidsrl.fitting.modes import Climber, Mode
from bidsrl.fitting.setup import Estimates, Setup
from bidsrl.models.model import Array

FLAT = 1e5  # the SD of a prior that changes no log-likelihood by a measurable amount
DRAWS = 1000
MOST_ROUNDS = 500
WEIGHTED_DRAWS = 8000


def maximum_likelihood(setup: Setup, seed: int) -> Estimates:
    likelihood = setup.likelihood
    mean = np.outer([parameter.prior[0] for parameter in likelihood.parameters], np.ones(likelihood.columns))
    with jax.enable_x64():
        climber = Climber(likelihood, setup.data)
        mode, settled = climber.search(mean, np.full_like(mean, FLAT), starts=16, seed=seed)
        estimate, sd = _natural(setup, mode.raw.T[None])[0], _laplace_draws(setup, climber, mode, seed).std(axis=0)
    diagnostics = {"log_likelihood": float(mode.log_likelihood.sum())}
    population = setup.population_table(np.nan)[:0]
    return Estimates(estimate, sd, estimate[None], population, diagnostics, _unsettled(settled))


def empirical_bayes(setup: Setup, seed: int) -> Estimates:
    """Expectation-maximisation with Laplace's approximation, under the hierarchy's priors."""
    likelihood, member = setup.likelihood, setup.populations.design
    centre, width = Hierarchy(likelihood, len(member), len(member)).coefficient_prior
    point, counts = Point(centre, np.ones_like(centre), None), member.sum(axis=1)
    with jax.enable_x64():
        climber = Climber(likelihood, setup.data)
        for rounds in range(MOST_ROUNDS):
            prior = prior_of_cells(point, setup.populations)
            # The hills move with the population, so they are searched again once it is roughly known.
            if rounds in (0, 10):
                mode, _ = climber.search(*prior, starts=4, seed=seed)
            else:
                # A few steps keep up with the population; waiting for every straggler each round would not pay.
                mode, _ = climber.climb(mode.raw[:, : likelihood.moved], *prior, steps=3)
            raw, variance = mode.raw.T, np.minimum(np.einsum("crr->rc", mode.covariance()), prior[1] ** 2)
            mean = (raw @ member.T / point.spread**2 + centre / width**2) / (counts / point.spread**2 + 1 / width**2)
            squares = ((raw - mean @ member) ** 2 + variance) @ member.T
            # The mode of the spread's log under its half-normal prior, which cannot collapse to 0.
            spread = np.sqrt((np.sqrt((counts - 1) ** 2 + 4 * squares) - (counts - 1)) / 2)
            change = max(np.abs(mean - point.coefficients).max(), np.abs(spread - point.spread).max())
            point = Point(mean, spread, None)
            if rounds > 10 and change < 2e-3:
                break
        mode, settled = climber.climb(mode.raw[:, : likelihood.moved], *prior_of_cells(point, setup.populations))
        estimate, draws = _natural(setup, mode.raw.T[None])[0], _laplace_draws(setup, climber, mode, seed)
    faults = _unsettled(settled) + [f"the population still moved after {MOST_ROUNDS} rounds"] * int(change >= 2e-3)
    population = setup.population_table(np.hstack([point.coefficients, point.spread]).ravel())
    return Estimates(estimate, draws.std(axis=0), draws, population, {"rounds": rounds + 1}, faults)


def prior_under(setup: Setup, population: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's prior mean and SD, from the estimates of a population that has no effects."""
    coefficients, spreads = np.split(population.reshape(len(setup.likelihood.rows), -1), 2, axis=1)
    return prior_of_cells(Point(coefficients, spreads, None), setup.populations)


def under_population(setup: Setup, population: np.ndarray, posterior_mean: bool, seed: int) -> Estimates:
    """Each column on its own, with the same random numbers for all, so that none depends on the others."""
    likelihood = setup.likelihood
    mean, spread = prior_under(setup, population)
    with jax.enable_x64():
        climber = Climber(likelihood, setup.data)
        mode, settled = climber.search(mean, spread, starts=8, seed=seed)
        if posterior_mean:
            draws, effective = _importance_draws(setup, mode, mean, spread, seed)
            estimate = draws.mean(axis=0)
            faults = [f"a participant's posterior rests on {effective:.0f} draws (want over 100)"] * (effective < 100)
        else:
            draws, estimate = _laplace_draws(setup, climber, mode, seed), _natural(setup, mode.raw.T[None])[0]
            faults = _unsettled(settled)
    return Estimates(estimate, draws.std(axis=0), draws, setup.population_table(population), {}, faults)


def _unsettled(settled: np.ndarray) -> list[str]:
    return [f"the search for the mode had not settled in {(~settled).sum()} learner(s)"] * (not settled.all())


def _natural(setup: Setup, raw: np.ndarray) -> np.ndarray:
    return np.asarray(_linked(setup.likelihood, raw, setup.data))


def _root(mode: Mode) -> np.ndarray:
    """Symmetric, so that it has no sign or order that rounding could change."""
    sizes, axes = np.linalg.eigh(mode.covariance())
    return (axes * np.sqrt(sizes.clip(1e-12))[:, None]) @ axes.mT


def _laplace_draws(setup: Setup, climber: Climber, mode: Mode, seed: int) -> np.ndarray:
    raw = mode.raw + np.einsum(
        "crs,ds->dcr", _root(mode), np.random.default_rng(seed).normal(size=(DRAWS, mode.raw.shape[1]))
    )
    moved = raw[..., : setup.likelihood.moved]
    moved.clip(climber.low, climber.high, out=moved)
    return _natural(setup, raw.mT)


def weighted_draws(
    setup: Setup, mode: Mode, mean: np.ndarray, spread: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of each column's posterior and their weights, from the same random numbers in every column."""
    normal = np.random.default_rng(seed).normal(size=(2, WEIGHTED_DRAWS // 2, len(mean), 1))
    raw, log_weight = propose(setup, mode, mean, spread, normal)
    return raw, special.softmax(log_weight, axis=0)


def propose(
    setup: Setup, mode: Mode, mean: np.ndarray, spread: np.ndarray, normal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Importance draws and their log weights, whose mean is each column's marginal likelihood.

    Half are from a widened Laplace approximation, and half from the prior, to find other modes. `normal` has their
    standard normal numbers, as (half, draw, row, column).
    """
    root = 1.3 * _root(mode)
    raw = np.concatenate([mode.raw.T + (root @ normal[0].T).T, mean + spread * normal[1]])
    prior = -0.5 * (((raw - mean) / spread) ** 2).sum(axis=1) - np.log(spread).sum(axis=0)
    whitened = (np.linalg.inv(root) @ (raw - mode.raw.T).T).T
    laplace = -0.5 * (whitened**2).sum(axis=1) - np.linalg.slogdet(root)[1]
    proposal = np.logaddexp(prior, laplace) - np.log(2)
    log_weight = np.asarray(_log_likelihoods(setup.likelihood, raw, setup.data)) + prior - proposal
    return raw, np.nan_to_num(log_weight, nan=-np.inf)


def _importance_draws(
    setup: Setup, mode: Mode, mean: np.ndarray, spread: np.ndarray, seed: int
) -> tuple[np.ndarray, float]:
    raw, weight = weighted_draws(setup, mode, mean, spread, seed)
    picks = np.array([np.searchsorted(own, (np.arange(DRAWS) + 0.5) / DRAWS) for own in weight.cumsum(axis=0).T])
    return _natural(setup, np.take_along_axis(raw, picks.T[:, None], 0)), float((1 / (weight**2).sum(axis=0)).min())


@partial(jax.jit, static_argnums=0)
def _linked(likelihood: Likelihood, raw: Array, data: Data) -> Array:
    return jax.vmap(partial(likelihood.natural, data=data))(raw)


@partial(jax.jit, static_argnums=0)
def _log_likelihoods(likelihood: Likelihood, raw: Array, data: Data) -> Array:
    return jax.lax.map(partial(likelihood.of, data=data), raw)
