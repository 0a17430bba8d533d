"""A linear model in each participant, and then a t test of each coefficient across them."""

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis
from bidsrl.core.problems import refusal
from bidsrl.regression.specification import Specification
from bidsrl.regression.wald import coefficient_table


def own_coefficients(model: Specification) -> pd.DataFrame:
    """A row for each participant whose rows can estimate them all."""
    x, y, found = model.fixed.table.to_numpy(), model.outcome.to_numpy(), {}
    for participant in model.participants.unique():
        own = model.participants == participant
        if own.sum() > x.shape[1] and not (fit := basis(x[own])).null.size:
            found[participant] = fit.to_coefficients @ (fit.vectors.T @ y[own])
    if len(found) < 3:
        cause = f"The formula can be estimated within only {len(found)} participants."
        raise refusal(cause, "Use only terms that vary within a participant.")
    return pd.DataFrame(found, model.fixed.table.columns).T


def mean_coefficients(model: Specification, own: pd.DataFrame) -> pd.DataFrame:
    se = own.std().to_numpy() / np.sqrt(len(own))
    return coefficient_table(model, own.mean().to_numpy(), se, len(own) - 1.0).assign(n=len(own))
