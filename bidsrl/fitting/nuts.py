"""NUTS over the hierarchy, in single precision, with a thread per chain and a warm-up that they share."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation

from bidsrl.fitting.guide import Guide
from bidsrl.fitting.hierarchy import Given, Hierarchy, Point
from bidsrl.models.model import Array

CHAINS = 4
DOUBLINGS = 8
STUCK = 100  # times smaller than another chain's step size
STRIDE = 25  # iterations per compiled call; between calls Python can show progress and be interrupted


@dataclass(frozen=True)
class Effort:
    """Lengths are in strides per chain. Each warm-up window but the first and last renews the coordinates."""

    windows: tuple[int, ...]
    kept: int
    acceptance: float
    jumps: int

    @property
    def strides(self) -> int:
        return CHAINS * (sum(self.windows) + self.kept)


class Tuning(NamedTuple):
    guide: Guide
    variance: Array
    adapt: bool
    acceptance: float
    jumps: int


class Draws(NamedTuple):
    point: Point
    natural: Array
    diverged: Array


class Sampler:
    def __init__(self, hierarchy: Hierarchy, given: Given, seed: int, pool: Executor) -> None:
        self.hierarchy, self.given, self.pool = hierarchy, jax.device_put(given), pool
        self.random = np.random.default_rng(seed)

    def sample(self, effort: Effort, tick: Callable[[int], None]) -> Draws:
        """Draws whose arrays begin (chain, draw). `tick` is told how many strides are done."""
        positions = [self.hierarchy.starting_position(self.random) for _ in range(CHAINS)]
        flat = Guide.flat(self.hierarchy.likelihood.moved, self.hierarchy.likelihood.columns)
        tuning = Tuning(flat, self.hierarchy.first_variance, True, effort.acceptance, effort.jumps)
        step_size, done = 0.05, itertools.count(1)

        def run(strides: int, tuning: Tuning) -> tuple[list[np.ndarray], float, list[Draws]]:
            chain = partial(self._chain, step_size, tuning, lambda: tick(next(done)))
            seeds = self.random.integers(2**31, size=(CHAINS, strides))
            ends, log_step_sizes, draws = zip(*self.pool.map(chain, positions, seeds), strict=True)
            return *_rescued(ends, np.array(log_step_sizes)), list(itertools.chain(*draws))

        for index, strides in enumerate(effort.windows):
            positions, step_size, draws = run(strides, tuning)
            if 0 < index < len(effort.windows) - 1:
                positions, tuning = self._retune([stride.point for stride in draws], tuning)
        draws = run(effort.kept, tuning._replace(adapt=False))[2]
        return jax.tree.map(lambda *strides: _by_chain(strides), *draws)

    def _chain(
        self, step_size: float, tuning: Tuning, tick: Callable[[], None], position: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, float, list[Draws]]:
        averaging = jax.device_get(_start_averaging(step_size))
        draws = []
        for seed in seeds:
            advanced = _advance(self.hierarchy, seed, position, averaging, tuning, self.given)
            position, averaging, stride = jax.device_get(advanced)
            draws.append(stride)
            tick()
        return position, float(averaging.log_step_size_avg), draws

    def _retune(self, strides: list[Point], tuning: Tuning) -> tuple[list[np.ndarray], Tuning]:
        """Fit the guide to a window's draws, then find the chains and their scales in its coordinates."""
        gradient = self.pool.map(lambda points: np.asarray(_gradients(self.hierarchy, points, self.given)), strides)
        guide = Guide.from_draws(np.concatenate([points.moved for points in strides]), np.concatenate(list(gradient)))
        positions = _by_chain([_encode(self.hierarchy, point, self.given, guide) for point in strides])
        variance = positions.var(axis=1).mean(axis=0) + 1e-5
        return list(positions[:, -1]), tuning._replace(guide=guide, variance=variance)


def _rescued(ends: Sequence[np.ndarray], log_step_sizes: np.ndarray) -> tuple[list[np.ndarray], float]:
    """Where the chains go on from, and their step size. One that is stuck takes the place of the freest.

    Where a learner's values explode, a chain cannot move, and its step size would shrink everyone's to nothing.
    """
    stuck = log_step_sizes < log_step_sizes.max() - np.log(STUCK)
    freest = ends[int(log_step_sizes.argmax())]
    positions = [freest if is_stuck else end for end, is_stuck in zip(ends, stuck, strict=True)]
    return positions, float(np.exp(log_step_sizes[~stuck].mean()))


def _by_chain(strides: Any) -> np.ndarray:
    return np.concatenate(strides).reshape(CHAINS, len(strides) * STRIDE // CHAINS, *strides[0].shape[1:])


@jax.jit
def _start_averaging(step_size: float) -> DualAveragingAdaptationState:
    state = dual_averaging_adaptation(0.8)[0](step_size)
    return state._replace(log_step_size_avg=state.log_step_size)


@partial(jax.jit, static_argnums=0)
def _advance(
    hierarchy: Hierarchy,
    seed: Array,
    position: Array,
    averaging: DualAveragingAdaptationState,
    tuning: Tuning,
    given: Given,
) -> tuple[Array, DualAveragingAdaptationState, Draws]:
    """One stride of one chain. Warm-up and sampling share it, so that NUTS is compiled once."""
    baseline = hierarchy.evidence(hierarchy.decode(position, given, tuning.guide)[0], given)
    density = jax.jit(partial(hierarchy.log_density, given=given, guide=tuning.guide, baseline=baseline))
    kernel = blackjax.nuts.build_kernel()
    average = dual_averaging_adaptation(tuning.acceptance)[1]

    def iterate(carried: tuple[Any, Any], key: Array) -> tuple[tuple[Any, Any], Draws]:
        position, averaging = carried
        key, jump_key, solve_key = jax.random.split(key, 3)
        step_size = jnp.exp(jnp.where(tuning.adapt, averaging.log_step_size, averaging.log_step_size_avg))
        state, info = kernel(key, blackjax.nuts.init(position, density), density, step_size, tuning.variance, DOUBLINGS)
        averaging = jax.tree.map(partial(jnp.where, tuning.adapt), average(averaging, info.acceptance_rate), averaging)
        point, _ = hierarchy.decode(state.position, given, tuning.guide)
        point = hierarchy.jump(jump_key, point, given, tuning.jumps)
        natural = hierarchy.likelihood.natural(hierarchy.solve(point, given, solve_key).raw, given.data)
        return (hierarchy.encode(point, given, tuning.guide), averaging), Draws(point, natural, info.is_divergent)

    keys = jax.random.split(jax.random.key(seed), STRIDE)
    (position, averaging), draws = jax.lax.scan(iterate, (position, averaging), keys)
    return position, averaging, draws


@partial(jax.jit, static_argnums=0)
def _gradients(hierarchy: Hierarchy, points: Point, given: Given) -> Array:
    return jax.lax.map(jax.grad(lambda point: hierarchy.evidence(point, given).sum()), points).moved


@partial(jax.jit, static_argnums=0)
def _encode(hierarchy: Hierarchy, points: Point, given: Given, guide: Guide) -> Array:
    return jax.vmap(partial(hierarchy.encode, given=given, guide=guide))(points)
