"""A regression of participants' maps, with its random-field and permutation tests."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nibabel.affines import apply_affine
from nibabel.spatialimages import SpatialImage

from bidsrl.core.algebra import basis
from bidsrl.core.grid import Grid, unmask
from bidsrl.core.problems import check_columns, listing, refusal
from bidsrl.inference.clusters import Clusters, Threshold
from bidsrl.inference.kernels import Lattice
from bidsrl.inference.permutation import FreedmanLane, Permutation, corrected_p
from bidsrl.inference.random_field import Field, count_resels, estimate_fwhm, false_discovery
from bidsrl.regression.matrix import check_estimable

BLOCK = 4096


class SecondLevel:
    """Least squares in each voxel. `data` is (participant, voxel of the mask)."""

    def __init__(
        self, data: np.ndarray, mask: np.ndarray, grid: Grid, design: np.ndarray, contrast: np.ndarray
    ) -> None:
        usable = np.isfinite(data).all(axis=0) & (data != data[0]).any(axis=0)
        if not usable.any():
            raise refusal("No voxel has a varying value in every image.", "Check the images and the mask.")
        self.mask, self.grid, self.design, self.contrast = mask.copy(), grid, design, contrast
        self.mask[mask] = usable
        self.data = data if usable.all() else data[:, usable]
        found = basis(design)
        self.df = len(design) - found.vectors.shape[1]
        weights = contrast @ found.to_coefficients
        self.effect_values, sd = np.empty((2, usable.sum()))
        standardised = np.empty(self.data.shape, np.float32)
        for start in range(0, len(sd), BLOCK):
            span = slice(start, start + BLOCK)
            block = self.data[:, span].astype(float)
            coordinates = found.vectors.T @ block
            block -= found.vectors @ coordinates
            self.effect_values[span] = weights @ coordinates
            sd[span] = np.sqrt(np.einsum("iv,iv->v", block, block) / self.df).clip(min=1e-100)
            standardised[:, span] = block / sd[span]
        self.t_values = self.effect_values / (sd * np.linalg.norm(weights))
        self.fwhm_voxels = estimate_fwhm(standardised, self.df, self.mask)
        self.fwhm = self.fwhm_voxels * grid.voxel_size
        self.resels = count_resels(self.mask, self.fwhm_voxels)
        self.lattice = Lattice.of(self.mask)

    def image(self, values: np.ndarray) -> Nifti1Image:
        return self.grid.image(unmask(values, self.mask))

    @cached_property
    def t(self) -> Nifti1Image:
        return self.image(self.t_values)

    def clusters(
        self, p: float = 0.001, direction: str = "positive", permutation: Permutation | None = None
    ) -> pd.DataFrame:
        """Every cluster, by direction and then descending peak. Its index is its number in `labels`.

        With both directions each is a family of its own, and `p_fwe` and `q_fdr` are doubled.
        `p_permutation` is filled from a `permutation` made with the same `p` and `direction`.
        """
        threshold = Threshold.at(p, self.df, direction)
        found = Clusters.of(self.t_values, threshold, self.lattice)
        if permutation and permutation.threshold != threshold:
            raise refusal("The permutation has another p or direction.", "Give both calls the same ones.")
        peaks = found.peaks(self.t_values)
        field = Field(self.df, self.resels)
        uncorrected = field.p_extent(found.size / self.fwhm_voxels.prod(), threshold.t)
        q = np.empty_like(uncorrected)
        for sign in threshold.signs:
            q[found.sign == sign] = false_discovery(uncorrected[found.sign == sign])
        x, y, z = apply_affine(self.grid.affine, np.argwhere(self.mask)[peaks]).T
        table = pd.DataFrame(
            {
                "direction": np.where(found.sign > 0, "positive", "negative"),
                "size": found.size,
                "peak_t": self.t_values[peaks],
                "x": x,
                "y": y,
                "z": z,
                "p_uncorrected": uncorrected,
                "p_fwe": (len(threshold.signs) * field.p_familywise(uncorrected, threshold.t)).clip(max=1),
                "q_fdr": (len(threshold.signs) * q).clip(max=1),
                "p_permutation": np.nan,
            },
            pd.RangeIndex(1, len(peaks) + 1),
        )
        if permutation:
            table["p_permutation"] = np.asarray(permutation.p_mass.dataobj)[self.mask][peaks]
        return table.iloc[np.lexsort((-table["peak_t"].abs(), -found.sign))]

    def labels(self, p: float = 0.001, direction: str = "positive") -> np.ndarray:
        """Each mask voxel's cluster number; 0 outside clusters."""
        return Clusters.of(self.t_values, Threshold.at(p, self.df, direction), self.lattice).labels

    def permute(
        self,
        permutations: int = 10_000,
        seed: int = 0,
        tfce: bool = False,
        p: float = 0.001,
        direction: str = "both",
        threads: int | None = None,
    ) -> Permutation:
        """Family-wise p-values by voxel, cluster size, cluster mass and, on request, TFCE.

        All arrangements are used where there are no more than `permutations`.
        """
        if permutations < 1:
            raise refusal(f"{permutations} permutations were asked for.", "Ask for at least one.")
        threshold = Threshold.at(p, self.df, direction)

        def maxima(t: np.ndarray) -> list[float]:
            found = Clusters.of(t, threshold, self.lattice)
            enhanced = self._enhance(t, threshold).max() if tfce else 0
            return [threshold.height(t).max(), found.size.max(initial=0), found.mass.max(initial=0), enhanced]

        test = FreedmanLane(self.data, self.design, self.contrast)
        arranged = test.arrange(int(permutations), seed)
        voxel, size, mass, enhanced = test.null(arranged, maxima, threads)
        found = Clusters.of(self.t_values, threshold, self.lattice)
        return Permutation(
            p_voxel=self.image(corrected_p(threshold.height(self.t_values), voxel)),
            p_size=self.image(found.paint(corrected_p(found.size, size), outside=1)),
            p_mass=self.image(found.paint(corrected_p(found.mass, mass), outside=1)),
            p_tfce=self.image(corrected_p(self._enhance(self.t_values, threshold), enhanced)) if tfce else None,
            arrangements=len(arranged.order),
            exhaustive=arranged.exhaustive,
            threshold=threshold,
            # Flipping every sign mirrors the map, so with both directions it always ties with the observed one.
            smallest_p=(len(threshold.signs) if arranged.exhaustive and not test.shuffled else 1) / (len(voxel) + 1),
        )

    def _enhance(self, t: np.ndarray, threshold: Threshold) -> np.ndarray:
        from tfce import tfce

        volume = np.zeros(self.mask.shape, np.float32)
        volume[self.mask] = threshold.signs[0] * t
        return np.abs(tfce(volume, connectivity=18, two_sided=len(threshold.signs) == 2)[self.mask])


