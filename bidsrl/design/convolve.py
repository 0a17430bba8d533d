"""SPM's canonical response, stick regressors and high-pass filter."""

import math
from dataclasses import dataclass

import numpy as np

MICROTIME = 16  # bins per volume
REFERENCE_BIN = 7  # the bin that SPM samples: the middle of the volume
RESPONSE_SECONDS = 32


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


def canonical_response(step: float) -> np.ndarray:
    """The difference of two gamma densities, sampled every `step` seconds and summing to 1."""
    time = np.arange(math.floor(RESPONSE_SECONDS / step) + 1) * step
    response = np.exp(-time) * (time**5 / math.gamma(6) - time**15 / math.gamma(16) / 6)
    return response / response.sum()


def convolve(onsets: np.ndarray, heights: np.ndarray, timing: Timing) -> np.ndarray:
    """The response to impulses of unit area times `heights`, which is (event, column), at each volume."""
    step = timing.repetition_time / MICROTIME
    response = canonical_response(step) / step
    position = (onsets - (timing.frame_times[0] - REFERENCE_BIN * step)) / step
    bins = np.trunc(position + np.copysign(0.5, position)).astype(int)  # halves round away from zero
    # Each event reaches only the few volumes that follow it.
    volumes = (bins // MICROTIME)[:, None] + np.arange(len(response) // MICROTIME + 2)
    lags = volumes * MICROTIME + REFERENCE_BIN - bins[:, None]
    reached = (lags >= 0) & (lags < len(response)) & (volumes >= 0) & (volumes < timing.volumes)
    columns = np.zeros((timing.volumes, heights.shape[1]))
    np.add.at(columns, volumes[reached], response[lags[reached], None] * heights[np.nonzero(reached)[0]])
    return columns


def cosine_drifts(timing: Timing, cutoff: float) -> np.ndarray:
    """The discrete cosines with periods above `cutoff` seconds, without the constant."""
    n = timing.volumes
    orders = np.arange(1, math.floor(2 * timing.seconds / cutoff) + 1)
    return np.sqrt(2 / n) * np.cos(np.pi * np.outer(2 * np.arange(n) + 1, orders) / (2 * n))
