"""A regression of participants' maps, and its tests by resampling and by random fields."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nibabel.affines import apply_affine
from nibabel.spatialimages import SpatialImage

from bidsrl.core.algebra import basis
from bidsrl.core.grid import Grid, unmask
from bidsrl.core.problems import refusal
from bidsrl.inference.bootstrap import WildBootstrap, noise_levels, split_design, tested_directions
from bidsrl.inference.clusters import Clusters, Threshold
from bidsrl.inference.enhancement import enhancer
from bidsrl.inference.findings import judge
from bidsrl.inference.flips import Flips
from bidsrl.inference.kernels import Lattice
from bidsrl.inference.null import resample
from bidsrl.inference.random_field import Field, Statistic
from bidsrl.inference.smoothness import count_resels, estimate_fwhm, images_for_smoothness
from bidsrl.inference.tables import Tables
from bidsrl.regression.wald import spans

BLOCK_VALUES = 2**18
RESAMPLES = 10_000
ALPHA = 0.05


@dataclass(frozen=True)
class Permutation:
    """A map's resampling. Its images hold family-wise p-values: 1 outside clusters, and NaN outside the mask."""

    p_voxel: Nifti1Image
    p_size: Nifti1Image
    p_mass: Nifti1Image
    p_tfce: Nifti1Image | None
    arrangements: int  # besides the observed one
    exhaustive: bool
    smallest_p: float
    tables: Tables
    source: np.ndarray  # the values of the map that it was asked of


