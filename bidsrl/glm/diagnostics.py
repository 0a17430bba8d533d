"""What shows whether a GLM suits its data: residual spectra and event-related responses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from nitime import algorithms, utils

from bidsrl.design.matrix import Design

SECONDS = np.arange(15)
LEVELS = ("low", "high")


def residual_spectra(both: np.ndarray, repetition_time: float) -> pd.DataFrame:
    """Of (volume, voxel) residuals before and after whitening, scaled so that white noise has a power of 1."""
    powers = {}
    for name, residuals in zip(("before", "after"), both, strict=True):
        frequency, power = algorithms.periodogram((residuals / residuals.std(axis=0)).T, Fs=1 / repetition_time)
        powers[name] = power.mean(axis=0) / (2 * repetition_time)
    # The first and last frequencies have no mirror image, and so half the power.
    return pd.DataFrame({"frequency": frequency} | powers)[1:-1]


def adjusted(series: np.ndarray, design: Design, kept: Sequence[str]) -> np.ndarray:
    """(volume, series), less what least squares ascribes to all but the `kept` columns."""
    coefficients = design.basis.to_coefficients @ (design.basis.vectors.T @ series)
    others = ~design.table.columns.isin(kept)
    return series - design.table.to_numpy()[:, others] @ coefficients[others]


def event_related(
    series: np.ndarray, design: Design, onsets: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (level, second, series) response to low and `high` events, with no assumed shape, and their counts."""
    timing = design.timing
    lags = int(np.ceil(SECONDS[-1] / timing.repetition_time)) + 1
    nearest = np.rint((onsets - timing.frame_times[0]) / timing.repetition_time).astype(int) + lags
    margined = np.arange(timing.volumes + 3 * lags)  # nitime needs room for each whole response
    inside = (nearest > 0) & (nearest < timing.volumes + lags)
    marks = np.array([np.isin(margined, nearest[inside & (high == level)]) for level in (False, True)], int)
    counts = marks.sum(axis=1)
    responses = np.zeros((len(LEVELS), len(SECONDS), series.shape[1]))
    if counts.any():
        columns = np.hstack([utils.fir_design_matrix(own, lags) for own in marks[counts > 0]])
        columns = columns[lags : lags + timing.volumes][~design.censored]
        estimates = algorithms.fir(series[~design.censored].T, columns).reshape(-1, lags, series.shape[1])
        times = timing.repetition_time * np.arange(lags)
        between = np.array([np.interp(SECONDS, times, unit) for unit in np.eye(lags)]).T
        responses[counts > 0] = between @ estimates
    return responses, counts
