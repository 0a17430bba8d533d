"""Cut images along the axes of their space, however their voxels are stored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import io_orientation
from scipy import ndimage

from bidsrl.core.grid import Grid
from bidsrl.report import pixels
from bidsrl.report.drawing import Span


@dataclass(frozen=True)
class Box:
    """A grid whose axes run right, forward and up."""

    first: np.ndarray  # the centre of the first voxel, in mm
    step: np.ndarray
    shape: np.ndarray

    @staticmethod
    def around(inside: np.ndarray, grid: Grid) -> "Box":
        """With a margin of one voxel. Unless the grid is oblique, the box's voxels are among its own."""
        used = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        ends = np.stack(np.meshgrid(*((own[0] - 1, own[-1] + 1) for own in used)), axis=-1).reshape(-1, 3)
        corners = apply_affine(grid.affine, ends)
        step = grid.voxel_size[np.argsort(io_orientation(grid.affine)[:, 0])]
        return Box(corners.min(axis=0), step, (np.ptp(corners, axis=0) / step).round().astype(int) + 1)

    @property
    def grid(self) -> Grid:
        return Grid(tuple(self.shape.tolist()), from_matvec(np.diag(self.step), self.first))

    @property
    def size(self) -> np.ndarray:
        return self.shape * self.step

    def edges(self, axis: int) -> Span:
        low = self.first[axis] - self.step[axis] / 2
        return low, low + self.size[axis]

    def nearest(self, axis: int, millimetres: float) -> float:
        """The place of the nearest slice."""
        return self.first[axis] + self.step[axis] * round((millimetres - self.first[axis]) / self.step[axis])

    def cut(self, axis: int, millimetres: float, finer: int = 1) -> "Box":
        """One slice, with each voxel split `finer` times each way."""
        first = self.first - self.step / 2 + self.step / finer / 2
        hidden = np.arange(3) == axis
        return Box(np.where(hidden, millimetres, first), self.step / finer, np.where(hidden, 1, self.shape * finer))


@dataclass(frozen=True)
class Volume:
    values: np.ndarray
    grid: Grid

    def on(self, grid: Grid) -> np.ndarray:
        """By nearest neighbour; missing beyond the image."""
        to_own = np.linalg.inv(self.grid.affine) @ grid.affine
        return ndimage.affine_transform(
            self.values, to_own, output_shape=grid.shape, output=np.float32, order=0, mode="grid-constant", cval=np.nan
        )

    def plane(self, box: Box, axis: int, millimetres: float, finer: int = 1) -> np.ndarray:
        return self.on(box.cut(axis, millimetres, finer).grid).squeeze(axis)


@dataclass(frozen=True)
class Backdrop(Volume):
    """An image to draw on, and the part of it that is shown."""

    box: Box
    name: str  # for captions

    @cached_property
    def white(self) -> float:
        return pixels.brightest(self.values)

    def greys(self, axis: int, millimetres: float, finer: int = 1) -> np.ndarray:
        return pixels.greys(self.plane(self.box, axis, millimetres, finer), self.white)
