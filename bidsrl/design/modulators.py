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
    raw = trials[list(signals)].astype(float)
    return pd.DataFrame(as_heights(raw.to_numpy(), trials, scale), raw.index, raw.columns).where(raw.notna().to_numpy())


def heights_of(trials: pd.DataFrame, signals: Iterable[str], scale: str) -> pd.DataFrame:
    """The rescaled signals, in which a trial that lacks one counts as average."""
    names = list(signals)
    return pd.DataFrame(as_heights(trials[names].astype(float).to_numpy(), trials, scale), trials.index, names)


def as_heights(raw: np.ndarray, trials: pd.DataFrame, scale: str) -> np.ndarray:
    """`heights_of`, for (..., trial, signal) values."""
    heights = np.full(raw.shape, np.nan)
    for rows in answered_rows(trials).values():
        mean, sd = moments(own := raw[..., rows, :])
        own = np.where(sd > FLAT, np.where(np.isnan(own), mean, own), np.nan)
        heights[..., rows, :] = {"z": (own - mean) / sd.clip(FLAT), "centred": own - mean, "raw": own}[scale]
    return heights


def answered_rows(trials: pd.DataFrame) -> dict[str | None, np.ndarray]:
    """Mark the trials of each condition that were not missed."""
    answered = ~trials["missed"].to_numpy(bool)
    if "condition" not in trials:
        return {None: answered}
    conditions = trials["condition"].to_numpy()
    return {
        condition or None: answered & (conditions == condition) for condition in dict.fromkeys(conditions[answered])
    }


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and SD of (..., trial, signal) over the trials that have a value. With under two, the SD is 0."""
    present = ~np.isnan(values)
    count = present.sum(axis=-2, keepdims=True)
    mean = np.where(present, values, 0).sum(axis=-2, keepdims=True) / np.maximum(count, 1)
    squares = (np.where(present, values - mean, 0) ** 2).sum(axis=-2, keepdims=True)
    return mean, np.sqrt(squares / np.maximum(count - 1, 1))
