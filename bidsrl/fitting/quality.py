"""Tests of whether the quality of behaviour goes with a symptom, and so could explain an effect."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis
from bidsrl.core.problems import refusal
from bidsrl.regression.formula import Variable
from bidsrl.regression.linear import regress
from bidsrl.regression.matrix import complete_values, design_matrix

SHUFFLES = 9999


class Test(NamedTuple):
    standardized: float  # n/a for a factor of several levels
    F: float
    num_df: float
    den_df: float
    p: float
    n: int


def model_fit_test(variables: Sequence[Variable], table: pd.DataFrame) -> Test:
    """Test the first of the variables in a regression of `model_fit` on them all."""
    terms = [str(variable._replace(column=f"`{variable.column}`")) for variable in variables]
    model = regress(f"model_fit ~ {' + '.join(terms)}", table)
    test = model.anova.set_index("term").loc[str(variables[0])]
    slope = (
        model.coefficients["standardized"][1]
        if len(model.specification.fixed.columns_of[variables[0],]) == 1
        else np.nan
    )
    return Test(slope, test["F"], test["num_df"], test["den_df"], test["p"], len(model.outcome))


def exclusion_test(variable: Variable, table: pd.DataFrame, seed: int) -> Test:
    """Test whether those who are `excluded` differ in a variable, by shuffling who they are.

    They are usually a handful, too few for a regression's errors, whether robust or classical.
    """
    matrix = design_matrix(((), (variable,)), complete_values([variable], table))
    predictors = matrix.table[matrix.columns_of[variable,]]
    excluded = table["excluded"].loc[predictors.index]
    num_df = predictors.shape[1]
    den_df = len(excluded) - num_df - 1
    if excluded.nunique() < 2 or den_df < 1:
        raise refusal(f"Too few have {variable} to compare those who were left out with the rest.", "Supply it.")

    vectors = basis((predictors - predictors.mean()).to_numpy(float)).vectors
    centred = (excluded - excluded.mean()).to_numpy(float)
    shuffled = np.random.default_rng(seed).permuted(np.tile(centred, (SHUFFLES, 1)), axis=1)
    explained = ((centred @ vectors) ** 2).sum()
    # The margin counts a shuffle that ties with the data, however it rounds.
    as_large = (((shuffled @ vectors) ** 2).sum(axis=1) >= explained - 1e-9).sum()
    f = explained / num_df / (max(centred @ centred - explained, 1e-12) / den_df)
    slope = excluded.corr(predictors.iloc[:, 0]) if num_df == 1 else np.nan
    return Test(slope, f, num_df, den_df, (as_large + 1) / (SHUFFLES + 1), len(excluded))
