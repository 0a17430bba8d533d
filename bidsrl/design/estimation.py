"""How a participant's runs together estimate a contrast."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bidsrl.core.algebra import independent_rows
from bidsrl.design.contrasts import Contrast, Row
from bidsrl.design.matrix import Design


@dataclass(frozen=True)
class Estimation:
    """Each part is pooled over the runs that estimate it, and the contrast's rows are sums of the parts."""

    parts: list[Row]
    combination: np.ndarray  # (row, part)
    weights: dict[str, dict[Row, np.ndarray]]  # by run, for the parts that it estimates
    left_out: dict[str, str]  # by run, why it estimates none

    @property
    def possible(self) -> bool:
        return set(self.parts) == {part for own in self.weights.values() for part in own}

    def vif(self, designs: Mapping[str, Design]) -> float:
        """Give the largest VIF of a part, with the runs combined by precision."""
        vifs = []
        for part in self.parts:
            variances = [designs[run].variances(parts[part]) for run, parts in self.weights.items() if part in parts]
            actual, uncorrelated = (1 / np.array(variances)).sum(axis=0)
            vifs.append(uncorrelated / actual)
        return max(vifs)


def plan_estimation(contrast: Contrast, designs: Mapping[str, Design]) -> Estimation:
    """From whole rows if the runs allow; else term by term, as when each condition has runs of its own."""
    whole = _estimation(list(contrast.rows), np.eye(len(contrast.rows)), designs)
    terms = list(dict.fromkeys(term._replace(weight=1.0) for row in contrast.rows for term in row))
    combination = [
        [sum(one.weight for one in row if one.regressors == term.regressors) for term in terms] for row in contrast.rows
    ]
    if whole.possible or len(terms) == 1:
        return whole
    by_term = _estimation([(term,) for term in terms], np.array(combination), designs)
    return by_term if by_term.possible else whole


def _estimation(parts: list[Row], combination: np.ndarray, designs: Mapping[str, Design]) -> Estimation:
    weights, left_out = {}, {}
    for run, design in designs.items():
        found = {part: design.weigh(part) for part in parts}
        if able := [(part, own) for part, own in found.items() if isinstance(own, np.ndarray)]:
            weights[run] = dict(able[row] for row in independent_rows(np.array([own for _, own in able])))
        else:
            left_out[run] = str(found[parts[0]])
    return Estimation(parts, combination, weights, left_out)
