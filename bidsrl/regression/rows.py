"""A model's data as its likelihood needs them: well scaled, sorted by group, and each distinct row once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bidsrl.core.algebra import basis
from bidsrl.regression.specification import Specification


@dataclass(frozen=True)
class Rows:
    """The columns of `x`, and of each block of `z`, are uncorrelated and of mean square 1, whatever their units were.

    The covariance of a group's random effects is `factor @ factor.T`, and the free entries of that lower triangular
    factor are the likelihood's first parameters. Their signs are free too, so a variance of 0 is no boundary.
    """

    x: np.ndarray
    z: np.ndarray
    y: np.ndarray
    counts: np.ndarray
    groups: np.ndarray
    participants: np.ndarray
    to_fixed: np.ndarray  # from coefficients of `x` to those of the user's columns
    to_random: np.ndarray
    free: np.ndarray

    @staticmethod
    def of(model: Specification) -> "Rows":
        fixed, random = model.fixed.table.to_numpy(), [block.to_numpy() for block in model.random]
        participants = pd.factorize(model.participants, use_na_sentinel=False)[0]
        whole = np.column_stack([model.groups, participants, model.outcome, fixed, *random])
        distinct, counts = np.unique(whole, axis=0, return_counts=True)
        (groups, participants, y), x, z = distinct[:, :3].T, *np.hsplit(distinct[:, 3:], [fixed.shape[1]])
        to_fixed, *blocks = (basis(columns).to_coefficients * len(whole) ** 0.5 for columns in (fixed, *random))
        to_random = block_diag(np.empty((0, 0)), *blocks)
        free = block_diag(np.empty((0, 0)), *(np.tri(len(block)) for block in blocks)) > 0
        return Rows(x @ to_fixed, z @ to_random, y, counts, groups, participants, to_fixed, to_random, free)

    def without(self, participant: int) -> "Rows":
        kept = self.participants != participant
        names = "x", "z", "y", "counts", "groups", "participants"
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.groups, prepend=-1))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.y))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """From (row, ...) to (group, ...)."""
        return np.add.reduceat(values, self.starts)

    def cross_products(self, values: np.ndarray) -> np.ndarray:
        """From (row, k) to (group, k, k). Groups of one size share a matrix product."""
        products = np.empty((len(self.starts), values.shape[1], values.shape[1]))
        for size in np.unique(self.sizes):
            alike = self.sizes == size
            blocks = values[self.starts[alike, None] + np.arange(size)]
            products[alike] = blocks.mT @ blocks
        return products

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From (group, ...) to (row, ...)."""
        return np.repeat(values, self.sizes, axis=0)

    def factor(self, parameters: np.ndarray) -> np.ndarray:
        factor = np.zeros(self.free.shape)
        factor[self.free] = parameters[: self.free.sum()]
        return factor

    def diagonal(self, size: float) -> np.ndarray:
        """The parameters of independent random effects, each with this SD."""
        return size * np.eye(len(self.free))[self.free]


class Estimates(NamedTuple):
    """In the units of the user's columns."""

    coefficients: np.ndarray
    covariance: np.ndarray
    covariance_errors: np.ndarray  # (k, p, p): how it moves with one SE of each independent variance parameter
    residual_df: float
    residual_variance: float
    random_covariance: np.ndarray


class Linearised(NamedTuple):
    """A fit as weighted least squares, in the columns of `Rows`, and up to the scale of the noise."""

    coefficients: np.ndarray
    errors: np.ndarray  # a group's score is the sum of these times `x`
    weights: np.ndarray
    uncertainty: np.ndarray  # (group, q, q): the covariance of its random effects, given its rows


class Likelihood(Protocol):
    rows: Rows

    def starts(self) -> list[np.ndarray]: ...

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The deviance and its gradient."""

    def estimates(self, parameters: np.ndarray, curvature: np.ndarray) -> Estimates: ...

    def linearised(self, parameters: np.ndarray) -> Linearised: ...
