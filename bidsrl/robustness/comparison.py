"""Which learning model's signals best explain a region's time series."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis
from bidsrl.fitting.selection import select_models
from bidsrl.glm.series import Columns, SeriesRun
from bidsrl.robustness.variants import NO_MODEL

NEGLIGIBLE = 1e-12  # of the information about a model's best determined coefficient


def log_evidence(runs: Mapping[str, SeriesRun], columns: Columns, signals: Sequence[str]) -> np.ndarray:
    """(model, region): −AIC / 2 of each model's `signals` columns, less that of the GLM without them.

    The likelihood ratio is in its score form, which needs only the noise of that smaller GLM, so every model is
    judged against the same. A signal has one coefficient for all runs.
    """
    scores, informations = zip(*(_score(run, columns[name], signals) for name, run in runs.items()), strict=True)
    sizes, axes = np.linalg.eigh(np.sum(informations, axis=0))
    counted = sizes > NEGLIGIBLE * sizes[..., -1:]
    squares = np.einsum("mrs,mrsa->mra", np.sum(scores, axis=0), axes) ** 2 / np.where(counted, sizes, np.inf)
    return np.where(counted.any(axis=(0, 2)), squares.sum(axis=-1) / 2 - counted.sum(axis=-1), np.nan)


def _score(run: SeriesRun, columns: Mapping[str, np.ndarray], signals: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The (model, region, signal) gradient of the log-likelihood at 0, and its information; 0 for a missing region."""
    shared = [column[0] for name, column in columns.items() if name not in signals and column[0].any()]
    vectors = basis(run.clean(np.transpose(shared))).vectors
    residuals, noise = run.residuals(vectors)
    absent = np.zeros_like(next(iter(columns.values())))
    tested = np.moveaxis(run.clean(np.stack([columns.get(name, absent).T for name in signals], axis=-1)), 1, 0)
    tested, weight = tested - vectors @ (vectors.T @ tested), np.nan_to_num(1 / noise)
    return (tested.mT @ np.nan_to_num(residuals) * weight).mT, (tested.mT @ tested)[:, None] * weight[:, None, None]


def compare_models(evidence: pd.DataFrame) -> pd.DataFrame:
    """From participants × models, each relative to a GLM with no learning signal, to a row per model.

    That GLM competes too. Otherwise a region that follows no model would choose the one with the fewest signals.
    """
    evidence = evidence.assign(**{NO_MODEL: 0.0})
    chosen = select_models(evidence)[["frequency", "exceedance", "protected_exceedance"]]
    return chosen.assign(log_evidence=evidence.mean(), se=evidence.sem(), n=len(evidence)).reset_index()
