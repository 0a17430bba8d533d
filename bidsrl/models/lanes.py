"""Lay a table of trials out as arrays, so that one pass over trials serves everyone at once.

A *learner* is whatever has its own parameters: a participant in one session and condition. An *episode*
is a learner's trials between two restarts. A *lane* holds one or more episodes of a learner, end to end.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.fit import Scaling
from bidsrl.core.problems import Problem, Problems, refusal, suggest
from bidsrl.models.model import Array, Model, Trial
from bidsrl.models.options import number_options, option_columns

LEARNER = ("participant_id", "session", "condition")


class Steps(NamedTuple):
    """Arrays whose first axis is the trial and whose last is the lane."""

    trial: Trial
    restart: Array
    learns: Array  # the trial had an outcome
    scored: Array  # the trial enters the likelihood
    response: Array


@dataclass(frozen=True)
class Lanes:
    steps: Steps
    learners: pd.DataFrame
    learner_of_lane: np.ndarray
    scaling: Scaling
    played: np.ndarray  # per row of the table: False for a missed trial
    # The rest have a value per played row.
    cells: tuple[np.ndarray, np.ndarray]  # its step and its lane
    episode: np.ndarray
    options: np.ndarray  # (option, played row): the labels

    def rows(self, array: Array) -> np.ndarray:
        """From (step, ..., lane) to (played row, ...)."""
        return np.asarray(array)[self.cells[0], ..., self.cells[1]]


def arrange(trials: pd.DataFrame, model: Model, scaling: Scaling | float | None = None) -> Lanes:
    """`scaling` is an earlier fit's, or the outcome's scale; by default it comes from the trials."""
    _check(trials, model)
    played = trials[model.stimulus].notna().to_numpy()
    keys = [name for name in LEARNER if name in trials]
    table = trials.reset_index(drop=True)
    number = table.groupby([key for key in keys if key != "condition"], dropna=False, observed=True).cumcount() + 1
    table = table.assign(visit=visits(table), number=number)[played]
    by_learner = table.groupby(keys, dropna=False, observed=True)
    learner = by_learner.ngroup().to_numpy()
    episode = table.groupby([*keys, "visit"], dropna=False, observed=True).ngroup().to_numpy()
    step, lane, position = _pack(learner, episode)
    chosen, offered, first, options = number_options(table, model, episode)
    if not isinstance(scaling, Scaling):
        scaling = measure_scaling(table, model, scaling)

    outcome = table["outcome"].to_numpy(float, na_value=np.nan)
    total = conditions_of(table).map(scaling.totals).to_numpy(float)
    if "forgone_outcome" in table:
        known = outcome + table["forgone_outcome"].to_numpy(float, na_value=np.nan)
        total = np.where(np.isnan(known), total, known)
    response = table["response"].to_numpy(float, na_value=np.nan) if model.pavlovian else np.zeros(len(table))
    learner_of_lane = np.zeros(lane.max() + 1, np.int32)
    learner_of_lane[lane] = learner
    cells = step, lane
    trial = Trial(
        chosen=spread(chosen, cells),
        offered=spread(offered, cells, padding=True),
        first=spread(first, cells),
        outcome=spread(np.nan_to_num(outcome / scaling.outcome), cells),
        large=spread(np.full(len(table), scaling.large / scaling.outcome), cells),
        total=spread(np.nan_to_num(total / scaling.outcome), cells),
        reversal=spread(in_reversal(table), cells),
        log_number=spread(np.log(table["number"].to_numpy(float)), cells),
    )
    steps = Steps(
        trial,
        restart=spread(position == 0, cells),
        learns=spread(~np.isnan(outcome), cells),
        scored=spread(~np.isnan(response), cells),
        response=spread(np.nan_to_num(response), cells),
    )
    learners = by_learner.size().index.to_frame(index=False)
    return Lanes(steps, learners, learner_of_lane, scaling, played, cells, episode, options)


def learned_from(trials: pd.DataFrame) -> list[str]:
    """The columns that a fit can depend on."""
    names = [*LEARNER, "block", "stage", "cue", "choice", "response", "outcome", "forgone_outcome"]
    return [name for name in names if name in trials] + option_columns(trials)


def conditions_of(table: pd.DataFrame) -> pd.Series:
    """As text; empty where there are none."""
    return table["condition"].astype(str).fillna("") if "condition" in table else pd.Series("", table.index)


def in_reversal(table: pd.DataFrame) -> np.ndarray:
    stage = table.get("stage", pd.Series("", table.index))
    return stage.astype(str).str.casefold().eq("reversal").to_numpy(bool)


def measure_scaling(played: pd.DataFrame, model: Model, outcome_scale: float | None) -> Scaling:
    if outcome_scale is not None and not 0 < outcome_scale < np.inf:
        raise refusal(f"outcome_scale is {outcome_scale}.", "Give a positive number.")
    outcome = played["outcome"].astype(float)
    size, by_condition = outcome.abs(), outcome.groupby(conditions_of(played))
    response = played["response"].astype(float) if model.pavlovian else pd.Series([-1.0, 1.0])
    return Scaling(
        outcome=float(outcome_scale or size.max()),
        # The margin keeps an outcome at the midpoint small, however its units round.
        large=float(size.min() + size.max()) / 2 * (1 + 1e-5),
        totals=(by_condition.min() + by_condition.max()).fillna(0).to_dict(),
        response_mean=float(response.mean()),
        response_sd=float(response.std(ddof=0)) or 1.0,
    )


def check_usable(trials: pd.DataFrame, names: Collection[str]) -> None:
    """That the trials say what the optional parameters among `names` need to know."""
    if "reversal_scale" in names and not in_reversal(trials).any():
        raise refusal("reversal_scale needs to know the stage.", "Give a `stage` column that says `reversal`.")
    if "side_bias" in names and not option_columns(trials) and trials["choice"].nunique() != 2:
        raise refusal("side_bias needs to know the sides.", "Name the options, in the order of their sides.")


def spread(values: np.ndarray, cells: tuple[np.ndarray, np.ndarray], padding: bool = False) -> np.ndarray:
    """From (..., played row) to (step, ..., lane)."""
    step, lane = cells
    grid = np.full((step.max() + 1, *values.shape[:-1], lane.max() + 1), padding, values.dtype)
    grid[step, ..., lane] = values.T
    return grid


def _check(trials: pd.DataFrame, model: Model) -> None:
    stimulus = model.stimulus
    numbers = ["outcome", "response"] if model.pavlovian else ["outcome"]
    problems = Problems()
    for name in ["participant_id", *model.needs, "outcome"]:
        if name not in trials:
            cause = f"The model {model.name!r} needs a column {name!r}."
            problems.append(Problem(cause, suggest(name, map(str, trials))))
    problems.raise_any()
    played = trials[trials[stimulus].notna()]
    if played.empty:
        raise refusal(f"No trial has a {stimulus}.", f"Check the column that gives the {stimulus}.")
    for name in numbers:
        if not pd.api.types.is_numeric_dtype(played[name]) or np.isinf(played[name]).any():
            problems.append(Problem(f"The {name} is not always a number.", "Use numbers, and NaN for none."))
        elif not played[name].dropna().any():
            problems.append(Problem(f"Every {name} is 0 or missing.", "Check that it is the right column."))
    for name in ("participant_id", "condition", "block", "cue"):
        if name in played and played[name].isna().any():
            problems.append(Problem(f"Some trials have no {name}.", f"Give every trial its {name}."))
    problems.raise_any()


def visits(table: pd.DataFrame) -> pd.Series:
    """Number each stay in a block, so that a block's label may come back and still mean a restart."""
    if "block" not in table:
        return pd.Series(0, table.index)
    sitting = [table[key] for key in ("participant_id", "session") if key in table]
    block = table["block"].groupby(sitting, dropna=False, observed=True).ffill()
    changed = block.ne(block.groupby(sitting, dropna=False, observed=True).shift()).fillna(True)
    return changed.groupby(sitting, dropna=False, observed=True).cumsum()


def _pack(learner: np.ndarray, episode: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each trial's step, lane and place in its episode. Short episodes share a lane, to limit padding."""
    lengths = np.bincount(episode)
    owner = np.zeros_like(lengths)
    owner[episode] = learner
    start, lane = np.zeros_like(lengths), np.zeros_like(lengths)
    longest = lengths.max()
    for index in range(1, len(lengths)):
        end = start[index - 1] + lengths[index - 1]
        fits = owner[index] == owner[index - 1] and end + lengths[index] <= longest
        start[index], lane[index] = (end, lane[index - 1]) if fits else (0, lane[index - 1] + 1)
    position = pd.Series(episode).groupby(episode).cumcount().to_numpy()
    return start[episode] + position, lane[episode], position
