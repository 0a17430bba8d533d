"""Multiple imputation of missing predictors: chained equations, predictive mean matching and Rubin's rules."""

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis
from bidsrl.core.problems import check_columns, listing, refusal
from bidsrl.regression.formula import Formula, parse
from bidsrl.regression.linear import estimate
from bidsrl.regression.matrix import design_matrix
from bidsrl.regression.specification import CLASSICAL, GAUSSIAN, ROBUST, Specification, check_independent, specify
from bidsrl.regression.wald import t_tests

IMPUTATIONS, ROUNDS, DONORS = 50, 10, 5

Sources = dict[str, np.ndarray]  # by incomplete column: the row that each row takes its value from


def regress_imputed(
    formula: str,
    table: pd.DataFrame,
    family: str = GAUSSIAN,
    imputations: int = IMPUTATIONS,
    seed: int = 0,
    errors: str = ROBUST,
) -> pd.DataFrame:
    """Pooled coefficients, as `regress` gives them. Rows that lack the outcome are left out."""
    if imputations < 2:
        raise refusal(f"{imputations} imputations cannot be pooled.", f"Ask for about {IMPUTATIONS}.")
    parsed, random = parse(formula), np.random.default_rng(seed)
    rows, filled, sources = prepare_imputation(parsed, table, family, errors)
    # Each column as the formula transforms and codes it, and the interactions, which are complete.
    blocks = {parsed.outcome.column: filled.outcome.to_numpy()[:, None]}
    for variable in parsed.variables[1:]:
        coded = design_matrix(((), (variable,)), filled.values).table.to_numpy()[:, 1:]
        blocks[variable.column] = np.column_stack([blocks.get(variable.column, coded[:, :0]), coded])
    products = [name for term, names in filled.fixed.columns_of.items() if term[1:] for name in names]
    constant = np.column_stack([np.ones(len(rows)), filled.fixed.table[products]])
    tables = []
    for _ in range(imputations):
        completed = _fill(rows, _chain(blocks, constant, sources, random))
        tables.append(estimate(specify([parsed], completed, family, errors)[0], reml=False).coefficients)
    if errors == CLASSICAL:
        return pool(tables)
    return pool(tables, np.mean([one["df"] for one in tables], axis=0))


def prepare_imputation(
    formula: Formula, table: pd.DataFrame, family: str, errors: str
) -> tuple[pd.DataFrame, Specification, Sources]:
    """The rows that have an outcome, and their model with the gaps filled anyhow. Refuses what cannot be imputed."""
    check_columns(formula.columns, map(str, table))
    if formula.random:
        raise refusal("A model with random effects cannot be imputed.", "Use its complete rows.")
    rows = table[table[formula.outcome.column].notna()]
    specify([formula], rows, family)  # the complete rows alone must be enough to learn from
    gaps = {name: rows[name].isna().to_numpy() for name in formula.columns if rows[name].hasnans}
    sources = {name: np.where(gap, gap.argmin(), np.arange(len(gap))) for name, gap in gaps.items()}
    (filled,) = specify([formula], _fill(rows, sources), family, errors)
    check_independent(filled)
    for term, columns in filled.fixed.columns_of.items():
        incomplete = [variable for variable in term if variable.column in gaps]
        if incomplete and (len(term) > 1 or len(columns) > 1):
            cause = f"{listing(incomplete)} has gaps, and is in an interaction or has more than two categories."
            raise refusal(cause, "Imputing it would bias its effect; use the complete rows.")
    return rows, filled, sources


def _fill(rows: pd.DataFrame, sources: Sources) -> pd.DataFrame:
    return rows.assign(**{name: rows[name].array[source] for name, source in sources.items()})


def _chain(blocks: dict[str, np.ndarray], constant: np.ndarray, start: Sources, random: np.random.Generator) -> Sources:
    sources, everyone = {name: source.copy() for name, source in start.items()}, np.arange(len(constant))
    for name in [*sources] * (ROUNDS if len(sources) > 1 else 1):
        others = [block[sources.get(other, everyone)] for other, block in blocks.items() if other != name]
        predictors, seen = np.column_stack([constant, *others]), start[name] == everyone
        found, values = basis(predictors[seen]), blocks[name][seen, 0]
        weights = found.vectors.T @ values
        fitted = found.vectors @ weights
        # Gaps are predicted from a posterior draw, so that the imputations differ as much as we are unsure.
        noise = np.sqrt(((values - fitted) ** 2).sum() / random.chisquare(max(len(values) - len(weights), 1)))
        predicted = predictors[~seen] @ found.to_coefficients @ random.normal(weights, noise)
        order = random.permutation(len(fitted))  # breaks ties
        nearest = order[np.abs(predicted[:, None] - fitted[order]).argsort(axis=1, kind="stable")[:, :DONORS]]
        sources[name][~seen] = everyone[seen][random.permuted(nearest, axis=1)[:, 0]]
    return sources


def pool(tables: list[pd.DataFrame], complete: np.ndarray | None = None) -> pd.DataFrame:
    """Apply Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999).

    `complete` are those that each term would have with no gaps; by default, the rows less the coefficients.
    """
    m, first = len(tables), tables[0]
    estimates, errors, standardized, vif = (
        np.array([table[name] for table in tables]) for name in ("estimate", "se", "standardized", "vif")
    )
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total = (errors**2).mean(axis=0) + between
    share = between / total
    if complete is None:
        complete = (first["n"] - len(first)).to_numpy()
    df = 1 / (share**2 / (m - 1) + (complete + 3) / (complete + 1) / complete / (1 - share))
    tests = t_tests(estimates.mean(axis=0), np.sqrt(total), df)
    return first.assign(**tests, standardized=standardized.mean(axis=0), vif=vif.mean(axis=0))
