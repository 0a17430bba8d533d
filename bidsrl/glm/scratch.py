"""A run's masked time series on disk: written a few volumes at a time, read a block of voxels at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

BLOCK_VALUES = 2**19  # a block and its temporaries stay in the processor's cache
BUFFERED_VOLUMES = 32
BYTES = np.dtype(np.float32).itemsize


class Scratch:
    """Each block of voxels is contiguous in `file`. Memory does not grow with the number of volumes."""

    def __init__(self, file: BinaryIO, volumes: int, voxels: int) -> None:
        self.file, self.volumes, self.voxels = file, volumes, voxels
        width = max(BLOCK_VALUES // volumes, 64)
        self.spans = [slice(start, min(start + width, voxels)) for start in range(0, voxels, width)]
        self.pending: list[np.ndarray] = []
        self.written = 0

    def append(self, values: np.ndarray) -> None:
        self.pending.append(values)
        if len(self.pending) < min(BUFFERED_VOLUMES, self.volumes - self.written):
            return
        for span in self.spans:
            self.file.seek(BYTES * (span.start * self.volumes + self.written * (span.stop - span.start)))
            self.file.write(np.concatenate([volume[span] for volume in self.pending], dtype=np.float32).data)
        self.written += len(self.pending)
        self.pending.clear()

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The voxels of each block, and its (volume, voxel) values."""
        return ((span, self._read(span)) for span in self.spans)

    def of(self, voxels: np.ndarray) -> np.ndarray:
        """The (volume, voxel) values of some voxels, given in ascending order."""
        parts = [np.empty((self.volumes, 0), np.float32)]
        for span in self.spans:
            if len(own := voxels[slice(*np.searchsorted(voxels, [span.start, span.stop]))]):
                parts.append(self._read(span)[:, own - span.start])
        return np.hstack(parts)

    def _read(self, span: slice) -> np.ndarray:
        block = np.empty((self.volumes, span.stop - span.start), np.float32)
        self.file.seek(BYTES * span.start * self.volumes)
        self.file.readinto(block.data)  # type: ignore[attr-defined]
        return block
