"""The rearrangements of participants that are equally likely under the null."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np


class Arrangements(NamedTuple):
    """Each row reorders the design's rows and flips their signs. The observed one is left out."""

    order: np.ndarray
    sign: np.ndarray
    exhaustive: bool


def sign_flips(n: int, wanted: int, random: np.random.Generator) -> Arrangements:
    exhaustive = 2**n - 1 <= wanted
    flipped = np.arange(1, 2**n)[:, None] >> np.arange(n) & 1 if exhaustive else random.random((wanted, n)) < 0.5
    return Arrangements(np.broadcast_to(np.arange(n), flipped.shape), np.where(flipped, -1, 1), exhaustive)


def shuffles(design: np.ndarray, wanted: int, random: np.random.Generator) -> Arrangements:
    """Swapping two equal rows of the design changes nothing, so it does not count as an arrangement."""
    _, example, kinds, counts = np.unique(design, axis=0, return_index=True, return_inverse=True, return_counts=True)
    distinct = math.factorial(len(design)) // math.prod(map(math.factorial, counts.tolist()))
    exhaustive = distinct - 1 <= wanted
    if exhaustive:
        dealt = np.array(list(_deal(counts.tolist(), np.zeros(len(design), int), 1)))
        order = example[dealt[(dealt != kinds).any(axis=1)]]
    else:
        order = random.permuted(np.tile(np.arange(len(design)), (wanted, 1)), axis=1)
    return Arrangements(order, np.broadcast_to(1, order.shape), exhaustive)


def _deal(counts: list[int], dealt: np.ndarray, kind: int) -> Iterator[np.ndarray]:
    """Every way to put the kinds from `kind` on into the places that are still 0."""
    if kind == len(counts):
        yield dealt
        return
    for places in combinations(np.flatnonzero(dealt == 0), counts[kind]):
        more = dealt.copy()
        more[list(places)] = kind
        yield from _deal(counts, more, kind + 1)
