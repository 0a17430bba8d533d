"""Behaviour drawn from a model."""

from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bidsrl.core.fit import Scaling
from bidsrl.models.engine import log_probability, mean_response, pick, play
from bidsrl.models.evaluate import Parameters, per_lane, per_learner
from bidsrl.models.lanes import Steps, arrange, spread
from bidsrl.models.model import GO_NOGO, Array, Model, Trial, Values
from bidsrl.models.options import option_columns
from bidsrl.models.registry import find_model

NEAREST = 4  # an option's outcomes on either side of a trial, from which its payoff there is drawn


class Replay:
    """A study's trials, played again by a model. Arrays have a row per trial that was not missed."""

    def __init__(self, trials: pd.DataFrame, model: Model, scaling: Scaling | float | None = None) -> None:
        self.trials, self.model = trials, model
        self.lanes = lanes = arrange(trials, model, scaling)
        self.chosen, self.offered = lanes.rows(lanes.steps.trial.chosen), lanes.rows(lanes.steps.trial.offered)
        self.outcome = trials["outcome"].to_numpy(float, na_value=np.nan)[lanes.played]
        self.forgone = lanes.rows(lanes.steps.trial.total) * lanes.scaling.outcome - self.outcome

    def responses(self, values: Values, random: np.random.Generator) -> np.ndarray:
        """`values` has every parameter, per learner. Trials that had no response get none."""
        with jax.enable_x64():
            mean = self.lanes.rows(_mean_responses(self.model, per_lane(self.lanes, values), self.lanes.steps))
        noise = values["noise"][self.lanes.learner_of_lane[self.lanes.cells[1]]]
        return np.where(self.lanes.rows(self.lanes.steps.scored), random.normal(mean, noise), np.nan)

    def choices(self, values: Values, payoffs: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The option chosen on each trial, given what each option would pay."""
        lanes, scaling = self.lanes, self.lanes.scaling
        paid = spread(np.nan_to_num(payoffs.T), lanes.cells)
        steps = lanes.steps._replace(
            trial=lanes.steps.trial._replace(outcome=paid / scaling.outcome),
            response=random.gumbel(size=paid.shape),
        )
        with jax.enable_x64():
            return lanes.rows(_choices(self.model, per_lane(lanes, values), steps)).argmax(axis=1)

    def payoffs(self, random: np.random.Generator) -> np.ndarray:
        """(trial, option). What an unchosen option would have paid is drawn from what it paid nearby."""
        outcomes, low, high = self._history
        drawn = outcomes[low + (random.random(low.shape) * (high - low)).astype(int)]
        forgone = self.forgone[:, None]
        unchosen = forgone if "forgone_outcome" in self.trials else np.where(high > low, drawn, forgone)
        return np.where(self.chosen | np.isnan(forgone), self.outcome[:, None], unchosen)

    @cached_property
    def _history(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All outcomes by episode, option and time, and the span of them near each trial and option."""
        n, options = self.chosen.shape
        stream = (self.lanes.episode[:, None] * options + np.arange(options)) * n
        place = stream + np.arange(n)[:, None]
        seen = self.chosen & ~np.isnan(self.outcome)[:, None]
        order = np.argsort(place[seen])
        start, here, end = np.searchsorted(place[seen][order], [stream, place, stream + n])
        outcomes = np.append(self.outcome[seen.any(axis=1)][order], np.nan)
        return outcomes, np.maximum(start, here - NEAREST), np.minimum(end, here + NEAREST)

    def table(self, values: Values, random: np.random.Generator, payoffs: np.ndarray | None = None) -> pd.DataFrame:
        """The trials with the model's behaviour in place of the participants'."""
        if self.model.pavlovian:
            return self._replacing(response=self.responses(values, random))
        payoffs = self.payoffs(random) if payoffs is None else payoffs
        choice, rows, labels = self.choices(values, payoffs, random), np.arange(len(payoffs)), self.lanes.options
        columns = {"choice": labels[choice, rows], "outcome": payoffs[rows, choice]}
        if "forgone_outcome" in self.trials:
            columns["forgone_outcome"] = self.outcome + self.forgone - columns["outcome"]
        if self.model.needs == GO_NOGO:
            columns["choice"] = np.where(self.lanes.rows(self.lanes.steps.trial.first)[rows, choice], "go", "nogo")
        elif not option_columns(self.trials) and self.trials["choice"].nunique() != 2:
            # The options were inferred from the old choices, and must outlive them.
            columns |= {f"option_{n}": row for n, row in enumerate(np.where(self.offered.T, labels, np.nan), 1)}
        return self._replacing(**columns)

    def _replacing(self, **columns: np.ndarray) -> pd.DataFrame:
        played, every = np.flatnonzero(self.lanes.played), range(len(self.trials))
        full = pd.DataFrame(columns, played).reindex(every).infer_objects()
        return self.trials.assign(**{name: full[name].array for name in full})


def sample_responses(
    trials: pd.DataFrame, model: str | Model, parameters: Parameters, random: np.random.Generator
) -> pd.DataFrame:
    """Add a `response` to trials that have a `cue` and an `outcome`."""
    replay = Replay(trials.assign(response=1.0), find_model(model))
    return replay.table(per_learner(replay.model, replay.lanes, parameters), random)


def sample_choices(
    trials: pd.DataFrame,
    payoffs: np.ndarray,
    model: str | Model,
    parameters: Parameters,
    random: np.random.Generator,
    outcome_scale: float,
) -> pd.DataFrame:
    """Add a `choice` and an `outcome`. `payoffs` is what each `option_<n>` would pay on each trial."""
    offered = trials[option_columns(trials)].to_numpy()
    # Any choices will do to lay the trials out, so long as they show the range of the outcomes.
    rows, column = np.arange(len(trials)), np.arange(len(trials)) % offered.shape[1]
    template = trials.assign(choice=offered[rows, column], outcome=payoffs[rows, column])
    replay = Replay(template, find_model(model), outcome_scale)
    by_option = ((replay.lanes.options[:, :, None] == offered) * payoffs).sum(axis=-1).T
    return replay.table(per_learner(replay.model, replay.lanes, parameters), random, by_option)


@partial(jax.jit, static_argnums=0)
def _mean_responses(model: Model, p: Values, steps: Steps) -> Array:
    return mean_response(model, p, steps.trial, play(model, p, steps)[0])


@partial(jax.jit, static_argnums=0)
def _choices(model: Model, p: Values, steps: Steps) -> Array:
    def choose(logits: Array, step: Steps) -> Trial:
        """The largest log probability plus Gumbel noise is a draw. The step's outcomes are per option."""
        trial = step.trial
        noisy = log_probability(p, logits, logits, trial.offered) + step.response
        chosen = jnp.arange(len(logits))[:, None] == jnp.where(trial.offered, noisy, -jnp.inf).argmax(axis=0)
        return trial._replace(chosen=chosen, outcome=pick(trial.outcome, chosen))

    return play(model, p, steps, choose)[1].chosen
