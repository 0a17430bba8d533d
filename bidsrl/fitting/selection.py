"""Select among models by their evidence: the best for the sample, and the commonest as SPM12 finds it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import integrate, special

from bidsrl.core.problems import refusal

SETTLED = 0.001  # SPM's; going on would change alpha in the third decimal

LEAST_LEAD = 3  # a Bayes factor of 20. Models that predict almost alike have a tiny standard error


def lead_over(log_evidence: pd.DataFrame, model: str) -> pd.DataFrame:
    """From participants × models, how far each is ahead of `model` in all: its `lead` and `lead_se`."""
    differences = log_evidence.sub(log_evidence[model], axis=0)
    standard_error = differences.std().fillna(0) * np.sqrt(len(differences))
    return pd.DataFrame({"lead": differences.sum(), "lead_se": standard_error})


def best_model(log_evidence: pd.DataFrame, parameters: Mapping[str, float]) -> str:
    """The model with the fewest parameters, of those that no other leads by more than a standard error, and by 3.

    A model that contains the true one predicts about as well, so without a margin it would often win by chance.
    """
    unbeaten = []
    for model in log_evidence.sum().sort_values(ascending=False, kind="stable").index:
        others = lead_over(log_evidence, model)
        if not (others["lead"] > others["lead_se"].clip(lower=LEAST_LEAD)).any():
            unbeaten.append(model)
    return min(unbeaten, key=lambda model: parameters[model])


def select_models(log_evidence: pd.DataFrame | ArrayLike) -> pd.DataFrame:
    """From participants × models, higher being better, to a row per model.

    `frequency` is its expected share of the population, and `exceedance` the probability that it is the
    commonest. `protected_exceedance` allows for the chance that all models are equally common.
    """
    table = pd.DataFrame(log_evidence)
    evidence = table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if table.empty or not np.isfinite(evidence).all():
        raise refusal("The log evidence must be finite numbers.", "Give a row per participant, and a column per model.")
    evidence, models = evidence - evidence.max(axis=1, keepdims=True), evidence.shape[1]
    alpha, before = np.ones(models), np.zeros(models)
    while np.linalg.norm(alpha - before) > SETTLED:
        belonging = special.softmax(evidence + special.digamma(alpha), axis=1)
        before, alpha = alpha, 1 + belonging.sum(axis=0)
    expected_log = special.digamma(alpha) - special.digamma(alpha.sum())
    differing = (belonging * (evidence + expected_log) + special.entr(belonging)).sum() - (alpha - 1) @ expected_log
    differing += special.gammaln(models) + special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    alike = (special.logsumexp(evidence, axis=1) - np.log(models)).sum()
    risk = special.expit(alike - differing)
    exceedance = np.array([_exceedance(alpha[model], np.delete(alpha, model)) for model in range(models)])
    columns = {"alpha": alpha, "frequency": alpha / alpha.sum(), "exceedance": exceedance}
    columns["protected_exceedance"] = (1 - risk) * exceedance + risk / models
    return pd.DataFrame(columns, table.columns.rename("model"))


def _exceedance(own: float, others: np.ndarray) -> float:
    """A Dirichlet is gammas over their sum: the chance that one gamma, taken by quantile, tops the others."""
    return integrate.quad(lambda q: special.gammainc(others, special.gammaincinv(own, q)).prod(), 0, 1, limit=200)[0]
