"""A model's trial-by-trial signals at given parameters."""

from collections.abc import Mapping
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bidsrl.core.problems import listing, refusal
from bidsrl.models.engine import log_likelihood, log_probability, mean_response, pick, play
from bidsrl.models.lanes import Lanes, Steps, arrange, check_usable, conditions_of
from bidsrl.models.model import Fixed, Model, Values
from bidsrl.models.registry import find_model

Parameters: TypeAlias = Fixed | pd.DataFrame


def evaluate(
    trials: pd.DataFrame, model: str | Model, parameters: Parameters, outcome_scale: float | None = None
) -> pd.DataFrame:
    """The trials, with the model's signals and log-likelihood as further columns.

    `parameters` is one value per name for everyone, or a table like `fit(...).parameters`. Those not
    given take their fixed defaults. Outcomes are divided by `outcome_scale`, by default their largest
    magnitude.
    """
    declared = find_model(model)
    lanes = arrange(trials, declared, outcome_scale)
    values = per_learner(declared, lanes, parameters)
    check_usable(trials, values)
    return with_signals(trials, declared, lanes, values)


def with_signals(trials: pd.DataFrame, model: Model, lanes: Lanes, values: Values) -> pd.DataFrame:
    """`values` has every parameter, per learner."""
    with jax.enable_x64():
        signals = _signals(model, per_lane(lanes, values), lanes.steps)
    if len(broken := np.flatnonzero(lanes.rows(np.isnan(signals["log_likelihood"]) & lanes.steps.scored))):
        person = trials["participant_id"][lanes.played].iloc[broken[0]]
        cause = f"The likelihood of {model.name} is not a number on {len(broken)} trial(s), first of {person}."
        raise refusal(cause, "Check its parameters, and its functions for a division by 0.")
    columns = {}
    for name in [*model.signals, "predicted_response", "first_option_probability", "log_likelihood"]:
        if name in signals:
            columns[name] = np.full(len(trials), np.nan)
            columns[name][lanes.played] = lanes.rows(signals[name])
    return trials.assign(**columns, chance_log_likelihood=_chance(trials, model, lanes))


def _chance(trials: pd.DataFrame, model: Model, lanes: Lanes) -> np.ndarray:
    """The log-likelihood of choosing at random, or of a response that is the learner's mean plus noise."""
    chance = np.full(len(trials), np.nan)
    if model.pavlovian:
        response = pd.Series(trials["response"].to_numpy(float, na_value=np.nan)[lanes.played])
        by_learner = response.groupby(lanes.learner_of_lane[lanes.cells[1]])
        variance = by_learner.transform("var", ddof=0).clip(lower=1e-12)
        chance[lanes.played] = -0.5 * (
            np.log(2 * np.pi * variance) + (response - by_learner.transform("mean")) ** 2 / variance
        )
    else:
        chance[lanes.played] = -np.log(lanes.rows(lanes.steps.trial.offered).sum(axis=1))
    return chance


def per_lane(lanes: Lanes, values: Values) -> Values:
    return {name: value[..., lanes.learner_of_lane] for name, value in values.items()}


def spread_fixed(learners: pd.DataFrame, fixed: Fixed) -> dict[str, np.ndarray]:
    """Each learner's value of each fixed parameter."""
    conditions, values = conditions_of(learners), {}
    for name, value in fixed.items():
        by_condition = (
            {str(key): one for key, one in value.items()}
            if isinstance(value, Mapping)
            else dict.fromkeys(conditions, value)
        )
        if lacking := set(conditions).difference(by_condition):
            raise refusal(f"{name} has no value in the condition {listing(map(repr, lacking))}.", "Give one for each.")
        values[name] = conditions.map(by_condition).to_numpy(float)
    return values


def per_learner(model: Model, lanes: Lanes, parameters: Parameters) -> dict[str, np.ndarray]:
    """Every parameter of the model, with a value for each learner."""
    if isinstance(parameters, pd.DataFrame):
        keys = list(lanes.learners)
        wide = parameters.pivot(index=keys, columns="parameter", values="estimate").reset_index()
        given = lanes.learners.merge(wide, how="left", on=keys).drop(columns=keys)
    else:
        given = pd.DataFrame(spread_fixed(lanes.learners, parameters))
    for extreme in (given.min(), given.max()):
        model.check(extreme.to_dict())
    defaults, estimated = model.split({})
    if lacking := [name for name in estimated if name not in given] + list(given.columns[given.isna().any()]):
        raise refusal(f"The model {model.name!r} lacks {listing(lacking)}.", "Give values for everyone.")
    return spread_fixed(lanes.learners, defaults) | {name: given[name].to_numpy(float) for name in given}


@partial(jax.jit, static_argnums=0)
def _signals(model: Model, p: Values, steps: Steps) -> Values:
    played, trial = play(model, p, steps)
    signals = {name: pick(played[name], trial.chosen) for name in model.states}
    signals |= {name: jnp.where(steps.learns, pick(played[name], trial.chosen), jnp.nan) for name in model.reports}
    signals |= {
        "unsigned_prediction_error": abs(signals["prediction_error"]),
        "unchosen_value": played["value"].mean(axis=-2, where=trial.offered & ~trial.chosen),
        "log_likelihood": jnp.where(steps.scored, log_likelihood(model, p, steps, played), jnp.nan),
    }
    if model.pavlovian:
        return signals | {"predicted_response": mean_response(model, p, trial, played)}
    first = log_probability(p, pick(played["logits"], trial.first), played["logits"], trial.offered)
    first = jnp.where(trial.first.any(axis=-2), jnp.exp(first), 0)
    return signals | {"choice_probability": jnp.exp(signals["log_likelihood"]), "first_option_probability": first}
