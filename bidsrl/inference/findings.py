"""The one test that decides which clusters are findings."""

import numpy as np
import pandas as pd


def judge(clusters: pd.DataFrame, by_fields: bool, family: int | None, maps: int, alpha: float) -> pd.DataFrame:
    """Add `p_family`, `p_study` and `finding` to a map's clusters.

    `family` counts the maps of the family that this map is in. One that is in none, being exploratory beside
    confirmatory ones, is corrected over all the study's `maps`.
    """
    p = clusters["p_fwe_rft" if by_fields else "p_permutation"]
    p_study = (p * (family or maps)).clip(upper=1)
    # Rounded, because a p that is exactly alpha may come out of the product a little over it.
    return clusters.assign(p_family=p_study if family else np.nan, p_study=p_study, finding=p_study.round(12) <= alpha)
