"""The likelihood of a table of raw parameters, which every method of fitting shares.

The table has a *row* for each free parameter and a *column* for each learner. Where conditions share a parameter,
a column is instead all of a participant's conditions, and the other parameters have a row per condition.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from bidsrl.fitting.guide import Guide
from bidsrl.models.engine import log_likelihood, mean_response, play
from bidsrl.models.lanes import Steps
from bidsrl.models.model import Array, Link, Model, Parameter, Values

LINKS: dict[Link, Callable[[Array], Array]] = {
    Link.LOGISTIC: jax.nn.sigmoid,
    Link.PROBIT: jax.scipy.special.ndtr,
    Link.EXP: jnp.exp,
    Link.SOFTPLUS: jax.nn.softplus,
    Link.FLOOR: lambda raw: jax.nn.softplus(10 * raw) / 10,
    Link.IDENTITY: jnp.asarray,
}


class Data(NamedTuple):
    steps: Steps
    fixed: Values  # per lane
    cell: Array  # (free parameter, lane): its place in the flattened table
    column_of_lane: Array
    # Per row, natural = offset + scale × link(raw), so that priors follow the response's units.
    offset: Array
    scale: Array


@dataclass(frozen=True)
class Likelihood:
    """What is constant in the compiled code. Rows that can be solved for come last; the others are *moved*."""

    model: Model
    free: tuple[str, ...]
    rows: tuple[str, ...]
    columns: int

    @property
    def parameters(self) -> list[Parameter]:
        return [self.model.parameters[name] for name in self.rows]

    @property
    def moved(self) -> int:
        return sum(not parameter.solved for parameter in self.parameters)

    def natural(self, raw: Array, data: Data) -> Array:
        linked = [LINKS[parameter.link](row) for parameter, row in zip(self.parameters, raw, strict=True)]
        return data.offset[:, None] + data.scale[:, None] * jnp.stack(linked)

    def of(self, raw: Array, data: Data) -> Array:
        """Each column's log-likelihood."""
        return self._sum(raw, play(self.model, self._by_lane(raw, data), data.steps)[0], data)

    def solve(self, moved: Array, mean: Array, spread: Array, data: Data, key: Array | None = None) -> "Solved":
        """Complete the moved rows with the mode of the others, or with a random `key` a draw of them.

        `mean` and `spread` are each cell's prior.
        """
        zero = jnp.zeros((len(self.rows) - self.moved, self.columns))
        played, _ = play(self.model, self._by_lane(jnp.concatenate([moved, zero]), data), data.steps)
        if not len(zero):
            return Solved(moved, self._sum(moved, played, data), 0.0, jnp.zeros((0, *zero.shape)))
        exact = self._normal_equations(moved, zero, played, data)
        frame = exact.frame(mean[self.moved :], spread[self.moved :])
        solved, log_prior = frame.place(zero if key is None else jax.random.normal(key, zero.shape))
        raw = jnp.concatenate([moved, solved])
        return Solved(raw, self._sum(raw, played, data), log_prior, exact.precision)

    def _by_lane(self, raw: Array, data: Data) -> Values:
        return {**data.fixed, **dict(zip(self.free, self.natural(raw, data).ravel()[data.cell], strict=True))}

    def _by_column(self, by_lane: Array, data: Data) -> Array:
        return jnp.zeros((*by_lane.shape[:-1], self.columns)).at[..., data.column_of_lane].add(by_lane)

    def _sum(self, raw: Array, played: Values, data: Data) -> Array:
        by_trial = log_likelihood(self.model, self._by_lane(raw, data), data.steps, played)
        return self._by_column(by_trial.sum(axis=0), data)

    def _normal_equations(self, moved: Array, zero: Array, played: Values, data: Data) -> Guide:
        def by_lane(solved: Array) -> Values:
            return self._by_lane(jnp.concatenate([moved, solved]), data)

        weight = data.steps.scored / by_lane(zero)["noise"]
        baseline, slope = jax.linearize(
            lambda solved: mean_response(self.model, by_lane(solved), data.steps.trial, played), zero
        )
        columns = jnp.stack([weight * slope(zero.at[row].set(1)) for row in range(len(zero))])
        target = weight * (data.steps.response - baseline)
        sums = self._by_column((columns[:, None] * jnp.concatenate([columns, target[None]])).sum(axis=2), data)
        return Guide(sums[:, :-1], sums[:, -1])


class Solved(NamedTuple):
    raw: Array
    log_likelihood: Array
    # At the mode, adding this integrates the solved rows out: for a Gaussian, Laplace's method is exact.
    log_volume: Array
    precision: Array  # of the solved rows' likelihood
