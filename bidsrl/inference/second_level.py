"""A regression of participants' maps, with its random-field and permutation tests."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nibabel.affines import apply_affine
from nibabel.spatialimages import SpatialImage

from bidsrl.core.algebra import basis
from bidsrl.core.grid import Grid, unmask
from bidsrl.core.problems import refusal
from bidsrl.inference.clusters import Clusters, Threshold
from bidsrl.inference.kernels import Lattice
from bidsrl.inference.permutation import FreedmanLane, Permutation, corrected_p, tested_directions
from bidsrl.inference.random_field import Field, Statistic
from bidsrl.inference.smoothness import count_resels, estimate_fwhm, images_for_smoothness
from bidsrl.inference.tables import Tables

BLOCK_VALUES = 2**18


class SecondLevel:
    """Least squares in each voxel. `data` is (participant, voxel of the mask), and `contrast` (row, column).

    `values` are t for a contrast of one row, and else the square root of F.
    """

    def __init__(
        self,
        data: np.ndarray,
        mask: np.ndarray,
        grid: Grid,
        design: np.ndarray,
        contrast: np.ndarray,
        fwhm_voxels: np.ndarray | None = None,
    ) -> None:
        lowest, highest = data.min(axis=0), data.max(axis=0)
        usable = np.isfinite(lowest) & np.isfinite(highest) & (lowest < highest)
        if not usable.any():
            raise refusal("No voxel has a varying value in every image.", "Check the images and the mask.")
        self.mask, self.grid, self.design, self.contrast = mask.copy(), grid, design, contrast
        self.mask[mask] = usable
        self.data = data if usable.all() else data.compress(usable, axis=1)
        found, n = basis(design), len(design)
        self.df = n - found.vectors.shape[1]
        self.statistic = Statistic(self.df, len(contrast))
        tested, kept, width = tested_directions(found, contrast), images_for_smoothness(n), BLOCK_VALUES // n + 1
        self.effect_values, self.values = np.empty((2, usable.sum()))
        standardised = np.empty((len(self.values), len(kept)), np.float32)
        for start in range(0, len(self.values), width):
            span = slice(start, start + width)
            block = self.data[:, span].astype(float)
            coordinates = found.vectors.T @ block
            block -= found.vectors @ coordinates
            sd = np.sqrt(np.einsum("iv,iv->v", block, block) / self.df).clip(min=1e-100)
            scores = tested @ coordinates / sd
            self.values[span] = np.sqrt((scores**2).mean(axis=0)) if self.statistic.is_f else scores[0]
            self.effect_values[span] = contrast[0] @ found.to_coefficients @ coordinates
            standardised[span] = (block[kept] / sd).T
        self.fwhm_voxels = estimate_fwhm(standardised, n / self.df, self.mask) if fwhm_voxels is None else fwhm_voxels
        self.fwhm = self.fwhm_voxels * grid.voxel_size
        self.resels = count_resels(self.mask, self.fwhm_voxels)
        self.lattice = Lattice.of(self.mask)

    def image(self, values: np.ndarray) -> Nifti1Image:
        return self.grid.image(unmask(values, self.mask))

    @cached_property
    def t(self) -> Nifti1Image | None:
        return None if self.statistic.is_f else self.image(self.values)

    @cached_property
    def F(self) -> Nifti1Image:
        return self.image(self.values**2)

    def within(self, region: SpatialImage) -> "SecondLevel":
        """The same test over a small volume. The smoothness stays that of the whole mask."""
        inside = self.grid.mask(region) & self.mask
        if not inside.any():
            raise refusal("The region shares no voxel with the maps.", "Check that it is in their space.")
        data = self.data[:, inside[self.mask]]
        return SecondLevel(data, inside, self.grid, self.design, self.contrast, self.fwhm_voxels)

    def tables(self, p: float, direction: str) -> Tables:
        threshold = Threshold.at(p, self.statistic, direction)
        found = Clusters.of(self.values, threshold, self.lattice)
        maxima = found.local_maxima(self.values, self.lattice)
        places = apply_affine(self.grid.affine, np.argwhere(self.mask)[maxima])
        field = Field(self.statistic, self.resels, len(self.values))
        return Tables(self.values, self.mask, found, maxima, places, threshold, field, self.fwhm_voxels.prod())

    def clusters(
        self, p: float = 0.001, direction: str = "positive", permutation: Permutation | None = None
    ) -> pd.DataFrame:
        """Every cluster. The permutation's columns are filled from one made with the same `p` and `direction`.

        The map has no name here, and is a family of one.
        """
        table = self.tables(p, direction).cluster_table(permutation)
        family = table["p_permutation" if permutation else "p_fwe"]
        return table.assign(p_family=family, glm=None, contrast=None, effect=None)

    def peaks(
        self, p: float = 0.001, direction: str = "positive", permutation: Permutation | None = None
    ) -> pd.DataFrame:
        """Every local maximum of the clusters."""
        return self.tables(p, direction).peak_table(permutation)

    def summary(self, p: float = 0.001, direction: str = "positive", alpha: float = 0.05) -> pd.DataFrame:
        """The set level and the critical values, for each direction."""
        return self.tables(p, direction).summary(alpha)

    def permute(
        self,
        permutations: int = 10_000,
        seed: int = 0,
        tfce: bool = False,
        p: float = 0.001,
        direction: str = "both",
        threads: int | None = None,
        blocks: Sequence[object] | None = None,
        whole_blocks: bool = False,
    ) -> Permutation:
        """Family-wise p-values by voxel, cluster size, cluster mass and, on request, TFCE.

        All arrangements are used where there are no more than `permutations`. With a label for each image in
        `blocks`, images trade places only within their block; with `whole_blocks`, blocks move or flip as one.
        """
        if permutations < 1:
            raise refusal(f"{permutations} permutations were asked for.", "Ask for at least one.")
        threshold = Threshold.at(p, self.statistic, direction)
        enhance = self._enhancer(threshold) if tfce else None

        def maxima(t: np.ndarray) -> list[float]:
            found = Clusters.of(t, threshold, self.lattice)
            enhanced = enhance(t).max() if enhance else 0
            return [threshold.height(t).max(), found.size.max(initial=0), found.mass.max(initial=0), enhanced]

        test = FreedmanLane(self.data, self.design, self.contrast)
        arranged = test.arrange(int(permutations), seed, blocks, whole_blocks)
        voxel, size, mass, enhanced = test.null(arranged, maxima, threads)
        found = Clusters.of(self.values, threshold, self.lattice)
        # An arrangement that only mirrors the effect, such as flipping every sign, ties unless one direction is tested.
        undirected = self.statistic.is_f or len(threshold.signs) == 2
        ties = test.equivalents(arranged) if arranged.exhaustive and undirected else 0
        return Permutation(
            p_voxel=self.image(corrected_p(threshold.height(self.values), voxel)),
            p_size=self.image(found.paint(corrected_p(found.size, size), outside=1)),
            p_mass=self.image(found.paint(corrected_p(found.mass, mass), outside=1)),
            p_tfce=self.image(corrected_p(enhance(self.values), enhanced)) if enhance else None,
            arrangements=len(arranged.order),
            exhaustive=arranged.exhaustive,
            threshold=threshold,
            smallest_p=(1 + ties) / (len(voxel) + 1),
        )

    def _enhancer(self, threshold: Threshold) -> Callable[[np.ndarray], np.ndarray]:
        from tfce import tfce

        # The library visits every cell, column by column, so it gets only the box around the mask, in that order.
        voxels = np.argwhere(self.mask)
        shape = tuple(np.ptp(voxels, axis=0) + 1)
        cells = np.ravel_multi_index(tuple((voxels - voxels.min(axis=0)).T), shape, order="F")

        def enhance(t: np.ndarray) -> np.ndarray:
            box = np.zeros(np.prod(shape), np.float32)
            box[cells] = t if len(threshold.signs) == 2 else threshold.height(t).clip(min=0)
            enhanced = tfce(box.reshape(shape, order="F"), connectivity=18, two_sided=len(threshold.signs) == 2)
            return np.abs(enhanced.ravel(order="F")[cells])

        return enhance