class SecondLevel:
    """Least squares in each voxel. `data` is (participant, voxel of the mask), and `contrast` (row, column).

    `values` are t for a contrast of one row, and else the square root of F. A small volume takes the smoothness,
    and each participant's level of noise, from the `whole` that it is part of.
    """

    def __init__(
        self,
        data: np.ndarray,
        mask: np.ndarray,
        grid: Grid,
        design: np.ndarray,
        contrast: np.ndarray,
        whole: "SecondLevel | None" = None,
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
        self.scores = np.empty((len(tested), len(self.values)), np.float32)  # the t of each tested direction
        standardised = np.empty((len(self.values), len(kept)), np.float32)
        squares = np.zeros(n)
        for start in range(0, len(self.values), width):
            span = slice(start, start + width)
            block = self.data[:, span].astype(float)
            coordinates = found.vectors.T @ block
            block -= found.vectors @ coordinates
            sd = np.sqrt(np.einsum("iv,iv->v", block, block) / self.df).clip(min=1e-100)
            scores = tested @ coordinates / sd
            self.scores[:, span] = scores
            self.values[span] = np.sqrt((scores**2).mean(axis=0)) if self.statistic.is_f else scores[0]
            self.effect_values[span] = contrast[0] @ found.to_coefficients @ coordinates
            block /= sd
            standardised[span] = block[kept].T
            squares += np.einsum("iv,iv->i", block, block)
        self.whole = whole
        self.fwhm_voxels: np.ndarray = (
            whole.fwhm_voxels if whole else estimate_fwhm(standardised, n / self.df, self.mask)
        )
        self.noise: np.ndarray = whole.noise if whole else noise_levels(squares / len(self.values), found.vectors)
        self.fwhm = self.fwhm_voxels * grid.voxel_size
        self.resels = count_resels(self.mask, self.fwhm_voxels)
        self.lattice = Lattice.of(self.mask)
        self._resampled: dict[tuple[float, str], Tables] = {}

    def image(self, values: np.ndarray) -> Nifti1Image:
        return self.grid.image(unmask(values, self.mask))

    @property
    def t(self) -> Nifti1Image | None:
        return None if self.statistic.is_f else self.image(self.values)

    @property
    def F(self) -> Nifti1Image:
        return self.image(self.values**2)

    def within(self, region: SpatialImage) -> "SecondLevel":
        """The same test over a small volume. The smoothness stays that of the whole mask."""
        inside = self.grid.mask(region) & self.mask
        if not inside.any():
            raise refusal("The region shares no voxel with the maps.", "Check that it is in their space.")
        data = self.data[:, inside[self.mask]]
        return SecondLevel(data, inside, self.grid, self.design, self.contrast, self)

    def within_blocks(self, blocks: Sequence[object]) -> "SecondLevel":
        """The same test with a mean for each block. A test that involves the overall mean stays as it is."""
        labels = self._numbered(blocks)
        nuisance = split_design(self.design, self.contrast)[1]
        members = np.eye(labels.max() + 1)[labels]
        if not spans(nuisance, np.ones((len(labels), 1))) or spans(nuisance, members):
            return self
        design = np.hstack([self.design, members])
        contrast = np.pad(self.contrast, ((0, 0), (0, members.shape[1])))
        found = basis(design)
        if not all(map(found.estimates, contrast)) or found.vectors.shape[1] >= len(design):
            remedy = "For an effect between blocks, flip whole blocks. For one within them, each needs several members."
            raise refusal("The effect cannot be told from the differences between the blocks.", remedy)
        return SecondLevel(self.data, self.mask, self.grid, design, contrast, self.whole)

    def held_to(self, other: "SecondLevel") -> "SecondLevel":
        """The test that an effect is also in `other`: each voxel has the weaker statistic, or 0 if they are opposed.

        It has this one's null, which is conservative, since only one of the two need be without an effect.
        """

        def aligned(values: np.ndarray) -> np.ndarray:
            return np.nan_to_num(unmask(values, other.mask)[self.mask])

        agree = (self.scores * [aligned(scores) for scores in other.scores]).sum(axis=0) > 0
        size = np.minimum(np.abs(self.values), np.abs(aligned(other.values)))
        held = copy(self)
        held.values = np.where(agree, np.copysign(size, self.values), 0)
        held._resampled = {}
        return held

    def tables(self, p: float, direction: str) -> Tables:
        """The clusters and peaks before any resampling, so with random-field p-values alone."""
        threshold = Threshold.at(p, self.statistic, direction)
        found = Clusters.of(self.values, threshold, self.lattice)
        places = apply_affine(self.grid.affine, np.argwhere(self.mask)[found.peaks])
        field = Field(self.statistic, self.resels, len(self.values))
        return Tables(self.values, found, places, threshold, field, self.fwhm_voxels.prod())

    def clusters(
        self, p: float = 0.001, direction: str = "positive", permutation: Permutation | None = None
    ) -> pd.DataFrame:
        """Every cluster, tested by a `permutation` of the same `p` and `direction`, or else by a new one.

        The map has no name here, and is a family of one.
        """
        table = self._tested(p, direction, permutation).clusters
        return judge(table, False, family=1, maps=1, alpha=ALPHA).assign(glm=None, contrast=None, effect=None)

    def peaks(
        self, p: float = 0.001, direction: str = "positive", permutation: Permutation | None = None
    ) -> pd.DataFrame:
        """Every local maximum of the clusters, tested as in `clusters`."""
        return self._tested(p, direction, permutation).peaks.copy()

    def summary(
        self,
        p: float = 0.001,
        direction: str = "positive",
        alpha: float = ALPHA,
        permutation: Permutation | None = None,
    ) -> pd.DataFrame:
        """The set level and the critical values for each direction, tested as in `clusters`."""
        return self._tested(p, direction, permutation).summary(alpha)

    def permute(
        self,
        permutations: int = RESAMPLES,
        seed: int = 0,
        tfce: bool = False,
        p: float = 0.001,
        direction: str = "both",
        threads: int | None = None,
        blocks: Sequence[object] | None = None,
        whole_blocks: bool = False,
    ) -> Permutation:
        """Resample the map by flipping the signs of the null model's residuals.

        That gives family-wise p-values by voxel, cluster size, cluster mass and, on request, TFCE. All flips are used
        where there are no more than `permutations`. With a label for each image in `blocks`, the test is made within
        blocks; or with `whole_blocks`, each block's images flip as one.
        """
        if permutations < 1:
            raise refusal(f"{permutations} permutations were asked for.", "Ask for at least one.")
        if blocks is not None and not whole_blocks:
            blocked = self.within_blocks(blocks).permute(permutations, seed, tfce, p, direction, threads)
            return replace(blocked, source=self.values)

        tables = self.tables(p, direction)
        threshold, found = tables.threshold, tables.found
        enhance = enhancer(self.mask, threshold) if tfce else None
        numbered = None if blocks is None else self._numbered(blocks)
        bootstrap = WildBootstrap(self.data, self.design, self.contrast, self.noise, numbered)
        flips = Flips.draw(bootstrap.units, int(permutations), np.random.default_rng(seed))
        null = resample(bootstrap, flips, self.values, threshold, self.lattice, enhance, threads)

        enhanced = enhance(self.values) if enhance else None
        # Flipping every sign only mirrors the map, so it ties with the observed one unless one direction is tested.
        undirected = self.statistic.is_f or len(threshold.signs) == 2
        ties = int(flips.exhaustive and undirected)
        return Permutation(
            p_voxel=self.image(null.p_familywise("height", threshold.height(self.values))),
            p_size=self.image(found.paint(null.p_familywise("size", found.size), outside=1)),
            p_mass=self.image(found.paint(null.p_familywise("mass", found.mass), outside=1)),
            p_tfce=None if enhanced is None else self.image(null.p_familywise("enhanced", enhanced)),
            arrangements=flips.total,
            exhaustive=flips.exhaustive,
            smallest_p=(1 + ties) / (1 + flips.total),
            tables=replace(tables, null=null, enhanced=enhanced),
            source=self.values,
        )

    def _tested(self, p: float, direction: str, permutation: Permutation | None) -> Tables:
        if permutation is None:
            if (p, direction) not in self._resampled:
                self._resampled[p, direction] = self.permute(p=p, direction=direction).tables
            return self._resampled[p, direction]
        if not np.array_equal(permutation.source, self.values):
            raise refusal("The permutation is of another map.", "Call `permute` on this one.")
        made, asked = permutation.tables.threshold, Threshold.at(p, self.statistic, direction)
        if (made.p, made.signs) != (asked.p, asked.signs):
            raise refusal("The permutation has another p or direction.", "Give both calls the same ones.")
        return permutation.tables

    def _numbered(self, blocks: Sequence[object]) -> np.ndarray:
        labels = pd.factorize(pd.Series(list(blocks)))[0]
        if len(labels) != len(self.design) or (labels < 0).any():
            cause = f"There are {len(self.design)} images and {(labels >= 0).sum()} block labels."
            raise refusal(cause, "Give each image one.")
        return labels
