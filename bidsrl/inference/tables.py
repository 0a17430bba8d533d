"""A map's table of results, laid out as SPM's is: the set, its clusters and their peaks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.inference.clusters import Clusters, Threshold
from bidsrl.inference.null import Null
from bidsrl.inference.random_field import Field, false_discovery

LISTED_PEAKS, LISTED_APART = 3, 8  # per cluster; mm
RFT = "_rft"  # ends the name of a random-field value

Values = dict[str, np.ndarray]


@dataclass(frozen=True)
class Tables:
    """Each direction is a family of its own. With both, a p that is corrected within its direction is doubled."""

    t: np.ndarray
    found: Clusters
    millimetres: np.ndarray  # of the peaks
    threshold: Threshold
    field: Field
    voxels_per_resel: float
    null: Null | None = None
    enhanced: np.ndarray | None = None  # each voxel's TFCE
    by_fields: bool = False  # whether random fields decide although there is a null

    @cached_property
    def peaks(self) -> pd.DataFrame:
        """Every local maximum, by cluster and then descending height."""
        t = self.t[self.found.peaks]
        height, signs = np.abs(t), np.sign(t)
        expected = self.field.expected_clusters
        by_fields = {
            "p_uncorrected": self.field.p_peak(height),
            "p_fwe": self._doubled(self.field.p_peak_familywise(height)),
            "q_fdr": self._false_discovery(expected(height) / expected(self.threshold.t), signs),
        }
        resampled = {}
        further = dict.fromkeys(["p_permutation", "p_tfce"], np.full(len(t), np.nan))
        if self.null:
            further["p_permutation"] = self.null.p_familywise("height", height)
            resampled = self._resampled(self.null.p_peak, further["p_permutation"], signs)
            if self.enhanced is not None:
                further["p_tfce"] = self.null.p_familywise("enhanced", self.enhanced[self.found.peaks])
        table = pd.DataFrame(
            {"cluster": self.numbers[self.found.peaks], "direction": self._directions(signs)}
            | self._heights(t)
            | {"z_score": -signs * special.ndtri(by_fields["p_uncorrected"])}
            | dict(zip("xyz", self.millimetres.T, strict=True))
            | self._side_by_side(resampled, further, by_fields)
        )
        table = table.iloc[self._descending].sort_values("cluster", kind="stable", ignore_index=True)
        places = table[list("xyz")].to_numpy()
        listed = [shown for rows in table.groupby("cluster").indices.values() for shown in _listed(places[rows])]
        return table.assign(listed=np.array(listed, bool))

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """Every cluster, by direction and then descending peak."""
        found, level = self.found, self.threshold.t
        uncorrected = self.field.p_extent(found.size / self.voxels_per_resel, level)
        by_fields = {
            "p_uncorrected": uncorrected,
            "p_fwe": self._doubled(self.field.p_clusters(1, uncorrected, level)),
            "q_fdr": self._false_discovery(uncorrected, found.sign),
        }
        resampled = {}
        further = dict.fromkeys(["p_permutation", "p_size"], np.full(len(found.size), np.nan))
        if self.null:
            further["p_permutation"] = self.null.p_familywise("mass", found.mass)
            further["p_size"] = self.null.p_familywise("size", found.size)
            resampled = self._resampled(self.null.p_cluster, further["p_size"], found.sign)
        table = self.peaks.drop_duplicates("cluster", ignore_index=True)
        table = table.filter(["cluster", "direction", "peak_t", "peak_F", "x", "y", "z"])
        table.insert(2, "size", found.size[self._ranked])
        tests = self._side_by_side(resampled, further, by_fields)
        return table.assign(**{name: values[self._ranked] for name, values in tests.items()})

    def summary(self, alpha: float) -> pd.DataFrame:
        """For each direction, the set level and the least that survives at `alpha`: infinite if nothing does."""
        return pd.DataFrame([self._summarise(sign, alpha) for sign in self.threshold.signs])

    def _summarise(self, sign: float, alpha: float) -> dict[str, object]:
        field, level = self.field, self.threshold.t
        direction = str(self._directions(np.array(sign)))
        clusters = self.clusters[self.clusters["direction"] == direction]
        peaks = self.peaks[self.peaks["direction"] == direction]
        power, height = (2, "peak_F") if field.statistic.is_f else (1, "peak_t")

        def least_surviving(ending: str) -> dict[str, float]:
            return {
                "critical_peak_fdr": _least(peaks[height], peaks["q_fdr" + ending] <= alpha),
                "critical_size_fwe": _least(clusters["size"], clusters["p_fwe" + ending] <= alpha),
                "critical_size_fdr": _least(clusters["size"], clusters["q_fdr" + ending] <= alpha),
            }

        by_fields = {
            "expected_clusters": float(field.expected_clusters(level)),
            "expected_size": field.expected_size(level) * self.voxels_per_resel,
            "p_set": float(self._doubled(field.p_clusters(len(clusters), 1.0, level))),
            "critical_peak_fwe": field.critical_height(alpha / len(self.threshold.signs)) ** power,
        } | least_surviving(RFT)
        resampled = {}
        if self.null:
            counts = self.null.counts("clusters", sign)
            resampled = {
                "expected_clusters": counts.mean(),
                "expected_size": self.null.counts("voxels", sign).sum() / counts.sum() if counts.any() else np.nan,
                "p_set": float(self._doubled((1 + (counts >= len(clusters)).sum()) / (1 + len(counts)))),
                "critical_peak_fwe": self.null.critical_height(alpha) ** power,
            } | least_surviving("")
        about = {"direction": direction, "threshold": level**power, "clusters": len(clusters)}
        return about | self._side_by_side(resampled, {}, by_fields)

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each voxel's cluster, as the tables number them; 0 outside clusters."""
        return self.found.paint(np.argsort(self._ranked) + 1, outside=0)

    @cached_property
    def _descending(self) -> np.ndarray:
        """The order of the peaks, from the most extreme down."""
        return np.lexsort((self.found.peaks, -np.abs(self.t[self.found.peaks])))

    @cached_property
    def _ranked(self) -> np.ndarray:
        """The order of the clusters: positive ones first, and then by their highest peak."""
        labels = self.found.labels[self.found.peaks[self._descending]]
        highest = np.unique(labels, return_index=True)[1]
        return np.lexsort((highest, -self.found.sign))

    def _resampled(self, uncorrected: np.ndarray, familywise: np.ndarray, signs: np.ndarray) -> Values:
        return {"p_uncorrected": uncorrected, "p_fwe": familywise, "q_fdr": self._false_discovery(uncorrected, signs)}

    def _side_by_side(self, resampled: dict, further: dict, by_fields: dict) -> dict:
        """The values that decide get the plain names. Those of random fields always follow, for comparison."""
        deciding = resampled if self.null and not self.by_fields else by_fields
        return deciding | further | {name + RFT: value for name, value in by_fields.items()}

    def _heights(self, t: np.ndarray) -> Values:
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


def _least(values: pd.Series, surviving: pd.Series) -> float:
    return np.min(np.abs(values[surviving].to_numpy(float)), initial=np.inf)


def _listed(places: np.ndarray) -> np.ndarray:
    """Which of a cluster's peaks SPM prints."""
    listed, apart = np.zeros(len(places), bool), np.ones(len(places), bool)
    while apart.any() and listed.sum() < LISTED_PEAKS:
        listed[following := apart.argmax()] = True
        apart &= np.linalg.norm(places - places[following], axis=1) > LISTED_APART
    return listed
