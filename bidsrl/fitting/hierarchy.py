"""The hierarchical posterior: each parameter is link(mean + spread × z), with z standard normal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bidsrl.fitting.guide import Frame, Guide
from bidsrl.models.engine import log_likelihood, pick, play
from bidsrl.models.lanes import Steps
from bidsrl.models.model import Array, Model, Parameter, Range, Values

LINKS: dict[Range, Callable[[Array], Array]] = {
    Range.UNIT: jax.nn.sigmoid,
    Range.POSITIVE: jnp.exp,
    Range.REAL: jnp.asarray,
}


def link(parameter: Parameter) -> Callable[[Array], Array]:
    return jax.nn.softplus if parameter.kept_positive else LINKS[parameter.range]


class Data(NamedTuple):
    steps: Steps
    learner_of_lane: Array
    condition_of_learner: Array
    fixed: Values
    # Per free parameter, natural = offset + scale × link(raw), so that priors follow the response's units.
    offset: Array
    scale: Array


class Point(NamedTuple):
    """A draw, on the link's scale. Each array is (parameter, condition) or (parameter, learner)."""

    mean: Array
    spread: Array
    raw: Array


@dataclass(frozen=True)
class Hierarchy:
    """What is constant in the compiled posterior. A *position* is the flat vector that the sampler moves.

    Learners' linear parameters, which come last in `free`, are not in it. They are Gaussian given the rest, so
    they are integrated out, and drawn afterwards. Their ridges would otherwise bend with the learning rates.
    """

    model: Model
    free: tuple[str, ...]
    conditions: int
    learners: int

    @property
    def parameters(self) -> list[Parameter]:
        return [self.model.parameters[name] for name in self.free]

    @property
    def moved(self) -> int:
        """How many of each learner's parameters the sampler moves."""
        return sum(not parameter.linear for parameter in self.parameters)

    def start(self, random: np.random.Generator) -> np.ndarray:
        size = 2 * len(self.free) * self.conditions + self.moved * self.learners
        return random.uniform(-1, 1, size).astype(np.float32)

    def natural(self, raw: Array, data: Data) -> Array:
        linked = [link(parameter)(row) for parameter, row in zip(self.parameters, raw, strict=True)]
        return data.offset[:, None] + data.scale[:, None] * jnp.stack(linked)

    def log_density(self, position: Array, data: Data, guide: Guide) -> Array:
        point, log_prior = self.decode(position, data, guide)
        return log_prior + self.complete(point, data)[1].sum()

    def decode(self, position: Array, data: Data, guide: Guide) -> tuple[Point, Array]:
        """The draw at a position, and the position's log prior density."""
        population, deviation = jnp.split(position, [2 * len(self.free) * self.conditions])
        mean, log_spread = population.reshape(2, len(self.free), self.conditions)
        spread = jnp.exp(log_spread)
        centre, width = np.array([parameter.prior for parameter in self.parameters]).T[..., None]
        log_prior = -0.5 * ((mean - centre) / width) ** 2 - 0.5 * spread**2
        frame = _frame(guide, mean[: self.moved], spread[: self.moved], data)
        raw, learners = frame.place(deviation.reshape(self.moved, self.learners))
        return Point(mean, spread, raw), (log_prior + log_spread).sum() + learners.sum()

    def encode(self, point: Point, data: Data, guide: Guide) -> Array:
        """The position of a draw."""
        deviation = _frame(guide, point.mean[: self.moved], point.spread[: self.moved], data).deviation(point.raw)
        return jnp.concatenate([point.mean, jnp.log(point.spread), deviation], axis=None)

    def complete(self, point: Point, data: Data, key: Array | None = None) -> tuple[Array, Array]:
        """All raw parameters, and each learner's log-likelihood with the linear ones integrated out.

        With a random `key` the linear ones are drawn, and the likelihood has no meaning.
        """
        steps, linear = data.steps, jnp.zeros((len(self.free) - self.moved, self.learners))

        def by_lane(linear: Array) -> Values:
            natural = self.natural(jnp.concatenate([point.raw, linear]), data)[:, data.learner_of_lane]
            return {**data.fixed, **dict(zip(self.free, natural, strict=True))}

        played, _ = play(self.model, by_lane(linear), steps)
        states = {name: played[name] for name in self.model.states}
        log_prior = 0.0
        if len(linear):
            # For a Gaussian, the density at the mode over the curvature there is the exact integral.
            seen = {name: pick(state, steps.trial.chosen) for name, state in states.items()}
            exact = self._exact_guide(
                lambda linear: self.model.predict(by_lane(linear), seen), linear, by_lane(linear)["noise"], data
            )
            frame = _frame(exact, point.mean[self.moved :], point.spread[self.moved :], data)
            linear, log_prior = frame.place(linear if key is None else jax.random.normal(key, linear.shape))
        p = by_lane(linear)
        likelihood = log_likelihood(self.model, p, steps, self.model.predict(p, states))
        return jnp.concatenate([point.raw, linear]), log_prior + self._by_learner(likelihood.sum(axis=0), data)

    def _by_learner(self, by_lane: Array, data: Data) -> Array:
        return jnp.zeros((*by_lane.shape[:-1], self.learners)).at[..., data.learner_of_lane].add(by_lane)

    def jump(self, key: Array, point: Point, data: Data, times: Array) -> Point:
        """Metropolis moves that offer each learner a fresh draw, from the population, of some parameters.

        A learner's posterior often has separate modes, which NUTS alone does not cross.
        """
        mean, spread = (values[: self.moved, data.condition_of_learner] for values in point[:2])

        def attempt(index: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            raw, likelihood = carried
            uniform = jax.random.uniform(
                jax.random.fold_in(key, index), (2 * self.moved + 1, self.learners), minval=1e-7
            )
            fresh = mean + spread * jax.scipy.special.ndtri(uniform[: self.moved])
            offer = jnp.where(uniform[self.moved : -1] < 0.6, fresh, raw)
            offered = self.complete(point._replace(raw=offer), data)[1]
            accept = jnp.log(uniform[-1]) < offered - likelihood
            return jnp.where(accept, offer, raw), jnp.where(accept, offered, likelihood)

        raw, _ = jax.lax.fori_loop(0, times, attempt, (point.raw, self.complete(point, data)[1]))
        return point._replace(raw=raw)

    def _exact_guide(self, predict: Callable[[Array], Array], zero: Array, noise: Array, data: Data) -> Guide:
        """The normal equations of each learner's responses on the linear parameters."""
        weight = data.steps.scored / noise
        baseline, slope = jax.linearize(predict, zero)
        columns = jnp.stack([weight * slope(zero.at[row].set(1)) for row in range(len(zero))])
        target = weight * (data.steps.response - baseline)
        products = (columns[:, None] * jnp.concatenate([columns, target[None]])).sum(axis=2)
        sums = self._by_learner(products, data)
        return Guide(sums[:, :-1], sums[:, -1])


def _frame(guide: Guide, mean: Array, spread: Array, data: Data) -> Frame:
    return guide.frame(mean[:, data.condition_of_learner], spread[:, data.condition_of_learner])
