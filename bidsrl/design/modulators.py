"""Z-score a participant's signals."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

# Signals are of order 1, because outcomes are scaled. A spread below this is rounding noise.
FLAT = 1e-6


def by_condition(trials: pd.DataFrame) -> list[tuple[str | None, pd.DataFrame]]:
    return list(trials.groupby("condition")) if "condition" in trials else [(None, trials)]


def standardise(trials: pd.DataFrame, signals: Iterable[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add `<signal>_z`, z-scored within condition over all runs together, so a unit is the same in each.

    Also returns each signal's raw mean, SD and count. A flat signal has no z.
    """
    signals = list(signals)
    scores = pd.DataFrame(np.nan, trials.index, signals)
    scales = []
    for condition, rows in by_condition(trials):
        raw = rows[signals]
        mean, sd = raw.mean(), raw.std()
        scores.loc[rows.index] = (raw - mean) / sd.where(sd > FLAT)
        scale = pd.DataFrame({"condition": condition, "mean": mean, "sd": sd, "trials": raw.count()})
        scales.append(scale.rename_axis("signal").reset_index())
    return trials.join(scores.add_suffix("_z")), pd.concat(scales, ignore_index=True)
