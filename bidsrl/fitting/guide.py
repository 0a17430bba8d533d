"""Coordinates in which each learner's parameters are nearly independent of the population's.

With few trials a learner's z is nearly free of the mean and spread; with many it is pinned to them, and
NUTS crawls. So warm-up fits a Gaussian *guide* to each learner's likelihood, and the sampler moves the
standardised deviation from the posterior that the guide implies. This is only a change of variables: a poor
guide costs speed and never biases the answer. The last axis of every array is the learner.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bidsrl.models.model import Array


class Frame(NamedTuple):
    """The guided posterior of z, which has precision LLᵀ and mean L⁻ᵀ shift."""

    mean: Array
    spread: Array
    columns: list[Array]  # of L, each from its diagonal down
    shift: Array

    def place(self, deviation: Array) -> tuple[Array, Array]:
        """The raw parameters at a deviation, and each learner's log prior density of it."""
        z = deviation[:0]
        for column, target in zip(self.columns[::-1], (self.shift + deviation)[::-1], strict=True):
            z = jnp.concatenate([(target - (column[1:] * z).sum(axis=0)) / column[:1], z])
        log_determinant = sum(jnp.log(column[0]) for column in self.columns)
        return self.mean + self.spread * z, -0.5 * (z**2).sum(axis=0) - log_determinant

    def deviation(self, raw: Array) -> Array:
        z = (raw - self.mean) / self.spread
        rows = [(column * z[index:]).sum(axis=0) for index, column in enumerate(self.columns)]
        return jnp.reshape(jnp.array(rows), z.shape) - self.shift


class Guide(NamedTuple):
    """Each learner's log-likelihood, taken as pull · raw − rawᵀ precision raw / 2."""

    precision: Array
    pull: Array

    @staticmethod
    def flat(parameters: int, learners: int) -> "Guide":
        """The guide that knows nothing, which gives the usual non-centred coordinates."""
        precision = np.zeros((parameters, parameters, learners), np.float32)
        return Guide(precision, np.zeros((parameters, learners), np.float32))

    @staticmethod
    def from_draws(raw: np.ndarray, gradient: np.ndarray) -> "Guide":
        """Regress the likelihood's gradient on the draws, which are (draw, parameter, learner)."""
        # Values can explode at extreme parameters. A learner whose gradient overflowed goes without a guide.
        gradient = np.where(np.isfinite(gradient).all(axis=(0, 1)), gradient, 0)
        centre, slope = raw.mean(axis=0, dtype=float), gradient.mean(axis=0, dtype=float)
        moved, tilted = (raw - centre).T, (gradient - slope).T
        root = np.linalg.cholesky(moved @ moved.mT + 1e-9 * np.eye(len(centre)))
        whiten = np.linalg.inv(root)
        curvature = -whiten @ moved @ tilted.mT @ root
        sizes, axes = np.linalg.eigh((curvature + curvature.mT) / 2)
        precision = whiten.mT @ (axes * sizes.clip(0)[:, None]) @ axes.mT @ whiten
        pull = slope + np.einsum("npq,qn->pn", precision, centre)
        return Guide(precision.T.astype(np.float32), pull.astype(np.float32))

    def frame(self, mean: Array, spread: Array) -> Frame:
        # Cholesky by columns over all learners at once: LAPACK, one tiny matrix at a time, is far slower.
        matrix = jnp.eye(len(mean))[..., None] + spread[:, None] * self.precision * spread
        vector = spread * (self.pull - (self.precision * mean).sum(axis=1))
        columns, shift = [], []
        for _ in range(len(mean)):
            pivot = jax.lax.rsqrt(matrix[0, 0])
            column = matrix[0] * pivot
            columns.append(column)
            shift.append(vector[0] * pivot)
            matrix = matrix[1:, 1:] - column[1:, None] * column[1:]
            vector = vector[1:] - column[1:] * shift[-1]
        return Frame(mean, spread, columns, jnp.reshape(jnp.array(shift), mean.shape))
