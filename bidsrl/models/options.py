"""Number the options or cues of each episode."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.problems import listing, refusal
from bidsrl.models.model import GO_NOGO, Model

MOST_OPTIONS = 1000
ACTIONS = {"go": "go", "1": "go", "true": "go", "nogo": "nogo", "0": "nogo", "false": "nogo"}


class Options(NamedTuple):
    """Each is (option, trial)."""

    chosen: np.ndarray
    offered: np.ndarray
    first: np.ndarray
    labels: np.ndarray


def option_columns(trials: pd.DataFrame) -> list[str]:
    names = [name for name in trials if re.fullmatch(r"option_\d+", str(name))]
    return sorted(names, key=lambda name: int(name.removeprefix("option_")))


def actions(choices: pd.Series) -> pd.Series:
    """`go` or `nogo`, however they are spelled; missing where a choice is neither."""
    return choices.astype(str).str.casefold().str.replace(r"[\s_-]|\.0$", "", regex=True).map(ACTIONS)


def _named(table: pd.DataFrame, model: Model) -> pd.DataFrame:
    """What was chosen or shown, and then any columns that name what was offered."""
    if model.pavlovian:
        return table[["cue"]]
    if model.needs == GO_NOGO:
        action, cue = actions(table["choice"]), table["cue"].astype(str) + " "
        if action.isna().any():
            raise refusal(f"A choice is {table['choice'][action.isna()].iloc[0]!r}.", "Use go and nogo, or 1 and 0.")
        return pd.DataFrame({"choice": cue + action, "go": cue + "go", "nogo": cue + "nogo"})
    labels = sorted(table["choice"].unique(), key=str)
    if not option_columns(table) and len(labels) == 2:
        return table[["choice"]].assign(option_1=labels[0], option_2=labels[1])
    return table[["choice", *option_columns(table)]]


def number_options(table: pd.DataFrame, model: Model, episode: np.ndarray) -> Options:
    """Where none are named, an episode offers all that it ever shows, and at least two."""
    named = _named(table, model)
    codes, labels = pd.factorize(named.to_numpy(object).ravel())
    codes = codes.reshape(named.shape)
    rows, columns = np.nonzero(codes >= 0)
    pairs, pair = np.unique(episode[rows] * len(labels) + codes[rows, columns], return_inverse=True)
    episode_of_pair = pairs // len(labels)
    slot_of_pair = np.arange(len(pairs)) - np.searchsorted(episode_of_pair, episode_of_pair)
    counts = np.maximum(np.bincount(episode_of_pair), 2)
    if counts.max() > MOST_OPTIONS:
        raise refusal(
            f"One block has {counts.max()} different values of {model.stimulus}; the limit is {MOST_OPTIONS}.",
            "Check that the column names the stimulus.",
        )
    slots, slot = np.arange(counts.max())[:, None], slot_of_pair[pair]

    def marking(which: np.ndarray) -> np.ndarray:
        marks = np.zeros((len(slots), len(table)), bool)
        marks[slot[which], rows[which]] = True
        return marks

    chosen, offered = marking(columns == 0), slots < counts[episode]
    first = offered & (slots == 0)
    if named.shape[1] > 1:
        offered, first = marking(columns > 0), marking(columns == 1)
        if len(stray := table.index[(chosen & ~offered).any(axis=0)]):
            raise refusal(
                f"The choice is not one of the options at positions {listing(stray)} of the trials.",
                "Name choices and options in the same way.",
            )
    names = np.full((len(slots), len(counts)), "never chosen", object)
    names[slot_of_pair, episode_of_pair] = labels[pairs % len(labels)]
    return Options(chosen, offered, first, names[:, episode])
