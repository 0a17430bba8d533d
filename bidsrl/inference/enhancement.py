"""Threshold-free cluster enhancement."""

from collections.abc import Callable

import numpy as np

from bidsrl.inference.clusters import Threshold


def enhancer(mask: np.ndarray, threshold: Threshold) -> Callable[[np.ndarray], np.ndarray]:
    """A function from the mask's statistics to the magnitudes of their enhancement, in the tested directions."""
    from tfce import tfce

    # The library visits every cell, column by column, so it gets only the box around the mask, in that order.
    voxels = np.argwhere(mask)
    shape = tuple(np.ptp(voxels, axis=0) + 1)
    cells = np.ravel_multi_index(tuple((voxels - voxels.min(axis=0)).T), shape, order="F")
    two_sided = len(threshold.signs) == 2

    def enhance(t: np.ndarray) -> np.ndarray:
        box = np.zeros(np.prod(shape), np.float32)
        box[cells] = t if two_sided else threshold.height(t).clip(min=0)
        enhanced = tfce(box.reshape(shape, order="F"), connectivity=18, two_sided=two_sided)
        return np.abs(enhanced.ravel(order="F")[cells])

    return enhance
