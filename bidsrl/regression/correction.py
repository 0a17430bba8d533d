"""Correct p-values for the size of their family, and hold a test to a second one."""

import numpy as np
import pandas as pd

P_VALUES = ["p", "jackknife_p_max"]
LOWER_ENDS = ["low", "standardized_low"]
UPPER_ENDS = ["high", "standardized_high"]


def correct(p: np.ndarray, size: int, method: str) -> np.ndarray:
    """By "bonferroni", "holm" or "fdr" (Benjamini and Hochberg). Tests that are missing or not given still count."""
    order = np.argsort(p)
    ranked, ranks = np.nan_to_num(p[order], nan=1), np.arange(len(p))
    corrected = np.empty(len(p))
    corrected[order] = {
        "bonferroni": ranked * size,
        "holm": np.maximum.accumulate(ranked * (size - ranks)),
        "fdr": np.minimum.accumulate((ranked * size / (ranks + 1))[::-1])[::-1],
    }[method]
    return np.where(np.isnan(p), np.nan, np.minimum(corrected, 1))


def weaker(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Give each row the larger of two tests' p, or 1 if their signs differ, and an interval that spans both."""
    held = table.copy()
    for names, outer in ((P_VALUES, np.maximum), (LOWER_ENDS, np.minimum), (UPPER_ENDS, np.maximum)):
        for name in table.columns.intersection(names):
            held[name] = outer(table[name], other[name])
    if "estimate" in table:
        reversed_sign = (table["estimate"] * other["estimate"] < 0) & held["p"].notna()
        held["p"] = held["p"].mask(reversed_sign, 1.0)
    return held
