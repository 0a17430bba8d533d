"""The hierarchical posterior: each parameter is link(mean + spread × z), with z standard normal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bidsrl.fitting.guide import Frame, Guide
from bidsrl.models.engine import log_likelihood, play
from bidsrl.models.lanes import Steps
from bidsrl.models.model import Array, Model, Parameter, Range, Values

LINKS: dict[Range, Callable[[Array], Array]] = {
    Range.UNIT: jax.nn.sigmoid,
    Range.POSITIVE: jnp.exp,
    Range.REAL: jnp.asarray,
}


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
    """What is constant in the compiled posterior. A *position* is the flat vector that the sampler moves."""

    model: Model
    free: tuple[str, ...]
    conditions: int
    learners: int

    @property
    def parameters(self) -> list[Parameter]:
        return [self.model.parameters[name] for name in self.free]

    @property
    def positive_mean(self) -> np.ndarray:
        return np.array([[parameter.positive_mean] for parameter in self.parameters])

    def start(self, random: np.random.Generator) -> np.ndarray:
        position = random.uniform(-0.5, 0.5, (len(self.free), 2 * self.conditions + self.learners))
        position[:, : self.conditions] += 2 * self.positive_mean
        return position.ravel().astype(np.float32)

    def natural(self, raw: Array, data: Data) -> Array:
        linked = [LINKS[parameter.range](row) for parameter, row in zip(self.parameters, raw, strict=True)]
        return data.offset[:, None] + data.scale[:, None] * jnp.stack(linked)

    def log_likelihood(self, raw: Array, data: Data) -> Array:
        by_lane = self.natural(raw, data)[:, data.learner_of_lane]
        p = {**data.fixed, **dict(zip(self.free, by_lane, strict=True))}
        played, _ = play(self.model, p, data.steps)
        return log_likelihood(self.model, p, data.steps, played["prediction"]).sum()

    def log_density(self, position: Array, data: Data, guide: Guide) -> Array:
        point, log_prior = self.decode(position, data, guide)
        return log_prior + self.log_likelihood(point.raw, data)

    def decode(self, position: Array, data: Data, guide: Guide) -> tuple[Point, Array]:
        """The draw at a position, and the position's log prior density."""
        table = position.reshape(len(self.free), -1)
        unbounded, log_spread, deviation = jnp.split(table, [self.conditions, 2 * self.conditions], axis=1)
        mean = jnp.where(self.positive_mean, jax.nn.softplus(unbounded), unbounded)
        spread = jnp.exp(log_spread)
        centre, width = np.array([parameter.prior for parameter in self.parameters]).T[..., None]
        population = -0.5 * ((mean - centre) / width) ** 2 - 0.5 * spread**2
        stretch = log_spread + jnp.where(self.positive_mean, jax.nn.log_sigmoid(unbounded), 0)
        raw, learners = self._frame(mean, spread, data, guide).place(deviation)
        return Point(mean, spread, raw), (population + stretch).sum() + learners

    def encode(self, point: Point, data: Data, guide: Guide) -> Array:
        """The position of a draw."""
        unbounded = jnp.where(self.positive_mean, point.mean + jnp.log(-jnp.expm1(-point.mean)), point.mean)
        deviation = self._frame(point.mean, point.spread, data, guide).deviation(point.raw)
        return jnp.concatenate([unbounded, jnp.log(point.spread), deviation], axis=1).ravel()

    @staticmethod
    def _frame(mean: Array, spread: Array, data: Data, guide: Guide) -> Frame:
        return guide.frame(mean[:, data.condition_of_learner], spread[:, data.condition_of_learner])
