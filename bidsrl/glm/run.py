"""Generalised least squares for one run, in two passes over its scratch file."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bidsrl.design.matrix import Design
from bidsrl.glm.noise import Precision, lagged_products, noise_classes, order_for, whiten, whitening_filters
from bidsrl.glm.scratch import Scratch
from bidsrl.glm.smoothing import Smoother

NOISE_FWHM = 15  # mm, over which autocorrelations are averaged
SAMPLED_VOXELS = 256  # whose residuals are kept, for their spectrum


@dataclass(frozen=True)
class RunEstimates:
    """Arrays over voxels are NaN where a voxel has no signal to scale or to fit."""

    parts: list[Hashable]
    effect: np.ndarray  # (part, voxel), in percent of the voxel's mean
    noise: np.ndarray  # each voxel's factor on the covariance of its class
    classes: np.ndarray
    covariance: np.ndarray  # (class, part, part)

    def estimates(self, parts: Sequence[Hashable], span: slice) -> tuple[np.ndarray, np.ndarray]:
        """The (voxel, part) effects, and their (voxel, part, part) precision."""
        rows = np.array([self.parts.index(part) for part in parts])
        precision = np.linalg.inv(self.covariance[:, rows[:, None], rows])
        return self.effect[rows, span].T, precision[self.classes[span]] / self.noise[span, None, None]


@dataclass(frozen=True)
class RunFit(RunEstimates):
    df: int
    mean: np.ndarray
    tsnr: np.ndarray
    residuals: np.ndarray  # (before or after whitening, volume, sampled voxel)


def fit_run(
    series: Scratch, design: Design, parts: Mapping[Any, np.ndarray], mask: np.ndarray, voxel_size: np.ndarray
) -> RunFit:
    """`parts` are the weights of the combinations of columns to estimate."""
    vectors, rank = design.basis.vectors, design.basis.vectors.shape[1]
    df = series.volumes - rank
    contrasts = np.array(list(parts.values())) @ design.basis.to_coefficients
    mean = np.empty(series.voxels, np.float32)

    def least_squares() -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each block's coordinates and residuals. Centring first is what makes single precision enough."""
        single, kept = (vectors.astype(np.float32), (~design.censored / (~design.censored).sum()).astype(np.float32))
        for span, block in series.blocks():
            mean[span] = kept @ block
            block -= mean[span]
            block[design.censored] = 0
            coordinates = single.T @ block
            block -= single @ coordinates
            yield span, coordinates, block

    order = order_for(design.timing.repetition_time)
    products = np.hstack([lagged_products(residuals, order) for _, _, residuals in least_squares()])
    usable = (mean > 0) & (products[0] > df * (1e-6 * mean) ** 2)
    classes, observed = noise_classes(_smoothed_autocorrelation(products, usable, mask, voxel_size), rank)
    taps = whitening_filters(observed, vectors)
    precision = Precision(taps)
    information = np.array([vectors.T @ applied for applied in precision.apply(vectors)])
    covariance = np.linalg.inv(np.tensordot(precision.weights.T, information, 1))
    unit_covariance = contrasts @ covariance @ contrasts.T
    operators = np.hstack(list(precision.apply(vectors.astype(np.float32)))).T
    covariance, all_weights = covariance.astype(np.float32), precision.weights.astype(np.float32)

    effect, noise = np.empty((len(contrasts), series.voxels), np.float32), np.empty_like(mean)
    sampled, samples = np.zeros_like(usable), []
    sampled[np.flatnonzero(usable)[:: max(usable.sum() // SAMPLED_VOXELS, 1)]] = True
    for span, coordinates, residuals in least_squares():
        # The generalised fit is the ordinary one plus the generalised fit of its residuals.
        weights = all_weights[:, classes[span]]
        score = np.einsum("ov,orv->vr", weights, (operators @ residuals).reshape(len(weights), rank, -1))
        update = np.einsum("vrs,vs->vr", covariance[classes[span]], score)
        effect[:, span] = contrasts @ (coordinates + update.T)
        noise[span] = (weights * precision.squares(residuals)).sum(axis=0) - (score * update).sum(axis=1)
        before = residuals[:, sampled[span]]
        samples.append(
            [before, whiten(before - vectors @ update[sampled[span]].T, taps[:, classes[span][sampled[span]]])]
        )
    percent = 100 / np.where(usable, mean, np.nan)
    noise *= percent**2 / df
    tsnr = np.where(usable, mean, np.nan) / np.sqrt(products[0] / df)
    kept = np.concatenate(samples, axis=-1, dtype=np.float32)
    return RunFit(list(parts), effect * percent, noise, classes.astype(np.int16), unit_covariance, df, mean, tsnr, kept)


def _smoothed_autocorrelation(
    products: np.ndarray, usable: np.ndarray, mask: np.ndarray, voxel_size: np.ndarray
) -> np.ndarray:
    autocorrelation = np.zeros_like(products[1:])
    if usable.any():
        inside, volume = np.zeros_like(mask), np.zeros(mask.shape, np.float32)
        inside[mask] = usable
        smooth = Smoother(inside, voxel_size, NOISE_FWHM)
        for smoothed, lagged in zip(autocorrelation, products[1:], strict=True):
            volume[inside] = lagged[usable] / products[0, usable]
            smoothed[usable] = smooth(volume)
    return autocorrelation
