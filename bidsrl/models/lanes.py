"""Lay a table of trials out as arrays, so that one pass over trials serves everyone at once.

A *learner* is whatever has its own parameters: a participant in one session and condition. An *episode*
is a learner's trials between two restarts. A *lane* holds one or more episodes of a learner, end to end.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problem, Problems, listing, refusal, suggest
from bidsrl.models.model import Array, Model, Trial

LEARNER = ("participant_id", "session", "condition")
MOST_OPTIONS = 1000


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
    played: np.ndarray  # per row of the table: False for a missed trial
    cells: tuple[np.ndarray, np.ndarray]  # the step and the lane of each played row
    options: np.ndarray  # (option, played row): the labels
    outcome_scale: float


def option_columns(trials: pd.DataFrame) -> list[str]:
    return [name for name in trials if re.fullmatch(r"option_\d+", str(name))]


def arrange(trials: pd.DataFrame, model: Model, outcome_scale: float | None = None) -> Lanes:
    stimulus = "cue" if model.pavlovian else "choice"
    _check(trials, model, stimulus, outcome_scale)
    played = trials[stimulus].notna().to_numpy()
    keys = [name for name in LEARNER if name in trials]
    table = trials.reset_index(drop=True).assign(visit=lambda table: _visits(table, keys))[played]
    by_learner = table.groupby(keys, dropna=False, observed=True)
    learner = by_learner.ngroup().to_numpy()
    episode = table.groupby([*keys, "visit"], dropna=False, observed=True).ngroup().to_numpy()
    step, lane, position = _pack(learner, episode)
    chosen, offered, options = _options(table, stimulus, episode, model.pavlovian)

    outcome = table["outcome"].to_numpy(float, na_value=np.nan)
    scale = float(outcome_scale or np.nanmax(np.abs(outcome)))
    response = table["response"].to_numpy(float, na_value=np.nan) if model.pavlovian else np.zeros(len(table))
    learner_of_lane = np.zeros(lane.max() + 1, np.int32)
    learner_of_lane[lane] = learner
    cells = step, lane
    trial = Trial(
        chosen=spread(chosen, cells),
        offered=spread(offered, cells, padding=True),
        outcome=spread(np.nan_to_num(outcome / scale), cells),
        large=spread(is_large(outcome), cells),
    )
    steps = Steps(
        trial,
        restart=spread(position == 0, cells),
        learns=spread(~np.isnan(outcome), cells),
        scored=spread(~np.isnan(response), cells),
        response=spread(np.nan_to_num(response), cells),
    )
    learners = by_learner.size().index.to_frame(index=False)
    return Lanes(steps, learners, learner_of_lane, played, cells, options, scale)


def spread(values: np.ndarray, cells: tuple[np.ndarray, np.ndarray], padding: bool = False) -> np.ndarray:
    """From (..., played row) to (step, ..., lane)."""
    step, lane = cells
    grid = np.full((step.max() + 1, *values.shape[:-1], lane.max() + 1), padding, values.dtype)
    grid[step, ..., lane] = values.T
    return grid


def is_large(outcome: np.ndarray) -> np.ndarray:
    size = np.abs(outcome)
    # The margin keeps an outcome at the midpoint small, however its units round.
    return size > (np.nanmin(size) + np.nanmax(size)) / 2 * (1 + 1e-9)


def _check(trials: pd.DataFrame, model: Model, stimulus: str, outcome_scale: float | None) -> None:
    numbers = ["outcome", "response"] if model.pavlovian else ["outcome"]
    problems = Problems()
    for name in ["participant_id", stimulus, *numbers]:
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
    for name in ("participant_id", "condition", "block"):
        if name in played and played[name].isna().any():
            problems.append(Problem(f"Some trials have no {name}.", f"Give every trial its {name}."))
    if outcome_scale is not None and not 0 < outcome_scale < np.inf:
        problems.append(Problem(f"outcome_scale is {outcome_scale}.", "Give a positive number."))
    problems.raise_any()


def _visits(table: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Number each stay in a block, so that a block's label may come back and still mean a restart."""
    if "block" not in table:
        return pd.Series(0, table.index)
    sitting = [table[key] for key in keys if key != "condition"]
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


def _options(
    table: pd.DataFrame, stimulus: str, episode: np.ndarray, pavlovian: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What was chosen and offered, and the labels, as (option, trial); options are numbered per episode."""
    named = [] if pavlovian else option_columns(table)
    codes, labels = pd.factorize(table[[stimulus, *named]].to_numpy(object).ravel())
    codes = codes.reshape(len(table), -1)
    rows, columns = np.nonzero(codes >= 0)
    pairs, pair = np.unique(episode[rows] * len(labels) + codes[rows, columns], return_inverse=True)
    episode_of_pair = pairs // len(labels)
    slot_of_pair = np.arange(len(pairs)) - np.searchsorted(episode_of_pair, episode_of_pair)
    counts = np.maximum(np.bincount(episode_of_pair), 2)
    if counts.max() > MOST_OPTIONS:
        raise refusal(
            f"One block has {counts.max()} different values of {stimulus}; the limit is {MOST_OPTIONS}.",
            "Check that the column names the stimulus.",
        )
    slots = np.arange(counts.max())[:, None]
    slot = slot_of_pair[pair]
    chosen = slots == slot[columns == 0]
    offered = slots < counts[episode]
    if named:
        offered = np.zeros_like(chosen)
        offered[slot[columns > 0], rows[columns > 0]] = True
        if len(stray := table.index[(chosen & ~offered).any(axis=0)]):
            raise refusal(
                f"The choice is not one of the options at positions {listing(stray)} of the trials.",
                "Name choices and options in the same way.",
            )
    names = np.full((len(slots), len(counts)), None)
    names[slot_of_pair, episode_of_pair] = labels[pairs % len(labels)]
    return chosen, offered, names[:, episode]
