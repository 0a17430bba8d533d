"""Compare models by likelihood ratio and AIC, in everyone and leaving out each participant in turn."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.problems import InputError, refusal
from bidsrl.regression.linear import Regression, estimate, likelihood_of, specify_with_warning
from bidsrl.regression.optimise import descend, minimise
from bidsrl.regression.specification import BINOMIAL, GAUSSIAN, PARTICIPANT, Specification
from bidsrl.regression.wald import spans

NEAR_ZERO = 0.05  # a random effect's SD
LARGE_LOG_ODDS = 15


class Comparison(NamedTuple):
    tests: pd.DataFrame  # a row per rival
    jackknife: pd.DataFrame  # a row per rival and participant left out; empty unless asked for


def compare_regressions(
    formula: str, rivals: str | Sequence[str], table: pd.DataFrame, family: str = GAUSSIAN, jackknife: bool = False
) -> Comparison:
    """Fit all by maximum likelihood, to the rows that are complete for all. Only nested models get a χ² and p."""
    names = [rivals] if isinstance(rivals, str) else list(rivals)
    if not names:
        raise refusal("There is no rival to compare the formula with.", "Give at least one.")
    model, *others = (estimate(one, reml=False) for one in specify_with_warning([formula, *names], table, family))
    return compare(model, dict(zip(names, others, strict=True)), jackknife)


def compare(model: Regression, rivals: dict[str, Regression], jackknife: bool) -> Comparison:
    tests, left_out = [], []
    own = _deviances_without_each(model) if jackknife else None
    for name, rival in rivals.items():
        fits = {"log_likelihood": model.log_likelihood, "rival_log_likelihood": rival.log_likelihood}
        fits |= {"aic": model.aic, "rival_aic": rival.aic, "rival_singular": rival.singular, "n": len(model.outcome)}
        tests.append({"rival": name} | _test(model, rival, rival.minimum.deviance - model.minimum.deviance) | fits)
        if own is not None:
            gains = _deviances_without_each(rival) - own
            people = model.specification.participants.unique()
            left_out.append(pd.DataFrame({"rival": name, PARTICIPANT: people} | _test(model, rival, gains)))
    return Comparison(pd.DataFrame(tests), pd.concat(left_out, ignore_index=True) if left_out else pd.DataFrame())


def _test(model: Regression, rival: Regression, gain: Any) -> dict[str, Any]:
    """`gain` is the rival's deviance less the model's."""
    extra = model.n_parameters - rival.n_parameters
    wider, narrower = (model, rival) if extra > 0 else (rival, model)
    chi2 = df = np.nan
    if extra and _contains(wider.specification, narrower.specification):
        chi2, df = np.sign(extra) * gain, abs(extra)
        if np.any(chi2 < -1e-4):
            cause = f"{wider.specification.formula} fits worse than a special case of it, so it did not converge."
            raise refusal(cause, "Use fewer random slopes.")
        chi2 = np.maximum(chi2, 0)
    return {"chi2": chi2, "df": df, "p": special.chdtrc(df, chi2), "aic_difference": gain - 2 * extra}


def _contains(wider: Specification, narrower: Specification) -> bool:
    return (
        narrower.formula.group in (None, wider.formula.group)
        and spans(wider.fixed.table.to_numpy(), narrower.fixed.table.to_numpy())
        and all(any(spans(own.to_numpy(), block.to_numpy()) for own in wider.random) for block in narrower.random)
    )


def _deviances_without_each(model: Regression) -> np.ndarray:
    """Missing where the model cannot be estimated without that participant."""
    rows, (start, _, curvature), family = model.rows, model.minimum, model.specification.family
    # At a variance of 0 the gradient is 0 whatever the data, so a search must not start there.
    variances = np.flatnonzero(rows.diagonal(1))
    start = start.copy()
    start[variances] = np.where(np.abs(start[variances]) < NEAR_ZERO, NEAR_ZERO, start[variances])
    deviances = np.full(int(rows.participants.max()) + 1, np.nan)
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
    return deviances
