"""Allow for how little of the differences between people's signals a fit recovers."""

import numpy as np


def less_signal_size(values: np.ndarray, fitted: np.ndarray, at_group: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Take from (participant, region) z-scored effects what equal responses per unit of the true signal would give.

    The others are each participant's SD of the signal: at their fitted parameters, at the group's, and in each of the
    (draw, participant) posterior draws. The part that is due to their parameters is shrunk by its reliability, so
    dividing by that restores the differences between groups of people.
    """
    personal = fitted - at_group
    reliability = personal.var() / (personal.var() + drawn.var(axis=0, ddof=1).mean())
    unshrunk = at_group + personal.mean() + (personal - personal.mean()) / reliability
    return values - np.outer(unshrunk / unshrunk.mean() - 1, values.mean(axis=0))
