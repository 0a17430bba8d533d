"""The t maps of a regression without each of its participants."""

from collections.abc import Iterator

import numpy as np

from bidsrl.core.algebra import basis


def t_without_each(data: np.ndarray, design: np.ndarray, contrast: np.ndarray) -> Iterator[np.ndarray]:
    """By taking each row out of the whole fit, which costs far less than fitting again."""
    found = basis(design)
    weights, df = contrast @ found.to_coefficients, len(design) - found.vectors.shape[1] - 1
    coordinates = found.vectors.T @ data
    residuals = data - found.vectors @ coordinates
    effect, squares = weights @ coordinates, (residuals**2).sum(axis=0)
    for row, residual in zip(found.vectors, residuals, strict=True):
        # Someone who alone sets a coefficient has no residual, and takes that coefficient with them.
        pull, spare = weights @ row, max(1 - row @ row, 1e-12)
        variance = (squares - residual**2 / spare).clip(min=1e-100) / df * (weights @ weights + pull**2 / spare)
        yield (effect - pull * residual / spare) / np.sqrt(variance)
