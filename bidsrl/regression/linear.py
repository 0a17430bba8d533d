"""Linear and logistic models from a formula, with or without random effects."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bidsrl.core.problems import InputError
from bidsrl.regression.binomial import Binomial
from bidsrl.regression.centring import describe_centres, drift_of_means
from bidsrl.regression.formula import parse
from bidsrl.regression.gaussian import Gaussian
from bidsrl.regression.optimise import Minimum, minimise
from bidsrl.regression.robust import RobustTest, Sandwich
from bidsrl.regression.rows import Estimates, Likelihood, Rows
from bidsrl.regression.sandwich import sandwich_at
from bidsrl.regression.specification import (
    BINOMIAL,
    CLASSICAL,
    GAUSSIAN,
    ROBUST,
    Specification,
    check_independent,
    check_labels,
    specify,
)
from bidsrl.regression.wald import classical_f, coefficient_table, robust_f, satterthwaite, type_three

SINGULAR = 1e-4  # the SD of some combination of the random effects, relative to the noise's or in log odds


@dataclass(frozen=True, repr=False)
class Regression:
    specification: Specification
    method: str  # OLS, REML, ML or Laplace
    rows: Rows
    minimum: Minimum
    estimates: Estimates

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        found = self.estimates
        each = np.eye(len(found.coefficients))
        if self.specification.errors == CLASSICAL:
            se = np.sqrt(np.diag(found.covariance))
            df = satterthwaite(each, found)
        else:
            tests = [self._robust_test(contrast) for contrast in each]
            se = np.array([test.se[0] for test in tests])
            df = np.array([test.df for test in tests])
        return coefficient_table(self.specification, found.coefficients, se, df)

    @cached_property
    def anova(self) -> pd.DataFrame:
        """Type III tests. In a logistic model with classical errors, F is Wald's χ² / num_df."""
        if self.specification.errors == CLASSICAL:
            return type_three(self.specification, lambda contrasts: classical_f(contrasts, self.estimates))
        return type_three(self.specification, lambda contrasts: robust_f(self._robust_test(contrasts)))

    @cached_property
    def sandwich(self) -> Sandwich:
        likelihood = likelihood_of(self.rows, self.specification.family, self.method == "REML")
        return sandwich_at(likelihood, self.minimum.point)

    @cached_property
    def _drift(self) -> np.ndarray | None:
        model = self.specification
        coefficients = self.estimates.coefficients
        return drift_of_means(model.formula.terms, model.values, model.centres, model.groups, coefficients)

    def _robust_test(self, contrast: np.ndarray) -> RobustTest:
        return self.sandwich.test(contrast, self._drift)

    @property
    def design(self) -> pd.DataFrame:
        return self.specification.fixed.table

    @property
    def outcome(self) -> pd.Series:
        return self.specification.outcome

    @property
    def log_likelihood(self) -> float:
        return -self.minimum.deviance / 2

    @property
    def n_parameters(self) -> int:
        return int(self.design.shape[1] + self.rows.free.sum() + (self.specification.family == GAUSSIAN))

    @property
    def aic(self) -> float:
        return self.minimum.deviance + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        return self.minimum.deviance + float(np.log(len(self.outcome))) * self.n_parameters

    @property
    def residual_variance(self) -> float:
        return self.estimates.residual_variance

    @property
    def random_covariance(self) -> pd.DataFrame:
        names = [name for block in self.specification.random for name in block]
        covariance = self.estimates.random_covariance
        # The search ends within rounding of a variance of 0, and the correlations of that rounding mean nothing.
        squares = [(block[name] ** 2).mean() for block in self.specification.random for name in block]
        varies = np.diag(covariance) * squares > SINGULAR**2 * np.nan_to_num(self.residual_variance, nan=1)
        return pd.DataFrame(covariance * np.outer(varies, varies), names, names)

    @property
    def singular(self) -> bool:
        """Whether a random effect's variance is estimated as 0, or some of them as perfectly correlated."""
        return bool((np.linalg.svdvals(self.rows.factor(self.minimum.point)) < SINGULAR).any())

    def __repr__(self) -> str:
        about = f"{self.specification.formula} ({self.method}{', singular fit' if self.singular else ''})"
        if self.specification.centres:
            about += f"\n{describe_centres(self.specification.centres)}"
        if level := self.specification.modelled_level:
            about += f"\nThe log odds that {self.outcome.name} is {level!r}:"
        return f"{about}\n{self.coefficients}"


def regress(
    formula: str, table: pd.DataFrame, family: str = GAUSSIAN, reml: bool = True, errors: str = ROBUST
) -> Regression:
    """Fit a model to the complete rows of `table`. The notation, coding and term names are those of R's lme4.

    `family` is "gaussian" or "binomial". `reml` matters only to a linear model with random effects.
    With "robust" `errors`, tests allow for unequal variances and for any dependence among a participant's rows, and
    numbers in products are centred. "classical" gives the results of R's lm, glm, lmerTest and glmer.
    """
    return estimate(specify_with_warning([formula], table, family, errors)[0], reml)


def specify_with_warning(formulas: Sequence[str], table: pd.DataFrame, family: str, errors: str) -> list[Specification]:
    """Specify the models, and warn of what the command line refuses: in a notebook, it may be meant."""
    models = specify(list(map(parse, formulas)), table, family, errors)
    checks = [check_labels]
    # Without random effects, robust errors take each participant's rows as one unit.
    if errors == CLASSICAL or models[0].random:
        checks.append(check_independent)
    for check in checks:
        try:
            check(models[0])
        except InputError as error:
            warnings.warn(str(error), stacklevel=3)
    return models


def likelihood_of(rows: Rows, family: str, reml: bool = False) -> Likelihood:
    return Binomial(rows) if family == BINOMIAL else Gaussian(rows, reml)


def estimate(model: Specification, reml: bool) -> Regression:
    """Refuses a fit that does not converge."""
    linear, rows = model.family == GAUSSIAN, Rows.of(model)
    method = (("REML" if reml else "ML") if linear else "Laplace") if model.random else ("OLS" if linear else "ML")
    likelihood = likelihood_of(rows, model.family, method == "REML")
    minimum = min((minimise(likelihood, start) for start in likelihood.starts()), key=lambda one: one.deviance)
    if method == "OLS":  # as in R: the likelihood is the maximum, but the noise's variance is unbiased
        likelihood = Gaussian(rows, reml=True)
    return Regression(model, method, rows, minimum, likelihood.estimates(minimum.point, minimum.curvature))
