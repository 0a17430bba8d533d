"""From a formula and a table to a design matrix, coded and named as in R."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis, collinear, residuals
from bidsrl.core.problems import check_columns, listing, refusal
from bidsrl.regression.formula import TRANSFORMS, Term, Variable

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Matrix:
    table: pd.DataFrame
    columns_of: dict[Term, list[str]]


def complete_values(variables: list[Variable], table: pd.DataFrame) -> dict[Variable, pd.Series]:
    """Each variable over the rows where all are present: floats, or a categorical."""
    names = list(dict.fromkeys(variable.column for variable in variables))
    check_columns(names, list(map(str, table)))
    complete = table[names].notna().all(axis=1).to_numpy()
    if not complete.any():
        empty = [name for name in names if table[name].isna().all()] or names
        raise refusal(f"No row has a value for all of {listing(empty)}.", "Supply them, or leave them out.")
    return {variable: _values(variable, table[variable.column], complete) for variable in variables}


def _values(variable: Variable, column: pd.Series, complete: np.ndarray) -> pd.Series:
    """As in R, a transform sees all of its column's values, and not only the complete rows'."""
    column, complete = column.dropna().infer_objects(), complete[column.notna().to_numpy()]
    if pd.api.types.is_bool_dtype(column):
        column = column.map({False: "FALSE", True: "TRUE"})
    if pd.api.types.is_numeric_dtype(column):
        column = column.astype(float)
        with np.errstate(all="ignore"):
            column = TRANSFORMS[variable.transform](column) if variable.transform else column
        column = column[complete]
        if len(bad := column.index[~np.isfinite(column.astype(float))]):
            raise refusal(f"{variable} is not a finite number for {listing(bad)}.", "Check those values.")
        if variable.transform != "factor":
            return column
        column = column.cat.rename_categories(lambda level: f"{level:.15g}")
    elif variable.transform not in (None, "factor"):
        raise refusal(f"{variable} needs numbers, but {variable.column!r} holds text.", "Check the column.")
    else:
        column = column[complete]
    if not isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(str)
        column = column.astype(pd.CategoricalDtype(sorted(set(column), key=lambda level: level.casefold())))
    column = column.cat.remove_unused_categories()
    levels = column.cat.categories
    if len(levels) < 2 or len(levels) == len(column):
        raise refusal(
            f"{variable.column!r} has {len(levels)} level(s) in {len(column)} rows: {listing(levels, 5)}.",
            "A category needs at least two levels, and repeats of them.",
        )
    return column


def design_matrix(terms: tuple[Term, ...], values: dict[Variable, pd.Series], sum_coded: bool = False) -> Matrix:
    """Treatment coding, or sum-to-zero coding on request. Refuses a design that cannot be estimated."""
    matrix = design_columns(terms, values, sum_coded)
    check_estimable(matrix.table)
    return matrix


def design_columns(terms: tuple[Term, ...], values: dict[Variable, pd.Series], sum_coded: bool = False) -> Matrix:
    """The same as `design_matrix`, whether or not it can be estimated."""
    index = next(iter(values.values())).index
    columns: dict[str, np.ndarray] = {}
    columns_of: dict[Term, list[str]] = {}
    earlier: list[set[Variable]] = []
    has_constant = () in terms
    for term in terms:
        parts = []
        for variable in term:
            # A factor needs all its levels unless the rest of the term is already in the model.
            rest = set(term) - {variable}
            reduced = any(rest <= other for other in earlier) if rest else has_constant
            parts.append(_code(variable, values[variable], reduced, sum_coded).items())
            has_constant |= not rest and values[variable].dtype == "category"
        earlier.append(set(term))
        columns_of[term] = []
        for combination in product(*reversed(parts)):
            name = ":".join(name for name, _ in reversed(combination)) or INTERCEPT
            if name in columns:
                raise refusal(f"Two terms would both be named {name!r}.", "Rename one of the columns.")
            columns[name] = np.prod([np.ones(len(index)), *(column for _, column in combination)], axis=0)
            columns_of[term].append(name)
    return Matrix(pd.DataFrame(columns, index), columns_of)


def _code(variable: Variable, values: pd.Series, reduced: bool, sum_coded: bool) -> dict[str, np.ndarray]:
    if values.dtype != "category":
        return {str(variable): values.to_numpy()}
    codes = values.cat.codes.to_numpy()
    reference = (codes == 0) * float(reduced and sum_coded)
    levels = list(enumerate(values.cat.categories))[reduced:]
    return {f"{variable}{level}": (codes == code) - reference for code, level in levels}


def check_estimable(design: pd.DataFrame) -> None:
    rows, columns = design.shape
    if rows <= columns:
        raise refusal(f"{columns} coefficients cannot be tested on {rows} complete rows.", "Use fewer terms.")
    if len(tangled := design.columns[collinear(design.to_numpy(float))]):
        raise refusal(
            f"The design cannot be estimated: {listing(tangled)} are constant or linearly dependent.",
            "Leave one of them out.",
        )


def spans(wider: np.ndarray, narrower: np.ndarray) -> bool:
    """Whether every column of `narrower` is a combination of those of `wider`."""
    return bool(np.linalg.norm(residuals(basis(narrower).vectors, wider)) < 1e-6)
