"""Intervals and tests of the effects inside a hierarchy.

The hierarchy gives everyone one spread. If a small group, or the far end of a symptom, varies more than the rest, its
posterior is too narrow. People's scores show by how much: the HC3 error of their regression on the predictors exceeds
its classical error by the same ratio.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.regression.correction import correct

if TYPE_CHECKING:  # it would load JAX, which a report does not need
    from bidsrl.fitting.setup import Populations

ALPHA = 0.05
OF_POPULATION = ("mean", "spread")  # the terms that are not effects
TESTS = ["simultaneous_low", "simultaneous_high", "p_joint", "p_family"]


class Errors(NamedTuple):
    """Of the rows of a table of the population."""

    posterior: np.ndarray  # their covariance
    robust: np.ndarray  # that which people's scores imply, with no variance under the posterior's
    df: np.ndarray

    def per_unit(self, per: np.ndarray) -> "Errors":
        scale = np.outer(per, per)
        return Errors(self.posterior / scale, self.robust / scale, self.df)


def errors_of(draws: np.ndarray, raw: np.ndarray, populations: "Populations") -> Errors:
    """From the population's draws, as (draw, row, coefficient or spread), and each cell's posterior mean."""
    design, of_column = populations
    _, rows, terms = draws.shape
    posterior = np.cov(draws.reshape(len(draws), -1).T)
    coefficients, spreads = np.split(draws, [len(design)], axis=2)
    scores = (raw - coefficients.mean(axis=0) @ design) / (spreads**2).mean(axis=0)[:, of_column]

    solver = np.linalg.pinv(design.T)
    leverage = (solver * design).sum(axis=0)
    residuals = scores - scores @ solver.T @ design
    population_count = spreads.shape[2]
    df = np.maximum(np.bincount(of_column) - len(design) // population_count, 1)
    df = np.resize(df, terms)  # the populations take turns, among the coefficients and then the spreads

    influence = np.zeros((rows, terms, len(of_column)))
    for term in range(population_count, len(design)):
        covariance = posterior[term::terms, term::terms]
        # A score for one parameter also carries the others that trade off against it, which this undoes.
        unmixed = covariance @ (residuals * (of_column == term % population_count))
        classical = (unmixed**2).sum(axis=1) / df[term] * (solver[term] ** 2).sum()
        to_posterior = np.sqrt(np.diag(covariance) / classical.clip(1e-24))
        influence[:, term] = to_posterior[:, None] * unmixed * solver[term] / (1 - leverage).clip(1e-6)
    flat = influence.reshape(rows * terms, -1)
    robust = flat @ flat.T
    np.fill_diagonal(robust, np.maximum(np.diag(robust), np.diag(posterior)))
    return Errors(posterior, robust, np.tile(df, rows))


def with_tests(population: pd.DataFrame, errors: Errors, tested: Collection[str]) -> pd.DataFrame:
    """Widen the effects' intervals, and add their tests. The `tested` terms are one family; or else each term is."""
    widening = np.sqrt(np.diag(errors.robust) / np.diag(errors.posterior))
    table = population.copy()
    for end in ("low", "high"):
        table[end] += (widening - 1) * (table[end] - table["estimate"])
    effects = table.loc[~table["term"].isin(OF_POPULATION), "term"].unique()
    families = [tested] if tested else [[term] for term in effects]
    tests = [_test_family(table[table["term"].isin(family)], errors) for family in families]
    return table.join(pd.concat(tests))


def _test_family(terms: pd.DataFrame, errors: Errors) -> pd.DataFrame:
    """Bonferroni's correction: of the intervals over all their number, and of the p-values over the parameters."""
    edge = special.stdtrit(errors.df[terms.index], 1 - ALPHA / 2 / len(terms))
    half = edge * np.sqrt(np.diag(errors.robust)[terms.index])
    by_parameter = terms.groupby(["parameter", "condition"], dropna=False)["estimate"]
    p = by_parameter.transform(_wald_p, errors)
    columns = {
        "simultaneous_low": terms["estimate"] - half,
        "simultaneous_high": terms["estimate"] + half,
        "p_joint": p.where(by_parameter.transform("size") > 1),
        "p_family": correct(p.to_numpy(), by_parameter.ngroups, "bonferroni"),
    }
    return pd.DataFrame(columns)


def _wald_p(estimates: pd.Series, errors: Errors) -> float:
    """That all these effects are 0, by whichever covariance is the more cautious."""
    rows, values = estimates.index.to_numpy(), estimates.to_numpy()
    statistics = []
    for covariance in (errors.posterior, errors.robust):
        sd = np.sqrt(np.diag(covariance)[rows])
        correlation = covariance[np.ix_(rows, rows)] / np.outer(sd, sd)
        statistics.append((values / sd) @ np.linalg.pinv(correlation) @ (values / sd))
    return special.fdtrc(len(rows), errors.df[rows[0]], min(statistics) / len(rows))
