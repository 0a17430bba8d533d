"""SPM's response functions, convolution, serial orthogonalisation and high-pass filter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

MICROTIME = 16  # bins per volume
REFERENCE_BIN = 7  # the bin that SPM samples: the middle of the volume
RESPONSE_SECONDS = 32
NOTHING_LEFT = 1e-9  # of a column's length


@dataclass(frozen=True)
class Timing:
    volumes: int
    repetition_time: float
    # When the first volume counts as sampled, if slice-time correction says so; else it is the middle.
    start_time: float | None = None

    @property
    def seconds(self) -> float:
        return self.volumes * self.repetition_time

    @property
    def frame_times(self) -> np.ndarray:
        middle = REFERENCE_BIN * self.repetition_time / MICROTIME
        start = middle if self.start_time is None else self.start_time
        return start + self.repetition_time * np.arange(self.volumes)

    def covers(self, onsets: np.ndarray) -> np.ndarray:
        """Whether each event's response overlaps the scan."""
        return (onsets > -RESPONSE_SECONDS) & (onsets < self.seconds)


def canonical_response(step: float, delay: float = 0, dispersion: float = 1) -> np.ndarray:
    """The difference of two gamma densities, sampled every `step` seconds and summing to 1."""
    time = (np.arange(math.floor(RESPONSE_SECONDS / step) + 1) * step - delay).clip(min=0)

    def gamma(shape: float, scale: float) -> np.ndarray:
        return (time / scale) ** (shape - 1) * np.exp(-time / scale) / (scale * math.gamma(shape))

    response = gamma(6 / dispersion, dispersion) - gamma(16, 1) / 6
    return response / response.sum()


@cache
def response_basis(step: float, derivatives: int) -> np.ndarray:
    """(time, function): the canonical response, and the first of its time and dispersion derivatives."""
    canonical = canonical_response(step)
    in_time = canonical - canonical_response(step, delay=1)
    in_dispersion = (canonical - canonical_response(step, dispersion=1.01)) / 0.01
    return orthogonalised(np.column_stack([canonical, in_time, in_dispersion][: 1 + derivatives]))


def orthogonalised(columns: np.ndarray) -> np.ndarray:
    """Of (..., row, column): each column's residual on those before it, not rescaled; 0 where nothing is left."""
    result = np.array(columns.mT, float, order="C")
    least = NOTHING_LEFT**2 * np.vecdot(result, result)
    for place in range(result.shape[-2]):
        own, later = result[..., place, None, :], result[..., place + 1 :, :]
        square = np.vecdot(own, own)[..., None]
        own *= (kept := square > least[..., place, None, None])
        later -= later @ own.mT / np.where(kept, square, 1) * own
    return result.mT


def convolve(
    onsets: np.ndarray,
    heights: np.ndarray,
    timing: Timing,
    durations: np.ndarray | float = 0.0,
    derivatives: Sequence[str] = (),
    orthogonalise: bool = False,
) -> np.ndarray:
    """SPM's columns for one condition: each column of `heights`, which is (event, column), with each function."""
    return modulate(event_responses(onsets, timing, durations, derivatives), heights, orthogonalise)


def event_responses(
    onsets: np.ndarray, timing: Timing, durations: np.ndarray | float, derivatives: Sequence[str]
) -> np.ndarray:
    """(event, function, volume).

    If no event has a duration, they are impulses of unit area; otherwise they are boxcars of unit height.
    """
    step = timing.repetition_time / MICROTIME
    functions = response_basis(step, len(derivatives)) / (1 if np.any(durations) else step)
    first = _round((onsets - (timing.frame_times[0] - REFERENCE_BIN * step)) / step)
    bins = 1 + _round(np.minimum(durations, timing.seconds + RESPONSE_SECONDS) / step)
    # Each event reaches only the few volumes that follow it, and its boxcar sums a stretch of the response.
    volumes = (first // MICROTIME)[:, None] + np.arange((len(functions) + np.max(bins, initial=1)) // MICROTIME + 2)
    ends = volumes * MICROTIME + REFERENCE_BIN - first[:, None] + 1
    sums = np.vstack([np.zeros(functions.shape[1]), functions.cumsum(axis=0)])
    stretches = sums[ends.clip(0, len(functions))] - sums[(ends.T - bins).T.clip(0, len(functions))]
    reached = (volumes >= 0) & (volumes < timing.volumes)
    responses = np.zeros((len(onsets), functions.shape[1], timing.volumes))
    responses[np.nonzero(reached)[0], :, volumes[reached]] = stretches[reached]
    return responses


def modulate(responses: np.ndarray, heights: np.ndarray, orthogonalise: bool) -> np.ndarray:
    """From (..., event, column) heights to (..., volume, column and then function)."""
    heights = orthogonalised(heights) if orthogonalise else heights
    columns = np.tensordot(heights.mT, responses, 1)
    if not orthogonalise and responses.shape[1] > 1:
        columns = orthogonalised(columns.mT).mT
    columns = columns.reshape(*columns.shape[:-3], -1, columns.shape[-1]).mT
    return orthogonalised(columns) if orthogonalise else columns


def _round(values: np.ndarray) -> np.ndarray:
    """As in MATLAB, halves go away from zero."""
    return np.trunc(values + np.copysign(0.5, values)).astype(int)


def cosine_drifts(timing: Timing, cutoff: float) -> np.ndarray:
    """The discrete cosines with periods above `cutoff` seconds, without the constant."""
    n = timing.volumes
    orders = np.arange(1, math.floor(2 * timing.seconds / cutoff) + 1)
    return np.sqrt(2 / n) * np.cos(np.pi * np.outer(2 * np.arange(n) + 1, orders) / (2 * n))