def second_level(
    images: SpatialImage | Sequence[SpatialImage],
    design: pd.DataFrame,
    contrast: Sequence[float] | Mapping[str, float],
    mask: SpatialImage | None = None,
) -> SecondLevel:
    """Regress images, a list or one 4D image, on `design`, which is used as given and in the same order.

    Voxels that are not finite in every image, or the same in all, leave the mask. Without a mask, so do
    those that are 0 in any image, which is how most tools mark the outside of the brain.
    """
    listed = [images] if isinstance(images, SpatialImage) else list(images)
    design = pd.DataFrame(design)
    if not listed or not all(isinstance(image, SpatialImage) for image in listed):
        raise refusal("The images are not nibabel images.", "Open files with nibabel.load.")
    if isinstance(contrast, Mapping | pd.Series):
        check_columns(list(contrast.keys()), list(design))
        contrast = [contrast.get(name, 0) for name in design]
    weights = np.asarray(contrast, float)
    grid = Grid.of(listed[0])
    for image in [*listed, *([mask] if mask is not None else [])]:
        if not grid.matches(Grid.of(image)):
            raise refusal(f"The images are on different grids: {grid}, and {Grid.of(image)}.", "Resample them.")
    inside = np.ones(grid.shape, bool) if mask is None else np.asarray(mask.dataobj).reshape(grid.shape) > 0
    data = np.vstack([np.asarray(image.dataobj).reshape(*grid.shape, -1)[inside].T for image in listed])
    if mask is None:
        inside = (data != 0).all(axis=0).reshape(grid.shape)
        data = data[:, inside.ravel()]
    if len(data) != len(design):
        raise refusal(f"There are {len(data)} images and {len(design)} design rows.", "Give a row per image.")
    if len(bad := design.columns[~np.isfinite(design.apply(pd.to_numeric, errors="coerce").astype(float)).all()]):
        raise refusal(f"The design's {listing(bad)} is not all numbers.", "Code it, and drop incomplete rows.")
    if weights.shape != design.shape[1:] or not weights.any():
        raise refusal(f"The contrast is {contrast}.", f"Give a weight for each of {listing(design)}, not all 0.")
    check_estimable(design)
    return SecondLevel(data, inside, grid, design.to_numpy(float), weights)
