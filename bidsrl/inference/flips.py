"""Which participants' signs each resample flips.

Flips come in batches. In a batch each participant has a starting sign and a code, and flip number f reverses those
whose code shares an odd number of bits with f. Each flip is then as random as if it were drawn alone, and any two are
independent, yet one Walsh-Hadamard transform makes the sums of the whole batch.
"""

import math
from typing import NamedTuple

import numpy as np

BITS = 6
BATCH = 2**BITS


class Flips(NamedTuple):
    """Flip 0 of batch 0 flips nobody. The observed data stand in for it, so it is not counted or used."""

    signs: np.ndarray  # (batch, row)
    codes: np.ndarray  # (batch, row)
    total: int
    exhaustive: bool

    @staticmethod
    def draw(units: np.ndarray, wanted: int, random: np.random.Generator) -> "Flips":
        """Draw `wanted` flips, or list all if there are no more. Rows with one number in `units` flip together."""
        n = int(units.max()) + 1
        exhaustive = 2**n - 1 <= wanted
        total = min(wanted, 2**n - 1)
        batches = math.ceil((total + 1) / BATCH)
        if exhaustive:
            # Counting in binary: a flip's number holds the low bits, and its batch's number the high ones.
            bits = np.tile(2 ** np.arange(n), (batches, 1))
            codes = bits % BATCH
            flipped = (BATCH * np.arange(batches)[:, None] & bits) > 0
        else:
            codes = random.integers(BATCH, size=(batches, n))
            flipped = random.random((batches, n)) < 0.5
            flipped[0] = False
        signs = np.where(flipped, np.int8(-1), np.int8(1))
        return Flips(signs[:, units], codes.astype(np.uint8)[:, units], total, exhaustive)

    def used(self, batch: int) -> slice:
        """The flips of a batch that count."""
        return slice(1 if batch == 0 else 0, self.total + 1 - batch * BATCH)
