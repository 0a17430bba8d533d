"""Which learning model's signals best explain a region's time series."""

import pandas as pd

from bidsrl.fitting.selection import select_models
from bidsrl.robustness.variants import NO_MODEL


def compare_models(evidence: pd.DataFrame) -> pd.DataFrame:
    """From participants × models, each relative to a GLM with no learning signal, to a row per model.

    That GLM competes too. Otherwise a region that follows no model would choose the one with the fewest signals.
    """
    evidence = evidence.assign(**{NO_MODEL: 0.0})
    chosen = select_models(evidence)[["frequency", "exceedance", "protected_exceedance"]]
    return chosen.assign(log_evidence=evidence.mean(), se=evidence.sem(), n=len(evidence)).reset_index()
