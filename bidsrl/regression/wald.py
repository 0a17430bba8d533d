"""Tests of coefficients, singly and by term."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.algebra import basis, residuals, variance_inflation
from bidsrl.regression.centring import shifted
from bidsrl.regression.formula import Term, term_name
from bidsrl.regression.matrix import INTERCEPT, design_matrix, spans
from bidsrl.regression.robust import RobustTest
from bidsrl.regression.rows import Estimates
from bidsrl.regression.specification import Specification

FTest = tuple[float, float, float, float]  # F, its two degrees of freedom, and p
F_COLUMNS = ["F", "num_df", "den_df", "p"]


def t_tests(estimate: Any, se: Any, df: Any) -> dict[str, Any]:
    """Two-sided, with 95% intervals. Infinite degrees of freedom make them z tests, and are shown as missing."""
    finite, statistic = np.minimum(df, 1e15), estimate / se
    margin = special.stdtrit(finite, 0.975) * se
    return {
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "df": np.where(np.isinf(df), np.nan, df)[()],
        "p": 2 * special.stdtr(finite, -np.abs(statistic)),
        "low": estimate - margin,
        "high": estimate + margin,
    }


def coefficient_table(model: Specification, estimate: np.ndarray, se: np.ndarray, df: Any) -> pd.DataFrame:
    x, slopes = model.fixed.table.to_numpy(), model.fixed.table.columns != INTERCEPT
    vif = np.full(len(slopes), np.nan)
    vif[slopes] = variance_inflation(residuals(x[:, slopes], x[:, ~slopes]))
    standardized = np.where(slopes, estimate * x.std(axis=0) / model.outcome.std(ddof=0), np.nan)
    table = pd.DataFrame({"term": model.fixed.table.columns, "standardized": standardized, "n": len(x), "vif": vif})
    columns = ["term", "estimate", "standardized", "se", "statistic", "df", "p", "n", "vif", "low", "high"]
    return table.assign(**t_tests(estimate, se, df))[columns]


def satterthwaite(contrasts: np.ndarray, found: Estimates) -> np.ndarray:
    """For each row. The noise's variance adds 1 / residual_df, independently of the parameters profiled over it."""
    variances = np.einsum("ci,ij,cj->c", contrasts, found.covariance, contrasts)
    errors = np.einsum("ci,kij,cj->kc", contrasts, found.covariance_errors, contrasts) / variances
    return found.residual_df / (1 + found.residual_df * (errors**2).sum(axis=0) / 2 if len(errors) else variances**0)


def classical_f(contrasts: np.ndarray, found: Estimates) -> FTest:
    """Test several rows at once, trusting the model's covariance."""
    rows = len(contrasts)
    variances, rotation = np.linalg.eigh(contrasts @ found.covariance @ contrasts.T)
    contrasts = rotation.T @ contrasts
    f = ((contrasts @ found.coefficients) ** 2 / variances).mean()
    df = _combine(satterthwaite(contrasts, found))
    if np.isinf(df):
        return f, rows, np.nan, special.chdtrc(rows, f * rows)
    return f, rows, df, special.fdtrc(rows, df, f)


def robust_f(test: RobustTest) -> FTest:
    """A robust test as an F, even if it has one row."""
    f = test.statistic**2 if len(test.estimate) == 1 else test.statistic
    return float(f), float(test.num_df), float(test.df), float(test.p)


def type_three(model: Specification, f_test: Callable[[np.ndarray], FTest]) -> pd.DataFrame:
    """Test each term, averaged over the levels of the factors that it interacts with, and at the numbers' centres."""
    names = model.fixed.table.columns
    to_sum_coded = _to_sum_coded(model)
    rows = []
    for term in filter(None, model.formula.terms):
        if _is_ambiguous(term, model):
            continue
        columns = names.get_indexer(model.fixed.columns_of[term])
        # Classical denominator degrees of freedom depend a little on the basis. This one is lmerTest's.
        contrasts = np.linalg.solve(to_sum_coded[np.ix_(columns, columns)], to_sum_coded[columns])
        rows.append((term_name(term), *f_test(contrasts)))
    return pd.DataFrame(rows, columns=["term", *F_COLUMNS])


def _is_ambiguous(term: Term, model: Specification) -> bool:
    """Whether it would be averaged over a factor whose lower terms are lacking, as `f` is in `f + f:g`.

    Programs then test different hypotheses under one name.
    """
    terms = [set(one) for one in model.formula.terms]
    factors = {variable for variable, values in model.values.items() if values.dtype == "category"}
    wider = [one for one in terms if one > set(term) and one - set(term) <= factors]
    return any(one - {variable} not in terms for one in wider for variable in one)


def _to_sum_coded(model: Specification) -> np.ndarray:
    treatment = model.fixed.table.to_numpy()
    summed = design_matrix(model.formula.terms, shifted(model.values, model.centres), sum_coded=True).table.to_numpy()
    # Some formulas that lack lower terms are another model under another coding. Their terms are tested as they are.
    if not spans(summed, treatment):
        return np.eye(treatment.shape[1])
    found = basis(summed)
    return found.to_coefficients @ (found.vectors.T @ treatment)


def _combine(dfs: np.ndarray) -> float:
    """Those of an F with the same mean as that of the independent t² statistics."""
    if np.allclose(dfs, dfs[0], rtol=1e-9):
        return float(dfs[0])
    if dfs.min() <= 2:
        return 2.0
    mean = (dfs / (dfs - 2)).mean()
    return float(2 * mean / (mean - 1))
