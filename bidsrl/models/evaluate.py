"""A model's trial-by-trial signals at given parameters."""

from collections.abc import Mapping
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bidsrl.core.problems import listing, refusal
from bidsrl.models.engine import log_likelihood, pick, play
from bidsrl.models.lanes import Lanes, Steps, arrange
from bidsrl.models.model import Model, Values
from bidsrl.models.registry import find_model

Parameters: TypeAlias = Mapping[str, float] | pd.DataFrame


def evaluate(
    trials: pd.DataFrame, model: str, parameters: Parameters, outcome_scale: float | None = None
) -> pd.DataFrame:
    """The trials, with the model's signals and log-likelihood as further columns.

    `parameters` is one value per name for everyone, or a table like `fit(...).parameters`. Those not
    given take their fixed defaults. Outcomes are divided by `outcome_scale`, by default their largest
    magnitude.
    """
    declared = find_model(model)
    lanes = arrange(trials, declared, outcome_scale)
    with jax.enable_x64():
        signals = _signals(declared, per_lane(declared, lanes, parameters), lanes.steps)
    columns = {}
    for name in [*declared.signals, "predicted_response", "log_likelihood"]:
        if name in signals:
            columns[name] = np.full(len(trials), np.nan)
            columns[name][lanes.played] = np.asarray(signals[name])[lanes.cells]
    return trials.assign(**columns)


def per_lane(model: Model, lanes: Lanes, parameters: Parameters) -> dict[str, np.ndarray]:
    """Every parameter of the model, with a value for each lane."""
    if isinstance(parameters, pd.DataFrame):
        keys = list(lanes.learners)
        wide = parameters.pivot(index=keys, columns="parameter", values="estimate").reset_index()
        given = lanes.learners.merge(wide, how="left", on=keys).drop(columns=keys)
    else:
        given = pd.DataFrame(dict(parameters), index=lanes.learners.index)
    for extreme in (given.min(), given.max()):
        model.check(extreme.to_dict())
    values = pd.DataFrame(model.fixed_values({}), index=given.index).assign(**given)
    values = values.reindex(columns=list(model.parameters))
    if len(lacking := values.columns[values.isna().any()]):
        raise refusal(f"The model {model.name!r} lacks {listing(lacking)}.", "Give values for everyone.")
    return {name: values[name].to_numpy(float)[lanes.learner_of_lane] for name in values}


@partial(jax.jit, static_argnums=0)
def _signals(model: Model, p: Values, steps: Steps) -> Values:
    played, trial = play(model, p, steps)
    signals = {name: pick(played[name], trial.chosen) for name in model.states}
    error = jnp.where(steps.learns, pick(played["prediction_error"], trial.chosen), jnp.nan)
    likelihood = jnp.where(steps.scored, log_likelihood(model, p, steps, played["prediction"]), jnp.nan)
    signals |= {"prediction_error": error, "unsigned_prediction_error": abs(error), "log_likelihood": likelihood}
    if model.pavlovian:
        return signals | {"predicted_response": pick(played["prediction"], trial.chosen)}
    unchosen = played["value"].mean(axis=-2, where=trial.offered & ~trial.chosen)
    return signals | {"choice_probability": jnp.exp(likelihood), "unchosen_value": unchosen}
