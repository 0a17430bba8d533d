"""Compare models of the same trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import jax
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

from bidsrl.core.fit import Fit
from bidsrl.fitting.fit import values_of
from bidsrl.fitting.selection import best_model, lead_over, select_models
from bidsrl.models.engine import log_likelihood, play
from bidsrl.models.evaluate import per_lane
from bidsrl.models.lanes import Steps, arrange
from bidsrl.models.model import Array, Model, Values

ALL = "all"
VALUES_AT_ONCE = 2 * 10**7
UNRELIABLE_PARETO_K = 0.7
COLUMNS = [
    *["model", "condition", "best", "log_evidence", "lead", "lead_se", "protected_exceedance", "frequency"],
    *["log_likelihood", "aicc", "bic", "dic", "elpd_loo", "elpd_loo_se", "unreliable_trials"],
    *["parameters", "n", "converged"],
]


@dataclass(frozen=True)
class Candidate:
    model: Model
    mle: Fit
    map: Fit
    evidence: pd.DataFrame  # from the `map` fit, by participant and condition
    hierarchical: Fit | None = None

    @property
    def fits(self) -> list[Fit]:
        return [fit for fit in (self.mle, self.map, self.hierarchical) if fit]


def participant_criteria(fit: Fit, condition: str | None = None) -> pd.DataFrame:
    """Of a maximum-likelihood fit. AICc is missing for someone with too few trials for the parameters."""
    signals, parameters = fit.signals, fit.parameters
    if condition is not None:
        signals, parameters = (table[table["condition"] == condition] for table in (signals, parameters))
    distinct = parameters.assign(condition=parameters["condition"].mask(parameters["parameter"].isin(fit.shared)))
    k = distinct.drop(columns=["estimate", "sd"]).drop_duplicates().groupby("participant_id").size()
    by_participant = signals.groupby("participant_id")["log_likelihood"]
    n, total = by_participant.count()[k.index], by_participant.sum()[k.index]
    aicc = -2 * total + 2 * k * n / (n - k - 1).where(n > k + 1)
    bic = -2 * total + k * np.log(n.clip(lower=1))
    return pd.DataFrame({"parameters": k, "log_likelihood": total, "aicc": aicc, "bic": bic})


def compare(candidates: Mapping[str, Candidate]) -> pd.DataFrame:
    """A row per model and condition, summed over participants. In each condition one model is the `best`."""
    pointwise = {name: _pointwise(one.model, one.hierarchical) for name, one in candidates.items() if one.hierarchical}
    rows = []
    for label, condition, criteria in _by_condition(candidates):
        evidence = {name: _in_condition(candidates[name].evidence, condition) for name in criteria}
        judged = judge(evidence, {name: candidates[name].map for name in criteria})
        # Every model's AICc is summed over the same people.
        having_aicc = pd.DataFrame({name: table["aicc"] for name, table in criteria.items()}).dropna().index
        for name, table in criteria.items():
            row = {"model": name, "condition": label, "n": len(table), **table.sum(), **judged.loc[name]}
            row["aicc"] = table["aicc"][having_aicc].sum(min_count=1)
            row["converged"] = all(fit.converged for fit in candidates[name].fits)
            if name in pointwise:
                row |= _sampled_criteria(_in_condition(pointwise[name], condition))
            rows.append(row)
    return pd.DataFrame(rows).reindex(columns=COLUMNS)


def judge(evidence: Mapping[str, pd.DataFrame], fits: Mapping[str, Fit]) -> pd.DataFrame:
    """A row per model, with all that follows from the evidence."""
    by_participant = pd.DataFrame(
        {name: table.groupby("participant_id")["log_evidence"].sum() for name, table in evidence.items()}
    )
    best = best_model(by_participant, {name: population_size(fit) for name, fit in fits.items()})
    table = lead_over(by_participant, best).join(select_models(by_participant)[["protected_exceedance", "frequency"]])
    return table.assign(best=table.index == best, log_evidence=by_participant.sum())


def population_size(fit: Fit) -> int:
    """The parameters of someone who has every condition."""
    return int((fit.population["term"] == "mean").sum())


def _in_condition(table: pd.DataFrame, condition: str | None) -> pd.DataFrame:
    return table if condition is None else table[table["condition"] == condition]


def _sampled_criteria(trials: pd.DataFrame) -> dict[str, float]:
    return {
        "dic": 2 * trials["log_likelihood"].sum() - 4 * trials["mean_log_likelihood"].sum(),
        "elpd_loo": trials["elpd_loo"].sum(),
        "elpd_loo_se": trials["elpd_loo"].std() * np.sqrt(len(trials)),
        "unreliable_trials": (trials["pareto_k"] > UNRELIABLE_PARETO_K).sum(),
    }


def likelihood_ratios(candidates: Mapping[str, Candidate]) -> pd.DataFrame:
    """Each model against each that is a special case of it.

    They have no p-value. With few trials a person's ratio is not χ², and its error adds up over people.
    """
    rows = []
    for label, _, criteria in _by_condition(candidates):
        for reduced, full in permutations(criteria, 2):
            gain = (criteria[full] - criteria[reduced]).sum()
            if gain["parameters"] > 0 and _is_nested(candidates[reduced], candidates[full]):
                rows.append((reduced, full, label, 2 * gain["log_likelihood"], int(gain["parameters"])))
    return pd.DataFrame(rows, columns=["reduced", "full", "condition", "chi2", "df"])


def _by_condition(candidates: Mapping[str, Candidate]) -> list[tuple[str | None, str | None, dict[str, pd.DataFrame]]]:
    """Each condition's label and each model's criteria in it, and then the same of all conditions together.

    A model that shares parameters has no criteria for one condition alone.
    """
    conditions = sorted(next(iter(candidates.values())).mle.parameters["condition"].dropna().unique())
    found: list[tuple[str | None, str | None, dict[str, pd.DataFrame]]] = []
    apart = {name: one.mle for name, one in candidates.items() if not one.mle.shared}
    for condition in conditions if len(conditions) > 1 and apart else []:
        found.append(
            (condition, condition, {name: participant_criteria(fit, condition) for name, fit in apart.items()})
        )
    label = ALL if len(conditions) > 1 else next(iter(conditions), None)
    return [*found, (label, None, {name: participant_criteria(one.mle) for name, one in candidates.items()})]


def _is_nested(reduced: Candidate, full: Candidate) -> bool:
    small, large = reduced.mle, full.mle
    rule, wider_rule = (fit.model.partition("+")[0] for fit in (small, large))
    # What only the reduced model frees, or what the full one holds away from its default, breaks the nesting.
    stays_free = all(name in large.free or name not in full.model.parameters for name in small.free)
    held_alike = all(
        small.fixed.get(name, full.model.parameters[name].default) == value for name, value in large.fixed.items()
    )
    no_extras = all(
        name in large.free or name in large.fixed for name in small.fixed if reduced.model.parameters[name].optional
    )
    shares_less = all(name in small.shared or name not in small.free for name in large.shared)
    # reversal_scale multiplies one rate in pavlovian_rw, and another in the hybrids.
    same_meaning = rule == wider_rule or rule != "pavlovian_rw" or "reversal_scale" not in [*small.free, *small.fixed]
    return (
        rule in (wider_rule, *full.model.nests)
        and same_meaning
        and stays_free
        and held_alike
        and no_extras
        and shares_less
    )


def _pointwise(model: Model, fit: Fit) -> pd.DataFrame:
    """The scored trials, with their mean log-likelihood over the posterior and their PSIS-LOO."""
    lanes = arrange(fit.signals, model, fit.scaling)
    held = per_lane(
        lanes,
        {
            name: value
            for name, value in values_of(lanes, fit.fixed, fit.free, fit.draws[0]).items()
            if name in fit.fixed
        },
    )
    draws = fit.draws.reshape(len(fit.draws), -1, len(fit.free))
    length, count = lanes.steps.scored.shape
    width = min(count, max(1, VALUES_AT_ONCE // (length * len(draws))))
    results = np.full((length, 3, count), np.nan)
    for start in range(0, count, width):
        some = np.arange(width) + min(start, count - width)  # equal widths, so that it is compiled once
        steps, fixed = jax.tree.map(lambda array, some=some: array[..., some], (lanes.steps, held))
        drawn = dict(zip(fit.free, np.moveaxis(draws[:, lanes.learner_of_lane[some]], -1, 0), strict=True))
        by_draw = np.asarray(_log_likelihoods(model, drawn, fixed, steps))[:, steps.scored].T.astype(float)
        step, lane = np.nonzero(steps.scored)
        results[step, :, some[lane]] = np.column_stack([by_draw.mean(axis=1), *_leave_one_out(by_draw)])
    columns = dict(zip(["mean_log_likelihood", "elpd_loo", "pareto_k"], lanes.rows(results).T, strict=True))
    return fit.signals[lanes.played].assign(**columns).dropna(subset="log_likelihood")


def _leave_one_out(by_draw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (trial, draw). Weights have no tail to smooth if they hardly vary, as on a block's first trial, or if many
    draws share the largest, as when a probability is at its bound.
    """
    weights, pareto_k = special.log_softmax(-by_draw, axis=1), np.zeros(len(by_draw))
    least, low = np.quantile(by_draw, [0, 0.01], axis=1)
    if (varied := (by_draw.max(axis=1) - least > 0.01) & (low > least)).any():
        weights[varied], pareto_k[varied] = array_stats.psislw(by_draw[varied])
    return special.logsumexp(weights + by_draw, axis=1), pareto_k


@partial(jax.jit, static_argnums=0)
def _log_likelihoods(model: Model, drawn: Values, fixed: Values, steps: Steps) -> Array:
    def of_draw(free: Values) -> Array:
        p = {**fixed, **free}
        return log_likelihood(model, p, steps, play(model, p, steps)[0])

    return jax.lax.map(of_draw, drawn)
