"""Autoregressive noise, estimated from residuals without their bias (Worsley et al. 2002, NeuroImage 15:1)."""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

FEWEST_CLASSES, MOST_CLASSES, COVARIANCE_VALUES = 64, 2048, 2**23
SETTLED = 1e-6  # of an autocorrelation
LONGEST_LAG = 40  # beyond it, the autocorrelation is taken as 0 when predicting the residuals' bias


def order_for(repetition_time: float) -> int:
    """Enough lags to span about two seconds."""
    return min(math.ceil(1.9 / repetition_time), 4)


def lagged_products(residuals: np.ndarray, order: int) -> np.ndarray:
    """(lag, voxel): the sums of each residual times the one `lag` later, for lags from 0."""
    n = len(residuals)
    return np.array([np.einsum("tv,tv->v", residuals[: n - lag], residuals[lag:]) for lag in range(order + 1)])


def noise_classes(autocorrelation: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Group voxels of nearly equal (lag, voxel) autocorrelation: each voxel's class, and the class means."""
    # Each class has a covariance of the design's coefficients, and a long run has many of those.
    width, most = 0.01, np.clip(COVARIANCE_VALUES // rank**2, FEWEST_CLASSES, MOST_CLASSES)
    while True:
        bins = np.floor((autocorrelation + 1) / width).astype(np.int64).clip(0, 255)
        _, classes, counts = np.unique(256 ** np.arange(len(bins)) @ bins, return_inverse=True, return_counts=True)
        if len(counts) <= most:
            return classes, np.array([np.bincount(classes, lag) / counts for lag in autocorrelation])
        width *= 1.25


def whitening_filters(observed: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(tap, class): the filters of the AR processes whose residuals on `vectors` would show `observed`.

    Regression removes slow noise, so residuals are less autocorrelated than the noise is. Their expected
    lagged products are linear in the noise's autocovariances, and this inverts that relation.
    """
    order = len(observed)
    bias = _expected_products(vectors, order, min(LONGEST_LAG, len(vectors) // 2))
    # A sample autocorrelation is itself biased toward zero, by about twice its size over the sample's.
    observed = observed * (1 + 2 / (len(vectors) - vectors.shape[1]))
    correlation = observed
    for _ in range(30):
        taps, sequence = _levinson(correlation, bias.shape[1])
        expected = bias @ sequence
        if np.abs(error := observed - expected[1:] / expected[0]).max() < SETTLED:
            break
        correlation = sequence[1 : order + 1] + error
    return taps


def whiten(series: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter each (time, voxel) series by its (tap, voxel) filter."""
    whitened = np.zeros_like(series)
    for lag, tap in enumerate(taps):
        whitened[lag:] += tap * series[: len(series) - lag]
    return whitened


def _expected_products(vectors: np.ndarray, order: int, lags: int) -> np.ndarray:
    """M such that the residuals' lagged products are expected to be M @ the noise's autocovariances."""
    n = len(vectors)

    def shifted(lag: int) -> np.ndarray:
        both = np.zeros_like(vectors)
        both[lag:] += vectors[: n - lag]
        both[: n - lag] += vectors[lag:]
        return both

    # tr(R A R B) for R = I − QQᵀ, expanded so that no n × n matrix is formed.
    measured = np.array([shifted(lag) / 2 for lag in range(order + 1)])
    projected = vectors.T @ measured
    matrix = np.zeros((order + 1, lags + 1))
    for lag in range(lags + 1):
        noise = shifted(lag) if lag else vectors
        matrix[:, lag] = np.tensordot(projected, vectors.T @ noise) - 2 * np.tensordot(measured, noise)
    diagonal = np.arange(order + 1)
    matrix[diagonal, diagonal] += n - diagonal
    return matrix


def _levinson(correlation: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest stationary AR filter, and its autocorrelations at lags 0 to `length` − 1."""
    taps = np.ones((1, correlation.shape[1]))
    sequence, innovation = [taps[0]], taps[0]
    for lag in range(1, length):
        predicted = -sum(tap * earlier for tap, earlier in zip(taps[1:], sequence[::-1], strict=False))
        if lag <= len(correlation):
            partial = ((correlation[lag - 1] - predicted) / innovation).clip(-0.98, 0.98)
            predicted = predicted + partial * innovation
            taps = np.pad(taps, ((0, 1), (0, 0)))
            taps, innovation = taps - partial * taps[::-1], innovation * (1 - partial**2)
        sequence.append(predicted)
    return taps, np.array(sequence)


class Precision:
    """The exact inverse covariance of AR noise, as a weighted sum of fixed shift operators.

    xᵀV⁻¹y = Σ taps[j] taps[k] x[j:n−k] · y[k:n−j], so a voxel needs no whitened copy of the design.
    """

    def __init__(self, taps: np.ndarray) -> None:
        self.pairs = list(combinations_with_replacement(range(len(taps)), 2))
        self.weights = np.array([taps[j] * taps[k] for j, k in self.pairs])  # (operator, class)

    def apply(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        """Each operator applied to the (time, column) array."""
        n = len(columns)
        for j, k in self.pairs:
            applied = np.zeros_like(columns)
            for first, second in {(j, k), (k, j)}:
                applied[first : n - second] += columns[second : n - first]
            yield applied

    def squares(self, series: np.ndarray) -> np.ndarray:
        """(operator, voxel): each operator's quadratic form of each series."""
        n = len(series)
        products = [np.einsum("tv,tv->v", series[j : n - k], series[k : n - j]) for j, k in self.pairs]
        return np.array([product * (1 + (j != k)) for product, (j, k) in zip(products, self.pairs, strict=True)])
