"""The voxel grid that images lie on."""

from dataclasses import dataclass

import numpy as np
from nibabel import Nifti1Image
from nibabel.affines import voxel_sizes
from nibabel.spatialimages import SpatialImage

from bidsrl.core.problems import refusal


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, ...]
    affine: np.ndarray

    @staticmethod
    def of(image: SpatialImage) -> "Grid":
        return Grid(tuple(image.shape[:3]), np.asarray(image.affine, float))

    @property
    def voxel_size(self) -> np.ndarray:
        return voxel_sizes(self.affine)

    def matches(self, other: "Grid") -> bool:
        # Headers hold affines in single precision.
        return self.shape == other.shape and np.allclose(self.affine, other.affine, rtol=0, atol=1e-3)

    def image(self, volume: np.ndarray) -> Nifti1Image:
        image = Nifti1Image(volume, self.affine)
        image.header.set_xyzt_units("mm", "sec")
        return image

    def mask_image(self, voxels: np.ndarray) -> Nifti1Image:
        volume = np.zeros(self.shape, np.uint8)
        volume.flat[voxels] = 1
        return self.image(volume)

    def require(self, image: SpatialImage) -> None:
        if not self.matches(Grid.of(image)):
            raise refusal(f"The images are on different grids: {self}, and {Grid.of(image)}.", "Resample them.")

    def mask(self, image: SpatialImage) -> np.ndarray:
        self.require(image)
        return np.asarray(image.dataobj).reshape(self.shape) > 0

    def __str__(self) -> str:
        sizes = "×".join(f"{size:.3g}" for size in self.voxel_size)
        corner = ", ".join(f"{place:.4g}" for place in self.affine[:3, 3])
        return f"{'×'.join(map(str, self.shape))} voxels of {sizes} mm from ({corner})"


def unmask(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A volume that is NaN outside the mask, so that nobody can take that for no effect."""
    volume = np.full(mask.shape, np.nan, np.float32)
    volume[mask] = values
    return volume
