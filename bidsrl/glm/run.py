"""Generalised least squares for one run, in two passes over its scratch file."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bidsrl.core.algebra import basis
from bidsrl.design.matrix import Design
from bidsrl.glm.noise import Precision, lagged_products, noise_classes, order_for, whitening_filters
from bidsrl.glm.scratch import Scratch
from bidsrl.glm.smoothing import Smoother

NOISE_FWHM = 15  # mm, over which autocorrelations are averaged


@dataclass(frozen=True)
class RunFit:
    """Arrays are over the mask's voxels. They are NaN where a voxel has no signal to scale or to fit."""

    effect: dict[str, np.ndarray]  # in percent of the voxel's mean
    variance: dict[str, np.ndarray]
    df: int
    mean: np.ndarray


def fit_run(series: Scratch, design: Design, mask: np.ndarray, voxel_size: np.ndarray) -> RunFit:
    found = basis(design.table.to_numpy())
    vectors, rank = found.vectors, found.vectors.shape[1]
    df = series.volumes - rank
    contrasts = np.array(list(design.weights.values())) @ found.to_coefficients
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
    classes, observed = noise_classes(_smoothed_autocorrelation(products, usable, mask, voxel_size))
    precision = Precision(whitening_filters(observed, vectors))
    applied = precision.apply(vectors)
    covariance = np.linalg.inv(np.tensordot(precision.weights.T, vectors.T @ applied, 1))
    unit_variance = ((contrasts @ covariance) * contrasts).sum(axis=-1).T
    operators = applied.transpose(0, 2, 1).reshape(-1, series.volumes).astype(np.float32)
    covariance, all_weights = covariance.astype(np.float32), precision.weights.astype(np.float32)

    effect, noise = np.empty((len(contrasts), series.voxels), np.float32), np.empty_like(mean)
    for span, coordinates, residuals in least_squares():
        # The generalised fit is the ordinary one plus the generalised fit of its residuals.
        weights = all_weights[:, classes[span]]
        score = np.einsum("ov,orv->vr", weights, (operators @ residuals).reshape(len(weights), rank, -1))
        update = np.einsum("vrs,vs->vr", covariance[classes[span]], score)
        effect[:, span] = contrasts @ (coordinates + update.T)
        noise[span] = (weights * precision.squares(residuals)).sum(axis=0) - (score * update).sum(axis=1)
    percent = 100 / np.where(usable, mean, np.nan)
    variance = unit_variance.astype(np.float32)[:, classes] * (noise / df * percent**2)
    labels = design.weights
    return RunFit(dict(zip(labels, effect * percent, strict=True)), dict(zip(labels, variance, strict=True)), df, mean)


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
