"""Compare models by AIC and, if nested, by a test, in everyone and leaving out each participant in turn."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.algebra import basis
from bidsrl.core.problems import InputError, refusal
from bidsrl.regression.linear import Regression, estimate, likelihood_of, specify_with_warning
from bidsrl.regression.matrix import spans
from bidsrl.regression.optimise import descend, minimise
from bidsrl.regression.sandwich import sandwich_at
from bidsrl.regression.specification import BINOMIAL, GAUSSIAN, PARTICIPANT, ROBUST, Specification
from bidsrl.regression.wald import F_COLUMNS, robust_f

NEAR_ZERO = 0.05  # a random effect's SD
LARGE_LOG_ODDS = 15


class Comparison(NamedTuple):
    tests: pd.DataFrame  # a row per rival
    jackknife: pd.DataFrame  # a row per rival and participant left out; empty unless asked for


class _Refits(NamedTuple):
    """Without each participant in turn. Missing where the model cannot be estimated without them."""

    deviances: np.ndarray
    tests: dict[str, np.ndarray]  # by restriction: (participant, F_COLUMNS)


def compare_regressions(
    formula: str,
    rivals: str | Sequence[str],
    table: pd.DataFrame,
    family: str = GAUSSIAN,
    jackknife: bool = False,
    errors: str = ROBUST,
) -> Comparison:
    """Fit all by maximum likelihood, to the rows that are complete for all. Only nested models get a χ² and p.

    With robust `errors`, the p of models that differ in their fixed terms is from an F test of those terms.
    """
    names = [rivals] if isinstance(rivals, str) else list(rivals)
    if not names:
        raise refusal("There is no rival to compare the formula with.", "Give at least one.")
    models = specify_with_warning([formula, *names], table, family, errors)
    model, *others = (estimate(one, reml=False) for one in models)
    return compare(model, dict(zip(names, others, strict=True)), jackknife)


def compare(model: Regression, rivals: dict[str, Regression], jackknife: bool) -> Comparison:
    tests = []
    for name, rival in rivals.items():
        test = _likelihood_ratio(model, rival, rival.minimum.deviance - model.minimum.deviance)
        for wider, narrower in (model, rival), (rival, model):
            for contrast in _restrictions(wider, {name: narrower}).values():
                test |= dict(zip(F_COLUMNS, robust_f(wider.sandwich.test(contrast)), strict=True))
        fits = {"log_likelihood": model.log_likelihood, "rival_log_likelihood": rival.log_likelihood}
        fits |= {"aic": model.aic, "rival_aic": rival.aic, "rival_singular": rival.singular, "n": len(model.outcome)}
        tests.append({"rival": name} | test | fits)
    return Comparison(pd.DataFrame(tests), _jackknife(model, rivals) if jackknife else pd.DataFrame())


def _jackknife(model: Regression, rivals: dict[str, Regression]) -> pd.DataFrame:
    people = model.specification.participants.unique()
    of_model = _without_each(model, _restrictions(model, rivals))
    tables = []
    for name, rival in rivals.items():
        of_rival = _without_each(rival, _restrictions(rival, {name: model}))
        test = _likelihood_ratio(model, rival, of_rival.deviances - of_model.deviances)
        f_tests = of_model.tests | of_rival.tests
        if name in f_tests:
            test |= dict(zip(F_COLUMNS, f_tests[name].T, strict=True))
        tables.append(pd.DataFrame({"rival": name, PARTICIPANT: people} | test))
    return pd.concat(tables, ignore_index=True)


def _likelihood_ratio(model: Regression, rival: Regression, gain: Any) -> dict[str, Any]:
    """A row of the table, less any robust test. `gain` is the rival's deviance less the model's."""
    extra = model.n_parameters - rival.n_parameters
    wider, narrower = (model, rival) if extra > 0 else (rival, model)
    chi2 = df = np.nan
    if extra and _contains(wider.specification, narrower.specification):
        chi2, df = np.sign(extra) * gain, abs(extra)
        if np.any(chi2 < -1e-4):
            cause = f"{wider.specification.formula} fits worse than a special case of it, so it did not converge."
            raise refusal(cause, "Use fewer random slopes.")
        chi2 = np.maximum(chi2, 0)
    test = {"chi2": chi2, "df": df, **dict.fromkeys(F_COLUMNS, np.nan), "aic_difference": gain - 2 * extra}
    # For fixed terms, the likelihood ratio trusts the model's variances as the classical errors do.
    if model.specification.errors != ROBUST or model.design.shape[1] == rival.design.shape[1]:
        test["p"] = special.chdtrc(df, chi2)
    return test


def _restrictions(model: Regression, others: dict[str, Regression]) -> dict[str, np.ndarray]:
    """The contrasts to test robustly: one for each of the others that is this model less some fixed terms."""
    contrasts = {}
    for name, other in others.items():
        lacking = model.design.shape[1] - other.design.shape[1]
        only_fixed = 0 < lacking == model.n_parameters - other.n_parameters
        if model.specification.errors == ROBUST and only_fixed and _contains(model.specification, other.specification):
            design = model.design.to_numpy()
            vectors = basis(design).vectors
            beyond = np.linalg.svd(basis(other.design.to_numpy()).vectors.T @ vectors)[2][-lacking:]
            contrasts[name] = beyond @ (vectors.T @ design)
    return contrasts


def _contains(wider: Specification, narrower: Specification) -> bool:
    return (
        narrower.formula.group in (None, wider.formula.group)
        and spans(wider.fixed.table.to_numpy(), narrower.fixed.table.to_numpy())
        and all(any(spans(own.to_numpy(), block.to_numpy()) for own in wider.random) for block in narrower.random)
    )


def _without_each(model: Regression, restrictions: dict[str, np.ndarray]) -> _Refits:
    """Refit the model without each participant, and test the restrictions again."""
    rows, (start, _, curvature), family = model.rows, model.minimum, model.specification.family
    # At a variance of 0 the gradient is 0 whatever the data, so a search must not start there.
    variances = np.flatnonzero(rows.diagonal(1))
    start = start.copy()
    start[variances] = np.where(np.abs(start[variances]) < NEAR_ZERO, NEAR_ZERO, start[variances])
    deviances = np.full(int(rows.participants.max()) + 1, np.nan)
    tests = {name: np.full((len(deviances), len(F_COLUMNS)), np.nan) for name in restrictions}
    for participant in range(len(deviances)):
        rest = rows.without(participant)
        if np.linalg.eigvalsh(rest.x.T @ rest.x)[0] < 1e-8:
            continue
        with suppress(InputError):
            likelihood = likelihood_of(rest, family)
            point, deviance = descend(likelihood, start, curvature)
            if family == BINOMIAL and np.abs(rest.x @ point[rows.free.sum() :]).max() > LARGE_LOG_ODDS:
                point, deviance, own_curvature = minimise(likelihood, point)
                likelihood.estimates(point, own_curvature)  # refuses separation
            deviances[participant] = deviance
            if restrictions:
                sandwich = sandwich_at(likelihood, point)
                for name, contrast in restrictions.items():
                    tests[name][participant] = robust_f(sandwich.test(contrast))
    return _Refits(deviances, tests)
