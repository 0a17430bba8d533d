"""What clusters and peaks look like with no effect, and the p-values that follow."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidsrl.core.machine import thread_pool
from bidsrl.inference.bootstrap import WildBootstrap
from bidsrl.inference.clusters import Clusters, Threshold
from bidsrl.inference.flips import Flips
from bidsrl.inference.kernels import Lattice

TIE = 1e-5  # resampled statistics are in single precision; one this near the observed is equal to it

# A row for each resample. The first four are its largest; the others count by direction, positive first.
RESAMPLE = np.dtype(
    [("height", float), ("size", int), ("mass", float), ("enhanced", float), ("clusters", int, 2), ("voxels", int, 2)]
)


@dataclass(frozen=True)
class Null:
    resamples: np.ndarray  # of RESAMPLE
    p_cluster: np.ndarray  # for each observed cluster, the share of all null clusters that are as large
    p_peak: np.ndarray  # for each observed peak, the share of all null peaks that are as high

    def p_familywise(self, statistic: str, observed: np.ndarray) -> np.ndarray:
        """The share of resamples whose largest `statistic` reaches each observed one."""
        return (1 + _reaching(observed, self.resamples[statistic])) / (1 + len(self.resamples))

    def critical_height(self, alpha: float) -> float:
        """The height above which a voxel's family-wise p is at most `alpha`; infinite if none can be."""
        rank = math.floor(alpha * (1 + len(self.resamples)) + TIE)
        return float(np.sort(self.resamples["height"])[-rank]) if rank else np.inf

    def counts(self, name: str, sign: float) -> np.ndarray:
        """Each resample's clusters, or their voxels, in one direction."""
        return self.resamples[name][:, int(sign < 0)]


def resample(
    bootstrap: WildBootstrap,
    flips: Flips,
    observed: np.ndarray,
    threshold: Threshold,
    lattice: Lattice,
    enhance: Callable[[np.ndarray], np.ndarray] | None,
    threads: int | None,
) -> Null:
    """Find the clusters and peaks of every resample, and set those of the `observed` map among them."""
    found = Clusters.of(observed, threshold, lattice)

    def run_batch(batch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        maps = bootstrap.t_maps(flips, batch)
        if flips.exhaustive and batch == len(flips.signs) - 1:
            # The last flips everyone. As the observed map stands in for flipping nobody, its mirror does for this.
            maps[-1] = observed if bootstrap.rows > 1 else -observed
        rows = np.zeros(len(maps), RESAMPLE)
        sizes, peaks = [], []
        for flip, t in enumerate(maps):
            clusters = Clusters.of(t, threshold, lattice)
            sizes.append(clusters.sign * clusters.size)
            peaks.append(t[clusters.peaks])
            rows["height"][flip] = threshold.height(t[clusters.peaks] if len(clusters.peaks) else t).max()
            rows["mass"][flip] = clusters.mass.max(initial=0)
            rows["enhanced"][flip] = enhance(t).max() if enhance else 0
        flip_of_cluster = np.repeat(np.arange(len(maps)), list(map(len, sizes)))
        signed = np.concatenate(sizes)
        size, direction = np.abs(signed).astype(int), (signed < 0).astype(int)
        np.maximum.at(rows["size"], flip_of_cluster, size)
        np.add.at(rows["clusters"], (flip_of_cluster, direction), 1)
        np.add.at(rows["voxels"], (flip_of_cluster, direction), size)
        return rows, _tally(found.sign * found.size, signed), _tally(observed[found.peaks], np.concatenate(peaks))

    resamples = []
    by_size = np.ones((2, len(found.size)))  # the observed one counts too, so that no p is 0
    by_height = np.ones((2, len(found.peaks)))
    with thread_pool(threads) as pool:
        for rows, sizes, heights in pool.map(run_batch, range(len(flips.signs))):
            resamples.append(rows)
            by_size += sizes
            by_height += heights
    return Null(np.concatenate(resamples), by_size[0] / by_size[1], by_height[0] / by_height[1])


def _tally(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """For each signed value, how many null ones of its sign go as far; and below that, how many have its sign."""
    tally = np.zeros((2, len(observed)), int)
    for sign in (1, -1):
        these, rivals = sign * observed > 0, sign * null[sign * null > 0]
        tally[0, these] = _reaching(sign * observed[these], rivals)
        tally[1, these] = len(rivals)
    return tally


def _reaching(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """How many of the null values are at least each observed one."""
    slack = TIE * np.abs(observed)
    return len(null) - np.searchsorted(np.sort(null), observed - slack)
