"""What the operators and functions of an expression do to columns, which are floats or text."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.problems import refusal


class Operation(NamedTuple):
    operands: int
    apply: Callable[..., pd.Series]


def numbers(values: pd.Series) -> pd.Series:
    if values.dtype != float and values.notna().any():
        raise refusal(f"{values.dropna().iloc[0]!r} is text, where a number is needed.", "Check the column.")
    return values.astype(float)


def truth(values: pd.Series) -> pd.Series:
    if values.dtype != float or not values.dropna().isin([0, 1]).all():
        raise refusal("A condition is needed.", "Compare the column with a value, as in group == 'patient'.")
    return values


def _arithmetic(function: Callable[..., pd.Series], operands: int = 2) -> Operation:
    def calculate(*values: pd.Series) -> pd.Series:
        with np.errstate(all="ignore"):
            return function(*map(numbers, values)).replace([np.inf, -np.inf], np.nan)

    return Operation(operands, calculate)


def _comparison(function: Callable[..., pd.Series]) -> Operation:
    def compare(*sides: pd.Series) -> pd.Series:
        textual = function in (operator.eq, operator.ne) and all(side.dtype != float for side in sides)
        left, right = (side.str.casefold() if textual else numbers(side) for side in sides)
        return function(left, right).astype(float).where(left.notna() & right.notna())

    return Operation(2, compare)


def _logical(function: Callable[..., pd.Series], operands: int = 2) -> Operation:
    """As in R, `false & missing` is false, and `true | missing` true."""
    return Operation(
        operands, lambda *values: function(*(truth(one).astype("boolean") for one in values)).astype(float)
    )


OPERATORS = {
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(operator.truediv),
    "%": _arithmetic(operator.mod),
    "negate": _arithmetic(operator.neg, 1),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "&": _logical(operator.and_),
    "|": _logical(operator.or_),
    "!": _logical(operator.invert, 1),
}
FUNCTIONS = {
    "abs": _arithmetic(operator.abs, 1),
    "floor": _arithmetic(np.floor, 1),
    "log": _arithmetic(np.log, 1),
    "min": _arithmetic(np.minimum),
    "max": _arithmetic(np.maximum),
    "missing": Operation(1, lambda values: values.isna().astype(float)),
}
