"""Rank and product-moment correlations."""

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.problems import refusal
from bidsrl.regression.formula import Formula, Variable, variable_named
from bidsrl.regression.specification import Specification, check_independent, specify

SPEARMAN, PEARSON = "spearman", "pearson"


def correlation_formula(x: str, y: str) -> Formula:
    if x == y:
        raise refusal(f"{x} would be correlated with itself.", "Name two columns.")
    return Formula(variable_named(y), ((), (variable_named(x),)))


def single_column(model: Specification, variable: Variable) -> str:
    """The variable's column in the design."""
    name, *more = model.fixed.columns_of[variable,]
    if more:
        raise refusal(f"{variable} has more than two categories.", "Use a number, or a subset with two of them.")
    return name


def correlate(x: str, y: str, table: pd.DataFrame, method: str = SPEARMAN) -> pd.DataFrame:
    """One row. p is from t on n − 2 degrees of freedom, and the interval from Fisher's z."""
    if method not in (SPEARMAN, PEARSON):
        raise refusal(f"Unknown method {method!r}.", f"Use {SPEARMAN!r} or {PEARSON!r}.")
    (model,) = specify([correlation_formula(x, y)], table)
    check_independent(model)
    x = single_column(model, variable_named(x))
    pair = pd.DataFrame(np.column_stack([model.fixed.table[x], model.outcome]))
    r, n = np.clip(pair.corr(method).iloc[0, 1], -1, 1), len(pair)
    # Ranks vary more than Fisher's formula says (Bonett and Wright 2000).
    variance = 1 + (method == SPEARMAN) * r**2 / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = np.tanh(np.arctanh(r) + special.ndtri([0.025, 0.975]) * np.sqrt(variance / (n - 3)))
    p = special.betainc(n / 2 - 1, 0.5, 1 - r**2)
    return pd.DataFrame([{"x": x, "y": y, "method": method, "estimate": r, "p": p, "n": n, "low": low, "high": high}])
