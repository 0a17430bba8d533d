"""Gaussian smoothing that stays inside a mask."""

import numpy as np

FWHM_PER_SD = np.sqrt(8 * np.log(2))


class Smoother:
    """Maps a volume to its smoothed values inside the mask: a weighted mean of voxels in the mask only.

    The kernel is separable, so this is three small matrix products over the mask's bounding box.
    """

    def __init__(self, mask: np.ndarray, voxel_size: np.ndarray, fwhm: float) -> None:
        self.box = tuple(slice(axis.min(), axis.max() + 1) for axis in np.nonzero(mask))
        self.inside = np.ascontiguousarray(mask[self.box])
        self.cells = np.flatnonzero(self.inside)
        self.kernels = [
            _kernel(length, fwhm / FWHM_PER_SD / size)
            for length, size in zip(self.inside.shape, voxel_size, strict=True)
            if fwhm > 0
        ]
        self.weight = self._blur(self.inside.astype(np.float32))

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        boxed = np.zeros(self.inside.shape, np.float32)
        np.copyto(boxed, volume[self.box], where=self.inside)
        return self._blur(boxed) / self.weight

    def _blur(self, boxed: np.ndarray) -> np.ndarray:
        # Each product blurs the first axis and moves it to the back, so three restore the order.
        for kernel in self.kernels:
            boxed = boxed.reshape(len(kernel), -1).T @ kernel
        return boxed.ravel()[self.cells]


def _kernel(length: int, sd: float) -> np.ndarray:
    distance = np.subtract.outer(np.arange(length), np.arange(length))
    # The cut keeps subnormal numbers, which are slow, out of the products.
    return (np.exp(-0.5 * (distance / sd) ** 2) * (np.abs(distance) <= 4 * sd + 0.5)).astype(np.float32)
