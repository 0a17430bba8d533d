"""Rank and product-moment correlations."""

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.problems import refusal
from bidsrl.regression.formula import Formula, Variable, variable_named
from bidsrl.regression.robust import robust_test
from bidsrl.regression.specification import CLASSICAL, ROBUST, Specification, check_independent, specify
from bidsrl.regression.wald import t_tests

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


def correlate(x: str, y: str, table: pd.DataFrame, method: str = SPEARMAN, errors: str = ROBUST) -> pd.DataFrame:
    """Give one row: the correlation, with its p and 95% interval.

    "robust" `errors` allow one column's spread to change with the other. "classical" ones assume that it does not.
    """
    if method not in (SPEARMAN, PEARSON):
        raise refusal(f"Unknown method {method!r}.", f"Use {SPEARMAN!r} or {PEARSON!r}.")
    (model,) = specify([correlation_formula(x, y)], table, errors=errors)
    check_independent(model)
    x = single_column(model, variable_named(x))
    pair = pd.DataFrame(np.column_stack([model.fixed.table[x], model.outcome]))
    r = np.clip(pair.corr(method).iloc[0, 1], -1, 1)
    n = len(pair)
    with np.errstate(divide="ignore", invalid="ignore"):
        if errors == CLASSICAL or np.isclose(abs(r), 1, rtol=0, atol=1e-12):
            p, low, high = _classical(r, n, method)
        else:
            test = t_tests(np.arctanh(r), *_robust_error(pair, r, method))
            p, low, high = test["p"], np.tanh(test["low"]), np.tanh(test["high"])
    return pd.DataFrame([{"x": x, "y": y, "method": method, "estimate": r, "p": p, "n": n, "low": low, "high": high}])


def _classical(r: float, n: int, method: str) -> tuple[float, float, float]:
    """Give p from t on n − 2 degrees of freedom, and the interval from Fisher's z."""
    # Ranks vary more than Fisher's formula says (Bonett and Wright 2000).
    variance = np.float64(1 + r**2 / 2 if method == SPEARMAN else 1)
    low, high = np.tanh(np.arctanh(r) + special.ndtri([0.025, 0.975]) * np.sqrt(variance / (n - 3)))
    return special.betainc(n / 2 - 1, 0.5, 1 - r**2), low, high


def _robust_error(pair: pd.DataFrame, r: float, method: str) -> tuple[float, float]:
    """Give the standard error of Fisher's z, and its degrees of freedom."""
    n = len(pair)
    se = _rank_error(pair, r) if method == SPEARMAN else _jackknife_error(pair)
    two_valued = [values for _, values in pair.items() if values.nunique() == 2]
    if len(two_valued) == 2:
        # An empty cell of the two-by-two table has no spread, and would look like certainty.
        se = np.maximum(se, 1 / np.sqrt(n - 2))
    if two_valued:  # a comparison of groups, which is as unsure as the smaller one
        return se, np.min([_df_of_slope(values) for values in two_valued])
    if method == SPEARMAN:
        return se, n - 2
    # The jackknife errs on the large side, so take the higher.
    return se, np.max([_df_of_slope(values) for _, values in pair.items()])


def _df_of_slope(values: pd.Series) -> float:
    """Give the degrees of freedom of a robust slope on these values, which no outcome changes."""
    design = np.column_stack([np.ones(len(values)), values - values.mean()])
    return float(robust_test(design, np.arange(len(values)) ** 0.5, np.array([[0, 1]])).df)


def _jackknife_error(pair: pd.DataFrame) -> float:
    """Give the standard error of Fisher's z for Pearson's correlation."""
    n = len(pair)
    x, y = _standard_scores(pair)
    xx, yy, xy = (product.sum() - product * n / (n - 1) for product in (x * x, y * y, x * y))
    without_each = np.arctanh(xy / np.sqrt(xx * yy))
    return np.sqrt((n - 1) * without_each.var())


def _rank_error(pair: pd.DataFrame, r: float) -> float:
    """Give the standard error of Fisher's z for a rank correlation, from each row's influence."""
    n = len(pair)
    ranks = pair.rank()
    x, y = _standard_scores(ranks)
    influence = x * y - r * (x**2 + y**2) / 2
    # A row also raises the rank of every row above it, and by a half that of its ties.
    for column, residual in (0, y - r * x), (1, x - r * y):
        levels = np.unique(ranks[column], return_inverse=True)[1]
        tied = np.bincount(levels, residual)
        influence += (tied / 2 - tied.cumsum())[levels] / ranks[column].std(ddof=0)
    return np.sqrt(influence.var() / (n - 2)) / (1 - r**2)


def _standard_scores(pair: pd.DataFrame) -> np.ndarray:
    return ((pair - pair.mean()) / pair.std(ddof=0)).to_numpy().T
