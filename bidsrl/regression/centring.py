"""Centre the numbers in a formula's products, so that their main effects are tested at the mean and not at 0."""

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis
from bidsrl.regression.formula import Terms, Variable
from bidsrl.regression.matrix import Matrix, design_columns, design_matrix, spans

Values = dict[Variable, pd.Series]


def centred_design(terms: Terms, values: Values) -> tuple[Matrix, dict[Variable, float]]:
    """The design, and the means that were subtracted. A number stays as it is where centring would change the model."""
    in_products = dict.fromkeys(variable for term in terms if len(term) > 1 for variable in term)
    written = design_matrix(terms, values)
    centres = {}
    for variable in in_products:
        if values[variable].dtype == "category" or variable.transform == "scale":
            continue
        if spans(written.table.to_numpy(), _slopes(terms, values, variable)):
            centres[variable] = float(values[variable].mean())
    if not centres:
        return written, centres
    return design_matrix(terms, shifted(values, centres)), centres


def shifted(values: Values, centres: dict[Variable, float]) -> Values:
    """The values less their centres."""
    return values | {variable: values[variable] - centre for variable, centre in centres.items()}


def describe_centres(centres: dict[Variable, float]) -> str:
    """Say where the other terms are taken."""
    means = ", ".join(f"{variable} = {centre:.4g}" for variable, centre in centres.items())
    return f"Numbers in products were centred, so lower terms are at their means: {means}."


def drift_of_means(
    terms: Terms, values: Values, centres: dict[Variable, float], groups: np.ndarray, coefficients: np.ndarray
) -> np.ndarray | None:
    """How each group moves each coefficient by moving the means that numbers are centred on.

    An effect at the sample's mean estimates that at the population's, so the mean's own error is part of its error.
    """
    scaled = [variable for term in terms for variable in term if variable.transform == "scale"]
    variables = list(dict.fromkeys([*centres, *scaled]))
    if not variables:
        return None
    values = shifted(values, centres)
    design = design_matrix(terms, values).table.to_numpy()
    found = basis(design)
    drift = np.zeros((groups.max() + 1, len(coefficients)))
    for variable in variables:
        change = found.to_coefficients @ (found.vectors.T @ (_slopes(terms, values, variable) @ coefficients))
        deviations = values[variable] - values[variable].mean()
        drift += np.outer(np.bincount(groups, deviations) / len(groups), change)
    return drift


def _slopes(terms: Terms, values: Values, variable: Variable) -> np.ndarray:
    """What each column of the design gains from one more unit of the variable."""
    at_zero, at_one = (
        design_columns(terms, values | {variable: values[variable] * 0 + level}).table.to_numpy() for level in (0, 1)
    )
    return at_one - at_zero
