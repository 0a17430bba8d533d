"""Correct p-values for the size of their family."""

import numpy as np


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
