"""A group map, and its findings."""

from collections.abc import Callable
from dataclasses import dataclass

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
        """The statistic that is tested. It is NaN outside the search volume."""
        weakest = self.read(f"{self.statistic}Weakest")
        values = self.read(self.statistic) if weakest is None else weakest
        assert values is not None
        return values

    @property
    def legend(self) -> str:
        if self.statistic == "F":
            return f"F tests whether {self.meaning}."
        return f"Red to yellow means that {self.meaning}, and blue the opposite."

    @property
    def findings(self) -> pd.DataFrame:
        """The clusters that pass the deciding test."""
        return self.clusters[self.clusters["finding"]]

    def finding_map(self) -> np.ndarray:
        """The statistic in those clusters, 0 elsewhere, and NaN outside the search volume."""
        values, numbers = self.values, self.read("cluster")
        assert numbers is not None
        return np.where(np.isin(numbers, self.findings["cluster"]), values, values * 0)
