"""A group map, and what in it survives correction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bidsrl.core.grid import Grid
from bidsrl.study.imaging import Analysis


@dataclass(frozen=True)
class MapResult:
    name: str
    meaning: str
    settings: Analysis
    grid: Grid
    read: Callable[[str], np.ndarray | None]  # a statistic's volume
    clusters: pd.DataFrame
    peaks: pd.DataFrame
    summary: pd.DataFrame
    alpha: float

    @property
    def statistic(self) -> str:
        return self.summary["statistic"].iloc[0]

    @property
    def values(self) -> np.ndarray:
        """NaN outside the search volume."""
        values = self.read(self.statistic)
        assert values is not None
        return values

    @property
    def smoothness(self) -> float:
        """The least FWHM, in voxels."""
        return float((self.summary[["fwhm_x", "fwhm_y", "fwhm_z"]].iloc[0] / self.grid.voxel_size).min())

    @property
    def legend(self) -> str:
        if self.statistic == "F":
            return f"F tests whether {self.meaning}."
        return f"Red to yellow means that {self.meaning}, and blue the opposite."

    @cached_property
    def passes(self) -> pd.DataFrame:
        """By cluster: whether it passes FDR, FWE and permutation, and whether a peak in it does."""
        by_peak = (self.peaks[["p_fwe", "q_fdr", "p_permutation", "p_tfce"]] <= self.alpha).any(axis=1)
        passed = self.clusters[["q_fdr", "p_fwe", "p_permutation"]] <= self.alpha
        return passed.assign(peak=self.clusters["cluster"].isin(self.peaks["cluster"][by_peak]))

    @property
    def disputed(self) -> pd.Series:
        by_field = self.passes["q_fdr"] | self.passes["p_fwe"]
        return (by_field != self.passes["p_permutation"]) & bool(self.settings.permutations)


def surviving_map(result: MapResult) -> np.ndarray:
    """The statistic where it passes any correction, 0 elsewhere, and NaN outside the search volume."""
    values = result.values
    signs = [-1 if direction == "negative" else 1 for direction in result.summary["direction"]]
    heights = result.summary[["critical_peak_fwe", "critical_peak_fdr"]].min(axis=1).astype(np.float32)
    passed = np.any([sign * values >= height for sign, height in zip(signs, heights, strict=True)], axis=0)
    for name in ("Fdr", "Fwe"):
        passed |= False if (kept := result.read(result.statistic + name)) is None else np.nan_to_num(kept) != 0
    for name in ("pMass", "pVoxel", "pTfce"):
        passed |= False if (p := result.read(name)) is None else p <= np.float32(result.alpha)
    return np.where(passed, values, values * 0)
