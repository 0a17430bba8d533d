"""The hierarchical posterior: each parameter is link(mean + effects + spread × z), with z standard normal."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bidsrl.fitting.guide import Guide
from bidsrl.fitting.likelihood import Data, Likelihood, Solved
from bidsrl.fitting.setup import Populations
from bidsrl.models.model import Array, Link

EFFECT_PRIOR_SD = 1.0  # per SD of the predictor, on the link's scale


class Given(NamedTuple):
    data: Data
    populations: Populations


class Point(NamedTuple):
    """A draw, on the link's scale."""

    coefficients: Array  # (row, coefficient)
    spread: Array  # (row, population)
    moved: Array  # (moved row, column)


@dataclass(frozen=True)
class Hierarchy:
    """What is constant in the compiled posterior. A *position* is the flat vector that the sampler moves.

    Rows that can be solved for are not in it: they are integrated out, and drawn afterwards. Their ridges would
    otherwise bend with the learning rates.
    """

    likelihood: Likelihood
    coefficients: int
    populations: int

    @property
    def size(self) -> int:
        rows, moved = len(self.likelihood.rows), self.likelihood.moved
        return rows * (self.coefficients + self.populations) + moved * self.likelihood.columns

    @property
    def first_variance(self) -> np.ndarray:
        """A guess at each coordinate's posterior variance: the population's are pinned by every column."""
        variance = np.ones(self.size, np.float32)
        variance[: len(self.likelihood.rows) * (self.coefficients + self.populations)] /= self.likelihood.columns
        return variance

    def starting_position(self, random: np.random.Generator) -> np.ndarray:
        """Effects start at 0. Several at random would add up, and put some learners where their values explode."""
        position = random.uniform(-1, 1, self.size).astype(np.float32)
        rows = len(self.likelihood.rows)
        population = position[: rows * (self.coefficients + self.populations)].reshape(rows, -1)
        population[:, self.populations : self.coefficients] = 0
        return position

    @property
    def coefficient_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and SD, as (row, coefficient)."""
        centre, width = np.array([parameter.prior for parameter in self.likelihood.parameters]).T[..., None]
        is_mean = np.arange(self.coefficients) < self.populations
        return centre * is_mean, np.where(is_mean, width, EFFECT_PRIOR_SD)

    @property
    def _positive(self) -> np.ndarray:
        floored = [[parameter.link is Link.FLOOR] for parameter in self.likelihood.parameters]
        return np.array(floored) & (np.arange(self.coefficients) < self.populations)

    def log_density(self, position: Array, given: Given, guide: Guide, baseline: Array) -> Array:
        """`baseline` is near each column's evidence. Without it, a large study's sum would outgrow single precision."""
        point, log_prior = self.decode(position, given, guide)
        return log_prior + (self.evidence(point, given) - baseline).sum()

    def decode(self, position: Array, given: Given, guide: Guide) -> tuple[Point, Array]:
        """The draw at a position, and the position's log prior density."""
        rows, moved = len(self.likelihood.rows), self.likelihood.moved
        population, deviation = jnp.split(position, [rows * (self.coefficients + self.populations)])
        unbounded, log_spread = jnp.split(population.reshape(rows, -1), [self.coefficients], axis=1)
        coefficients, spread = jnp.where(self._positive, jax.nn.softplus(unbounded), unbounded), jnp.exp(log_spread)
        centre, width = self.coefficient_prior
        of_coefficients = -0.5 * ((coefficients - centre) / width) ** 2
        of_coefficients += jnp.where(self._positive, jax.nn.log_sigmoid(unbounded), 0)
        cauchy = np.array([[parameter.cauchy_spread or 0] for parameter in self.likelihood.parameters])
        heavy = -jnp.log1p((spread / np.where(cauchy, cauchy, 1)) ** 2)
        of_spreads = jnp.where(cauchy > 0, heavy, -0.5 * spread**2) + log_spread
        point = Point(coefficients, spread, None)
        frame = guide.frame(*self._moved_prior(point, given))
        raw, of_columns = frame.place(deviation.reshape(moved, self.likelihood.columns))
        return point._replace(moved=raw), of_coefficients.sum() + of_spreads.sum() + of_columns.sum()

    def encode(self, point: Point, given: Given, guide: Guide) -> Array:
        """The position of a draw."""
        bounded = point.coefficients
        unbounded = jnp.where(self._positive, bounded + jnp.log(-jnp.expm1(-bounded)), bounded)
        deviation = guide.frame(*self._moved_prior(point, given)).deviation(point.moved)
        return jnp.append(jnp.hstack([unbounded, jnp.log(point.spread)]), deviation)

    def solve(self, point: Point, given: Given, key: Array | None = None) -> Solved:
        return self.likelihood.solve(point.moved, *prior_of_cells(point, given.populations), given.data, key)

    def evidence(self, point: Point, given: Given) -> Array:
        """Each column's log-likelihood, with the solved rows integrated out."""
        solved = self.solve(point, given)
        return solved.log_likelihood + solved.log_volume

    def jump(self, key: Array, point: Point, given: Given, times: Array) -> Point:
        """Metropolis moves that offer each column a fresh draw, from the population, of some parameters.

        A learner's posterior often has separate modes, which NUTS alone does not cross.
        """
        mean, spread = self._moved_prior(point, given)
        moved, columns = mean.shape

        def attempt(index: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            raw, evidence = carried
            uniform = jax.random.uniform(jax.random.fold_in(key, index), (2 * moved + 1, columns), minval=1e-7)
            offer = jnp.where(uniform[moved:-1] < 0.6, mean + spread * jax.scipy.special.ndtri(uniform[:moved]), raw)
            # The first attempt only evaluates where the chain is, so that the likelihood is compiled once.
            offer = jnp.where(index == 0, raw, offer)
            offered = self.evidence(point._replace(moved=offer), given)
            accept = jnp.log(uniform[-1]) < offered - evidence
            return jnp.where(accept, offer, raw), jnp.where(accept, offered, evidence)

        raw, _ = jax.lax.fori_loop(0, times + 1, attempt, (point.moved, jnp.full(columns, -jnp.inf)))
        return point._replace(moved=raw)

    def _moved_prior(self, point: Point, given: Given) -> tuple[Array, Array]:
        mean, spread = prior_of_cells(point, given.populations)
        return mean[: self.likelihood.moved], spread[: self.likelihood.moved]


def prior_of_cells(point: Point, populations: Populations) -> tuple[Array, Array]:
    """Mean and SD, as (row, column)."""
    return (point.coefficients[..., None] * populations.design).sum(axis=1), point.spread[:, populations.of_column]
