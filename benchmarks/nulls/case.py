"""What a case of the error-rate benchmark is, and when it passes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from bidsrl.outputs.names import Output

ALPHA = 0.05
MOST_FALSE_POSITIVES = 0.07
LEAST_COVERAGE = 0.92
LEAST_SHARE_OF_POWER = 0.9
FEWEST_STUDIES = 200

# Of each output, the columns that a check stands for. For a map they are its `stat-` labels.
Columns = Mapping[Output, str]  # separated by spaces


class Kind(Enum):
    FALSE_POSITIVES = "false positives"  # how often a test finds what is not there
    COVERAGE = "coverage"  # how often a 95% interval holds the truth
    POWER = "power"  # how often a true effect is found, or the true model chosen
    FOR_COMPARISON = "for comparison"  # a form that decides nothing unless a study asks for it; it has no limit


@dataclass(frozen=True)
class Check:
    kind: Kind
    test: str  # in the manual's words
    columns: Columns
    beside: str | None = None  # for power: the check whose power it must nearly keep


def false_positives(test: str, columns: Columns) -> Check:
    return Check(Kind.FALSE_POSITIVES, test, columns)


def coverage(test: str, columns: Columns) -> Check:
    return Check(Kind.COVERAGE, test, columns)


def power(test: str, beside: str | None = None) -> Check:
    return Check(Kind.POWER, test, {}, beside)


def for_comparison(test: str, columns: Columns | None = None) -> Check:
    return Check(Kind.FOR_COMPARISON, test, columns or {})


@dataclass(frozen=True)
class Case:
    """`study` simulates and analyses one study, and says for each check's key whether it rejected, or covered.

    It gives an array, or a share, where a study has many such tests, and NaN where the product gave no answer.
    """

    name: str
    truth: str  # what is simulated, in the manual's words
    study: Callable[[np.random.Generator], Mapping[str, ArrayLike]]
    checks: Mapping[str, Check]
    studies: int = 1000


def passes(check: Check, rate: float, rates: Mapping[str, float]) -> bool:
    """Whether a measured rate is within its limit. `rates` are those of all the case's checks."""
    if check.kind is Kind.FALSE_POSITIVES:
        return rate <= MOST_FALSE_POSITIVES
    if check.kind is Kind.COVERAGE:
        return rate >= LEAST_COVERAGE
    if check.beside:
        return rate >= LEAST_SHARE_OF_POWER * rates[check.beside]
    return True
