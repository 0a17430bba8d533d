"""Put a participant's signals on the scale of their modulators."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

# Signals are of order 1, because outcomes are scaled. A spread below this is rounding noise.
FLAT = 1e-6


def by_condition(trials: pd.DataFrame) -> list[tuple[str | None, pd.DataFrame]]:
    return list(trials.groupby("condition")) if "condition" in trials else [(None, trials)]


def describe_signals(trials: pd.DataFrame, signals: Iterable[str]) -> pd.DataFrame:
    """Each signal's raw mean, SD and count in each condition."""
    rows = [
        (signal, condition, rows[signal].mean(), rows[signal].std(), rows[signal].count())
        for condition, rows in by_condition(trials[~trials["missed"]])
        for signal in signals
    ]
    return pd.DataFrame(rows, columns=["signal", "condition", "mean", "sd", "trials"])


def rescale(trials: pd.DataFrame, signals: Iterable[str], scale: str = "z") -> pd.DataFrame:
    """The signals z-scored, centred or raw, within condition over all runs together, so a unit is the same in each.

    A flat signal is missing, and so is every signal of a missed trial.
    """
    scaled = pd.DataFrame(np.nan, trials.index, list(signals))
    for _, rows in by_condition(trials[~trials["missed"]]):
        raw = rows[scaled.columns].astype(float)
        raw = raw.loc[:, raw.std() > FLAT]
        centred = raw - raw.mean()
        scaled.loc[rows.index, raw.columns] = {"z": centred / raw.std(), "centred": centred, "raw": raw}[scale]
    return scaled


def heights_of(trials: pd.DataFrame, signals: Iterable[str], scale: str) -> pd.DataFrame:
    """The rescaled signals, in which a trial that lacks one counts as average."""
    scaled = rescale(trials, signals, scale)
    conditions = trials.get("condition", pd.Series("", trials.index))
    return scaled.fillna(scaled.groupby(conditions).transform("mean"))
