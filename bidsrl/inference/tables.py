"""SPM's table of results: the set, its clusters and their peaks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.problems import refusal
from bidsrl.inference.clusters import Clusters, Threshold
from bidsrl.inference.permutation import Permutation
from bidsrl.inference.random_field import Field, false_discovery

LISTED_PEAKS, LISTED_APART = 3, 8  # per cluster; mm


@dataclass(frozen=True)
class Tables:
    """Each direction is a family of its own. With both, every corrected p is doubled."""

    t: np.ndarray
    mask: np.ndarray
    found: Clusters
    maxima: np.ndarray  # voxels, from the most extreme down
    millimetres: np.ndarray  # of the maxima
    threshold: Threshold
    field: Field
    voxels_per_resel: float

    @cached_property
    def peaks(self) -> pd.DataFrame:
        """Every local maximum, by cluster and then descending height. Its index is its voxel."""
        t, field = self.t[self.maxima], self.field
        height, labels = np.abs(t), self.found.labels[self.maxima]
        rank = np.argsort(np.lexsort((self._summits, -self.found.sign)))
        uncorrected = field.p_peak(height)
        relative = field.expected_clusters(height) / field.expected_clusters(self.threshold.t)
        table = pd.DataFrame(
            {"cluster": rank[labels - 1] + 1, "direction": self._directions(np.sign(t))}
            | self._heights(t)
            | {"z_score": -np.sign(t) * special.ndtri(uncorrected)}
            | dict(zip("xyz", self.millimetres.T, strict=True))
            | {
                "p_uncorrected": uncorrected,
                "p_fwe": self._doubled(field.p_peak_familywise(height)),
                "q_fdr": self._false_discovery(relative, np.sign(t)),
            },
            self.maxima,
        ).sort_values("cluster", kind="stable")
        places = table[list("xyz")].to_numpy()
        listed = [shown for rows in table.groupby("cluster").indices.values() for shown in _listed(places[rows])]
        return table.assign(listed=np.array(listed, bool))

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """Every cluster, by direction and then descending peak. Its index is its peak's voxel."""
        summits, level = self.peaks.drop_duplicates("cluster"), self.threshold.t
        own = self.found.labels[summits.index] - 1
        uncorrected = self.field.p_extent(self.found.size[own] / self.voxels_per_resel, level)
        table = summits.filter(["cluster", "direction", "peak_t", "peak_F", "x", "y", "z"])
        table.insert(2, "size", self.found.size[own])
        return table.assign(
            p_uncorrected=uncorrected,
            p_fwe=self._doubled(self.field.p_clusters(1, uncorrected, level)),
            q_fdr=self._false_discovery(uncorrected, self.found.sign[own]),
        )

    def cluster_table(self, permutation: Permutation | None) -> pd.DataFrame:
        return self._with(self.clusters, permutation, p_permutation="p_mass", p_size="p_size")

    def peak_table(self, permutation: Permutation | None) -> pd.DataFrame:
        return self._with(self.peaks, permutation, p_permutation="p_voxel", p_tfce="p_tfce")

    def _with(self, table: pd.DataFrame, permutation: Permutation | None, **images: str) -> pd.DataFrame:
        if permutation and permutation.threshold != self.threshold:
            raise refusal("The permutation has another p or direction.", "Give both calls the same ones.")
        for name, kind in images.items():
            image = getattr(permutation, kind, None)
            # Going through text undoes single precision, in which 0.05 is a little over 0.05.
            p = np.asarray(image.dataobj)[self.mask][table.index].astype(str).astype(float) if image else np.nan
            table = table.assign(**{name: p})
        return table.reset_index(drop=True)

    def summary(self, alpha: float) -> pd.DataFrame:
        """For each direction, the set level and the least that survives at `alpha`: infinite if nothing does."""
        field, level, rows = self.field, self.threshold.t, []
        power, height = (2, "peak_F") if field.statistic.is_f else (1, "peak_t")
        for direction in self._directions(np.array(self.threshold.signs)):
            clusters, peaks = (table[table["direction"] == direction] for table in (self.clusters, self.peaks))

            def least(values: pd.Series, p: pd.Series) -> float:
                return np.min(np.abs(values[p <= alpha].to_numpy(float)), initial=np.inf)

            rows.append(
                {
                    "direction": direction,
                    "threshold": level**power,
                    "clusters": len(clusters),
                    "expected_clusters": float(field.expected_clusters(level)),
                    "expected_size": field.expected_size(level) * self.voxels_per_resel,
                    "p_set": float(self._doubled(field.p_clusters(len(clusters), 1.0, level))),
                    "critical_peak_fwe": field.critical_height(alpha / len(self.threshold.signs)) ** power,
                    "critical_peak_fdr": least(peaks[height], peaks["q_fdr"]),
                    "critical_size_fwe": least(clusters["size"], clusters["p_fwe"]),
                    "critical_size_fdr": least(clusters["size"], clusters["q_fdr"]),
                }
            )
        return pd.DataFrame(rows)

    @property
    def numbers(self) -> np.ndarray:
        """Each voxel's cluster, as the tables number them; 0 outside clusters."""
        numbers = np.zeros(len(self.clusters) + 1, int)
        numbers[self.found.labels[self.clusters.index]] = self.clusters["cluster"]
        return numbers[self.found.labels]

    @property
    def _summits(self) -> np.ndarray:
        """The place of each cluster's highest peak among the maxima."""
        return np.unique(self.found.labels[self.maxima], return_index=True)[1]

    def _heights(self, t: np.ndarray) -> dict[str, np.ndarray]:
        return {"peak_t": t * np.nan, "peak_F": t**2} if self.field.statistic.is_f else {"peak_t": t}

    def _directions(self, signs: np.ndarray) -> np.ndarray:
        return np.where(signs > 0, "any" if self.field.statistic.is_f else "positive", "negative")

    def _doubled(self, p: np.ndarray) -> np.ndarray:
        return np.minimum(len(self.threshold.signs) * p, 1)

    def _false_discovery(self, p: np.ndarray, signs: np.ndarray) -> np.ndarray:
        q = np.empty_like(p)
        for sign in self.threshold.signs:
            q[signs == sign] = false_discovery(p[signs == sign])
        return self._doubled(q)


def _listed(places: np.ndarray) -> np.ndarray:
    """Which of a cluster's peaks SPM prints."""
    listed, apart = np.zeros(len(places), bool), np.ones(len(places), bool)
    while apart.any() and listed.sum() < LISTED_PEAKS:
        listed[following := apart.argmax()] = True
        apart &= np.linalg.norm(places - places[following], axis=1) > LISTED_APART
    return listed
