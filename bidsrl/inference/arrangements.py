"""The rearrangements of participants that are equally likely under the null."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np


class Arrangements(NamedTuple):
    """Each row reorders the design's rows and flips their signs. The observed one is left out."""

    order: np.ndarray
    sign: np.ndarray
    exhaustive: bool


def exchangeable_units(blocks: np.ndarray, whole: bool) -> list[np.ndarray]:
    """Sets of units that may trade places, as (unit, row): a block's rows, or else `whole` blocks of one size."""
    members = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    if not whole:
        return [rows[:, None] for rows in members]
    return [np.array([rows for rows in members if len(rows) == size]) for size in sorted(set(map(len, members)))]


def sign_flips(units: list[np.ndarray], wanted: int, random: np.random.Generator) -> Arrangements:
    every = sorted((rows for own in units for rows in own), key=min)
    n, unit_of_row = len(every), np.repeat(np.arange(len(every)), list(map(len, every)))
    exhaustive = 2**n - 1 <= wanted
    flipped = np.arange(1, 2**n)[:, None] >> np.arange(n) & 1 if exhaustive else random.random((wanted, n)) < 0.5
    sign = (1 - 2 * flipped.astype(np.int8))[:, unit_of_row[np.argsort(np.concatenate(every))]]
    return Arrangements(np.broadcast_to(np.arange(sign.shape[1]), sign.shape), sign, exhaustive)


def shuffles(design: np.ndarray, units: list[np.ndarray], wanted: int, random: np.random.Generator) -> Arrangements:
    """Swapping two units with equal rows of the design changes nothing, so it does not count as an arrangement."""
    kinds = [np.unique(design[own].reshape(len(own), -1), axis=0, return_inverse=True)[1] for own in units]
    distinct = math.prod(math.factorial(len(own)) // math.prod(map(math.factorial, np.bincount(own))) for own in kinds)
    exhaustive = distinct - 1 <= wanted
    if exhaustive:
        dealt = [np.array(own)[1:] for own in zip(*product(*map(_every_order, kinds)), strict=True)]
    else:
        dealt = [random.permuted(np.tile(np.arange(len(own)), (wanted, 1)), axis=1) for own in units]
    order = np.empty((len(dealt[0]), len(design)), np.int32)
    for own, places in zip(units, dealt, strict=True):
        order[:, own] = own[places]
    return Arrangements(order, np.broadcast_to(np.int8(1), order.shape), exhaustive)


def _every_order(kinds: np.ndarray) -> list[np.ndarray]:
    """The distinct orders of units of these kinds, with the observed one first."""
    _, example, counts = np.unique(kinds, return_index=True, return_counts=True)
    others = (dealt for dealt in _deal(counts.tolist(), np.zeros_like(kinds), 1) if (dealt != kinds).any())
    return [example[dealt] for dealt in (kinds, *others)]


def _deal(counts: list[int], dealt: np.ndarray, kind: int) -> Iterator[np.ndarray]:
    """Every way to put the kinds from `kind` on into the places that are still 0."""
    if kind == len(counts):
        yield dealt
        return
    for places in combinations(np.flatnonzero(dealt == 0), counts[kind]):
        more = dealt.copy()
        more[list(places)] = kind
        yield from _deal(counts, more, kind + 1)
