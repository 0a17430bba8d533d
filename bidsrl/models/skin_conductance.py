"""Score skin conductance responses."""

import numpy as np
from scipy import ndimage, signal

LATENCY = (0.5, 4.5)  # seconds after an event, within which its response starts
LONGEST_RISE = 6.0  # seconds
LONGEST_BRIDGED_GAP = 1.0  # seconds
LOW_PASS = 2.0  # Hz; above a response's own frequencies, so that only noise, which would split a rise, is lost


def amplitudes(trace: np.ndarray, rate: float, onsets: np.ndarray, threshold: float) -> np.ndarray:
    """For each onset, in seconds from the first sample: the base-to-peak size of the largest rise that it starts.

    One under the threshold is 0. It is NaN where the recording is missing for part of the time that it could take.
    """
    missing, samples = np.isnan(trace), np.arange(len(trace))
    scores = np.full(len(onsets), np.nan)
    if (~missing).sum() < 2 * rate:
        return scores
    gaps, _ = ndimage.label(missing)
    lost = missing & (np.bincount(gaps) > LONGEST_BRIDGED_GAP * rate)[gaps]
    smooth = np.interp(samples, samples[~missing], trace[~missing])
    if rate > 4 * LOW_PASS:
        smooth = signal.sosfiltfilt(signal.bessel(2, LOW_PASS, fs=rate, norm="mag", output="sos"), smooth)
    # A rise starts at a trough, or where a flat stretch ends; a creep of under a quarter of the threshold a
    # second counts as flat, so that a drifting baseline does not hide the response that rides on it.
    rising = np.diff(smooth) * rate > threshold / 4
    edges = np.diff(rising.astype(int), prepend=0, append=0)
    starts, peaks = np.flatnonzero(edges == 1), np.flatnonzero(edges == -1)
    sizes = smooth[np.minimum(peaks, starts + round(LONGEST_RISE * rate))] - smooth[starts]
    for index in np.flatnonzero(~np.isnan(onsets)):
        first, last = (round((onsets[index] + latency) * rate) for latency in LATENCY)
        within = slice(*np.searchsorted(starts, [first, last + 1]))
        end = max(last, peaks[within].max(initial=0))
        if first > 0 and end < len(trace) and not lost[first : end + 1].any():
            scores[index] = sizes[within].max(initial=0)
    return np.where(scores < threshold, 0, scores)
