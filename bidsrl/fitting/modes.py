"""Each column's mode under a Gaussian prior, by damped Newton steps for all columns at once.

A column's result depends on nothing but its own trials and prior. Call this with JAX in double precision.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bidsrl.fitting.likelihood import Data, Likelihood
from bidsrl.models.model import Array, Link

# On the link's scale. Those of the logistic keep a rate within 0.001 to 0.999, and those of exp 0.001 to 150.
BOUNDS = {Link.LOGISTIC: (-6.907, 6.907), Link.PROBIT: (-3.09, 3.09), Link.EXP: (-6.907, 5.011)}
OTHER_BOUNDS = (-50.0, 50.0)
CANDIDATES = 512
NUDGE = 1e-5  # for the curvature
SETTLED = 1e-4  # a gain in log density too small to go on for


class Mode(NamedTuple):
    """The first axis of each array is the column."""

    raw: np.ndarray
    log_likelihood: np.ndarray
    height: np.ndarray  # with the prior
    gradient: np.ndarray  # in the moved rows, as is the curvature
    curvature: np.ndarray
    follow: np.ndarray  # (column, row, moved row): how every row's mode shifts with the moved ones
    precision: np.ndarray  # of the solved rows, given the moved ones

    def covariance(self) -> np.ndarray:
        """Of every row, by Laplace's approximation."""
        sizes, axes = np.linalg.eigh(self.curvature)
        turned = self.follow @ axes
        covariance = (turned / np.abs(sizes).clip(1e-6)[:, None]) @ turned.mT
        moved = self.curvature.shape[1]
        covariance[:, moved:, moved:] += np.linalg.inv(self.precision)
        return covariance


class Climber:
    def __init__(self, likelihood: Likelihood, data: Data) -> None:
        self.likelihood, self.data = likelihood, jax.device_put(data)
        moved = likelihood.parameters[: likelihood.moved]
        self.low, self.high = (
            np.array([BOUNDS.get(parameter.link, OTHER_BOUNDS) for parameter in moved]).reshape(-1, 2).T
        )

    def search(self, mean: np.ndarray, spread: np.ndarray, starts: int, seed: int) -> tuple[Mode, np.ndarray]:
        """The best of many climbs, and whether each column's had settled. The priors are (row, column)."""
        moved, columns = self.likelihood.moved, self.likelihood.columns
        widest = 2 * np.array([[parameter.prior[1]] for parameter in self.likelihood.parameters])
        width = np.minimum(1.5 * spread, widest)[:moved]
        scatter = np.random.default_rng(seed).normal(size=(CANDIDATES, moved, 1))
        best = None
        # The best candidate of each share, rather than the best few of all, which tend to lie on one hill.
        for share in np.split(scatter, starts):
            candidates = (mean[:moved] + width * share).clip(self.low[:, None], self.high[:, None])
            heights = np.array([_height(self.likelihood, raw, mean, spread, self.data) for raw in candidates])
            start = candidates[np.nan_to_num(heights, nan=-np.inf).argmax(axis=0), :, np.arange(columns)]
            mode, _ = self.climb(start, mean, spread, steps=25)
            best = mode if best is None else _where(mode.height > best.height, mode, best)
        assert best is not None
        return self.climb(best.raw[:, :moved], mean, spread)

    def climb(
        self, start: np.ndarray, mean: np.ndarray, spread: np.ndarray, steps: int = 300
    ) -> tuple[Mode, np.ndarray]:
        """From `start`, which is (column, moved row)."""
        mode = self._survey(start, mean, spread)
        damping, settled = np.full(len(start), 0.1), np.zeros(len(start), bool)
        for _ in range(steps):
            here = mode.raw[:, : start.shape[1]]
            loose = ~((here <= self.low) & (mode.gradient < 0) | (here >= self.high) & (mode.gradient > 0))
            sizes, axes = np.linalg.eigh(mode.curvature * loose[:, None] * loose[:, :, None])
            pull = np.einsum("cmk,cm->ck", axes, mode.gradient * loose)
            # At a kink, as of |error|, the gradient never vanishes; there the damping grows instead.
            settled |= ((pull**2 / (np.abs(sizes) + 1e-3)).sum(axis=1) < SETTLED) | (damping > 1e6)
            if settled.all():
                break
            step = np.einsum("cmk,ck->cm", axes, pull / (np.abs(sizes) + damping[:, None])).clip(-2, 2)
            tried = self._survey((here + step).clip(self.low, self.high), mean, spread)
            better = (tried.height > mode.height) & ~settled
            mode, damping = _where(better, tried, mode), damping * np.where(better, 0.25, 8)
        return mode, settled

    def _survey(self, moved: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> Mode:
        mode = Mode(*map(np.asarray, _survey(self.likelihood, moved.T, mean, spread, self.data)))
        # Values can explode at extreme parameters.
        sound = np.isfinite(mode.height) & np.isfinite(mode.curvature).all(axis=(1, 2))
        return Mode(*map(np.nan_to_num, mode))._replace(height=np.where(sound, mode.height, -np.inf))


def _where(condition: np.ndarray, chosen: Mode, otherwise: Mode) -> Mode:
    return Mode(*(np.where(condition, a.T, b.T).T for a, b in zip(chosen, otherwise, strict=True)))


def _profile(likelihood: Likelihood, moved: Array, mean: Array, spread: Array, data: Data) -> tuple[Array, tuple]:
    solved = likelihood.solve(moved, mean, spread, data)
    height = solved.log_likelihood - 0.5 * (((solved.raw - mean) / spread) ** 2).sum(axis=0)
    return height.sum(), (height, solved)


@partial(jax.jit, static_argnums=0)
def _height(likelihood: Likelihood, moved: Array, mean: Array, spread: Array, data: Data) -> Array:
    return _profile(likelihood, moved, mean, spread, data)[1][0]


@partial(jax.jit, static_argnums=0)
def _survey(likelihood: Likelihood, moved: Array, mean: Array, spread: Array, data: Data) -> Mode:
    """Columns are independent, so nudging a row in all of them gives that row of every curvature."""
    nudged = moved + NUDGE * jnp.eye(len(moved) + 1, len(moved), -1)[..., None]
    slope = jax.grad(lambda moved: _profile(likelihood, moved, mean, spread, data), has_aux=True)
    gradient, (height, solved) = jax.lax.map(slope, nudged)
    curvature = (gradient[0] - gradient[1:]).T / NUDGE
    prior = jnp.eye(len(mean) - len(moved))[..., None] / spread[len(moved) :] ** 2
    return Mode(
        raw=solved.raw[0].T,
        log_likelihood=solved.log_likelihood[0],
        height=height[0],
        gradient=gradient[0].T,
        curvature=(curvature + curvature.mT) / 2,
        follow=(solved.raw[1:] - solved.raw[0]).T / NUDGE,
        precision=(solved.precision[0] + prior).T,
    )
