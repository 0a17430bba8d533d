"""What differences between people's effects the size of their signals could account for.

Brains may respond alike per SD of a signal, or alike per unit of it. Each is an *account*, and a difference between
people is in their brains only if it is left over under both.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bidsrl.design.contrasts import Contrast
from bidsrl.design.units import ContrastSum, Modulator, SignalSizes, compared_in, modulator_of, sole_modulator

# A size that varies between people by less than this share of itself moves their effects by no more than that.
NEGLIGIBLE = 0.01


class Part(NamedTuple):
    """One modulator's share of a sum of maps. Arrays are by participant."""

    label: str  # of the contrast that measures it
    size: np.ndarray  # what that contrast's effect is proportional to
    weight: np.ndarray  # in the sum


@dataclass(frozen=True)
class Account:
    parts: list[Part]

    @property
    def matters(self) -> bool:
        """Whether people differ under it."""
        shares = (part.size * part.weight for part in self.parts)
        known = (share[np.isfinite(share)] for share in shares)
        return any(len(share) and share.std() > NEGLIGIBLE * abs(share.mean()) for share in known)

    def explained(self, effects: Mapping[str, np.ndarray], under: np.ndarray) -> np.ndarray:
        """Give how far it sets each participant from the average, from the parts' (participant, place) effects.

        The response to one unit of size may depend on the columns `under`: an intercept, and for the test of an
        interaction, the terms under it.
        """
        people, responses = [], []
        for label, size, weight in self.parts:
            known = np.isfinite(size * weight) & np.isfinite(effects[label]).any(axis=1)
            columns = under * np.where(known, size, 0)[:, None]
            # A size may be noisy, which would flatten a regression on it. So `under` is its instrument.
            solver = np.linalg.pinv(under.T @ columns) @ under[known].T
            responses.append(solver.astype(effects[label].dtype) @ effects[label][known])
            people.append(columns * np.where(known, weight, 0)[:, None])
        loadings = np.hstack(people)
        return (loadings - loadings.mean(axis=0)).astype(responses[0].dtype) @ np.vstack(responses)


def accounts_of(summed: ContrastSum, contrasts: Sequence[Contrast], sizes: SignalSizes) -> list[Account]:
    """Give the account per SD, and that per unit. `contrasts` are all those of the GLM."""
    per_sd, per_unit = [], []
    for label, modulator, weight in _shares(summed, contrasts, sizes):
        height = np.where(sizes.z_scored, 1, 1 / sizes.sd(modulator))
        per_sd.append(Part(label, height, weight))
        per_unit.append(Part(label, height * sizes.unshrunk_sd(modulator), weight))
    return [Account(per_sd), Account(per_unit)]


def measuring(summed: ContrastSum, contrasts: Sequence[Contrast]) -> list[str]:
    """Name the contrasts whose effects the accounts of a sum need."""
    return list(dict.fromkeys(label for label, _, _ in _shares(summed, contrasts, SignalSizes({}, True))))


def _shares(
    summed: ContrastSum, contrasts: Sequence[Contrast], sizes: SignalSizes
) -> Iterator[tuple[str, Modulator, np.ndarray]]:
    """Give each modulator of a sum, after the contrast that measures it alone, and before its weight."""
    alone = {one.regressors[0]: one.label for one in contrasts if one.signal}
    weights = summed.in_one_unit(sizes)
    for contrast in summed.contrasts:
        if modulator := sole_modulator(contrast):
            yield contrast.label, modulator, weights[contrast.label]
            continue
        for term in contrast.rows[0]:
            # A term is the mean of those of its regressors that someone has.
            present = sum(np.isfinite(sizes.sd(one)) if one else 1 for one in map(modulator_of, term.regressors))
            for regressor in term.regressors:
                if regressor in alone and (modulator := modulator_of(regressor)):
                    share = term.weight / np.maximum(present, 1) * sizes.factor(modulator, compared_in(contrast))
                    yield alone[regressor], modulator, weights[contrast.label] * share
