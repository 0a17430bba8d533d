"""Synthetic BOLD images and confounds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nibabel.affines import apply_affine

from bidsrl.core.grid import Grid
from bidsrl.design.convolve import Timing
from bidsrl.glm.smoothing import Smoother
from bidsrl.inputs.confounds import MOTION

# An ellipsoid about the size of the brain in MNI space, in mm.
CENTRE, RADII = np.array([0.0, -16.0, 8.0]), np.array([68.0, 86.0, 62.0])
BASELINE = 800
NOISE = 1.2  # percent of the baseline
AUTOCORRELATION = 0.3
UNSTEADY_VOLUMES = 2


class Brain:
    def __init__(self, voxel_size: float) -> None:
        half = np.ceil(RADII / voxel_size).astype(int) + 1
        affine = np.diag([voxel_size] * 3 + [1.0])
        affine[:3, 3] = CENTRE - half * voxel_size
        self.grid = Grid(tuple((2 * half + 1).tolist()), affine)
        millimetres = apply_affine(affine, np.moveaxis(np.indices(self.grid.shape), 0, -1))
        depth = (((millimetres - CENTRE) / RADII) ** 2).sum(axis=-1)
        self.mask = depth <= 1
        self.millimetres = millimetres[self.mask]
        self.baseline = (BASELINE * (0.8 + 0.3 * depth[self.mask])).astype(np.float32)
        self.smooth = Smoother(self.mask, self.grid.voxel_size, 12)

    def distance(self, centre: Sequence[float] | np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.millimetres - centre, axis=1)

    def blob(self, centre: Sequence[float], fwhm: float) -> np.ndarray:
        return 0.5 ** ((2 * self.distance(centre) / fwhm) ** 2)

    def random_field(self, random: np.random.Generator) -> np.ndarray:
        """Smooth noise of unit SD: how one person's map differs from another's."""
        field = self.smooth(random.standard_normal(self.grid.shape, np.float32))
        return field / field.std()

    def image(self, inside: np.ndarray | bool) -> Nifti1Image:
        volume = np.zeros(self.grid.shape, np.uint8)
        volume[self.mask] = inside
        return self.grid.image(volume)

    def scan(
        self, regressors: np.ndarray, effects: np.ndarray, timing: Timing, random: np.random.Generator
    ) -> tuple[Nifti1Image, pd.DataFrame]:
        """A run in which (volume, regressor) evoke (regressor, voxel) percent, and its confounds."""
        confounds = draw_confounds(timing.volumes, random)
        percent = random.standard_normal((timing.volumes, len(self.baseline)), np.float32)
        percent *= NOISE * np.sqrt(1 - AUTOCORRELATION**2)
        for volume in range(1, timing.volumes):
            percent[volume] += AUTOCORRELATION * percent[volume - 1]
        drift = np.linspace(-1, 1, timing.volumes)
        causes = np.column_stack([regressors, drift, confounds["trans_z"]])
        maps = np.vstack([effects, self.random_field(random), self.random_field(random)])
        percent += causes.astype(np.float32) @ maps.astype(np.float32)
        percent[:UNSTEADY_VOLUMES] += 10
        series = np.zeros((timing.volumes, self.mask.size), np.int16)
        cells = np.ravel_multi_index(np.nonzero(self.mask), self.grid.shape, order="F")
        series[:, cells] = np.rint(self.baseline * (1 + percent / 100))
        image = self.grid.image(series.reshape(-1, *self.grid.shape[::-1]).T)
        image.header.set_zooms((*self.grid.voxel_size, timing.repetition_time))
        return image, confounds


def draw_confounds(volumes: int, random: np.random.Generator) -> pd.DataFrame:
    """A restless head with a rare jerk. Rotations are in radians, and displace at a radius of 50 mm."""
    moves = random.normal(size=(volumes, 6)) * random.lognormal(np.log(0.02), 0.3)
    moves[random.random(volumes) < 0.005] *= 12
    confounds = pd.DataFrame(moves.cumsum(axis=0) / [1, 1, 1, 50, 50, 50], columns=list(MOTION))
    confounds["framewise_displacement"] = np.append(np.nan, np.abs(moves[1:]).sum(axis=1))
    for volume in range(UNSTEADY_VOLUMES):
        confounds[f"non_steady_state_outlier{volume:02d}"] = (np.arange(volumes) == volume) * 1
    return confounds
