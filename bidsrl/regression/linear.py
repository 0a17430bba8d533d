"""Ordinary least squares from a formula."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.algebra import basis, residuals, variance_inflation
from bidsrl.core.problems import refusal
from bidsrl.regression.formula import Formula, parse
from bidsrl.regression.matrix import INTERCEPT, Matrix, complete_values, design_matrix


@dataclass(frozen=True)
class Regression:
    coefficients: pd.DataFrame
    anova: pd.DataFrame  # type III F tests
    log_likelihood: float
    design: pd.DataFrame  # over the rows that were used
    outcome: pd.Series


def regress(formula: str, table: pd.DataFrame, family: str = "gaussian") -> Regression:
    """Fit a linear model to the complete rows of `table`. Coding and term names are R's."""
    if family != "gaussian":
        raise refusal(f"Unknown family {family!r}.", "Use 'gaussian'.")
    parsed = parse(formula)
    values = complete_values(parsed.variables, table)
    outcome = values[parsed.outcome]
    if outcome.dtype == "category" or outcome.nunique() < 2:
        raise refusal(f"The outcome {parsed.outcome} must be a number that varies.", "Check the column.")
    design = design_matrix(parsed.terms, values).table
    x, y = design.to_numpy(), outcome.to_numpy()
    n, df = len(x), len(x) - x.shape[1]
    found = basis(x)
    estimate = found.to_coefficients @ (found.vectors.T @ y)
    error = _unexplained(y, x)
    se = np.sqrt((found.to_coefficients**2).sum(axis=1) * error / df)
    margin = special.stdtrit(df, 0.975) * se
    slopes = design.columns != INTERCEPT
    vif = np.full(len(slopes), np.nan)
    vif[slopes] = variance_inflation(residuals(x[:, slopes], x[:, ~slopes]))
    coefficients = pd.DataFrame(
        {
            "term": design.columns,
            "estimate": estimate,
            "standardized": np.where(slopes, estimate * x.std(axis=0) / y.std(), np.nan),
            "se": se,
            "statistic": estimate / se,
            "df": df,
            "p": 2 * special.stdtr(df, -np.abs(estimate / se)),
            "n": n,
            "vif": vif,
            "low": estimate - margin,
            "high": estimate + margin,
        }
    )
    anova = _anova(parsed, design_matrix(parsed.terms, values, sum_coded=True), y, error, df)
    log_likelihood = -n / 2 * (np.log(2 * np.pi * error / n) + 1)
    return Regression(coefficients, anova, float(log_likelihood), design, outcome.rename(str(parsed.outcome)))


def _unexplained(y: np.ndarray, x: np.ndarray) -> float:
    return float((residuals(y, x) ** 2).sum())


def _anova(formula: Formula, matrix: Matrix, y: np.ndarray, error: float, df: int) -> pd.DataFrame:
    rows = []
    for term in filter(None, formula.terms):
        columns = matrix.columns_of[term]
        gain = max(_unexplained(y, matrix.table.drop(columns=columns).to_numpy()) - error, 0)
        f = np.divide(gain / len(columns), error / df)
        rows.append((":".join(map(str, term)), f, len(columns), df, special.fdtrc(len(columns), df, f)))
    return pd.DataFrame(rows, columns=["term", "F", "num_df", "den_df", "p"])
