"""Behaviour drawn from a model."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bidsrl.models.engine import pick, play
from bidsrl.models.evaluate import Parameters, evaluate, per_lane
from bidsrl.models.lanes import Steps, arrange, is_large, option_columns, spread
from bidsrl.models.model import Array, Trial
from bidsrl.models.registry import find_model


def sample_responses(
    trials: pd.DataFrame, model: str, parameters: Parameters, random: np.random.Generator
) -> pd.DataFrame:
    """Add a `response` to trials that have a `cue` and an `outcome`."""
    template = trials.assign(response=1.0)
    declared = find_model(model)
    lanes = arrange(template, declared)
    noise = per_lane(declared, lanes, parameters)["noise"][lanes.cells[1]]
    mean = evaluate(template, model, parameters)["predicted_response"]
    return trials.assign(response=random.normal(mean, noise))


def sample_choices(
    trials: pd.DataFrame,
    payoffs: np.ndarray,
    model: str,
    parameters: Parameters,
    random: np.random.Generator,
    outcome_scale: float,
) -> pd.DataFrame:
    """Add a `choice` and an `outcome`. `payoffs` is what each `option_<n>` would pay on each trial."""
    declared = find_model(model)
    offered = trials[option_columns(trials)].to_numpy()
    lanes = arrange(trials.assign(choice=offered[:, 0], outcome=payoffs[:, 0]), declared)
    holds = lanes.options[:, :, None] == offered  # (option, trial, column)

    def by_option(values: np.ndarray) -> np.ndarray:
        return spread((holds * values).sum(axis=-1), lanes.cells)

    steps = lanes.steps._replace(
        trial=lanes.steps.trial._replace(
            outcome=by_option(payoffs / outcome_scale), large=by_option(is_large(payoffs))
        ),
        response=by_option(random.gumbel(size=payoffs.shape)),
    )
    with jax.enable_x64():
        _, played = play(declared, per_lane(declared, lanes, parameters), steps, _choose)
    step, lane = lanes.cells
    rows = np.arange(len(trials))
    column = holds[np.asarray(played.chosen)[step, :, lane].argmax(axis=1), rows].argmax(axis=1)
    return trials.assign(choice=offered[rows, column], outcome=payoffs[rows, column])


def _choose(logits: Array, step: Steps) -> Trial:
    """The largest of the logits plus Gumbel noise is a draw from their softmax."""
    offered = step.trial.offered
    best = jnp.where(offered, logits + step.response, -jnp.inf).argmax(axis=0)
    chosen = jnp.arange(len(logits))[:, None] == best
    return Trial(chosen, offered, pick(step.trial.outcome, chosen), pick(step.trial.large, chosen) > 0)
