"""Simulate a study's own trials from its fits, and see what fitting them again finds."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.fitting.comparison import Candidate, participant_criteria
from bidsrl.fitting.fit import fit as fit_model
from bidsrl.fitting.fit import values_of
from bidsrl.fitting.selection import select_models
from bidsrl.models.model import Model
from bidsrl.models.sample import Replay

SIMULATED_PEOPLE = 100  # small studies are simulated until they reach it, and large ones are sampled down to it


def _simulate(replay: Replay, fit: Fit, random: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Trials and their true parameters. One posterior draw is as spread out as people are; estimates are not."""
    truth = random.choice(fit.draws)
    trials = replay.table(values_of(replay.lanes, fit.fixed, fit.free, truth), random)
    people = random.permutation(trials["participant_id"].unique())[:SIMULATED_PEOPLE]
    return trials[trials["participant_id"].isin(people)], fit.parameters.assign(truth=truth).drop(
        columns=["estimate", "sd"]
    )


def _refit(trials: pd.DataFrame, model: Model, like: Fit, method: str, seed: int) -> Fit:
    return fit_model(
        trials, model, method, like.fixed, like.outcome_scale, seed=seed, free=like.free, shared=like.shared, warn=False
    )


def recover_parameters(model: Model, fit: Fit, seed: int) -> pd.DataFrame:
    """Each simulated person's `truth` and `estimate`. A hierarchy is refitted by `map`, which is quick."""
    replay, random = Replay(fit.signals, model, fit.scaling), np.random.default_rng(seed)
    pairs = []
    for _ in range(math.ceil(SIMULATED_PEOPLE / max(10, len(fit.fingerprints)))):
        trials, truth = _simulate(replay, fit, random)
        pairs.append(_refit(trials, model, fit, "mle" if fit.method == "mle" else "map", seed).parameters.merge(truth))
    return pd.concat(dict(enumerate(pairs, 1)), names=["study"]).reset_index(level=0)


def summarise_recovery(pairs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (parameter, condition), own in pairs.groupby(["parameter", "condition"], dropna=False, sort=False):
        # Ranks, because one wild estimate would decide a Pearson correlation; and within each simulated study,
        # because what is asked is whether people can be told apart.
        ranks = own.groupby("study")[["truth", "estimate"]].rank()
        correlation = ranks["truth"].corr(ranks["estimate"]) if ranks.nunique().min() > 1 else np.nan
        verdict = "good" if correlation >= 0.8 else "moderate" if correlation >= 0.5 else "poor"
        error = own["estimate"] - own["truth"]
        rows.append((parameter, condition, correlation, verdict, error.median(), error.abs().median(), len(own)))
    return pd.DataFrame(rows, columns=["parameter", "condition", "correlation", "recovery", "bias", "error", "n"])


def recover_models(candidates: Mapping[str, Candidate], seed: int) -> pd.DataFrame:
    """For a study simulated from each model: how often each model has a person's best AICc, and its exceedance."""
    random, tables = np.random.default_rng(seed), []
    for name, source in candidates.items():
        fit = source.hierarchical or source.mle
        trials, _ = _simulate(Replay(fit.signals, source.model, fit.scaling), fit, random)
        refits = {other: _refit(trials, one.model, one.mle, "mle", seed) for other, one in candidates.items()}
        aicc = pd.DataFrame({other: participant_criteria(refit)["aicc"] for other, refit in refits.items()}).dropna()
        if len(aicc):
            best = aicc.idxmin(axis=1).value_counts(normalize=True).reindex(aicc.columns, fill_value=0)
            exceedance = select_models(-aicc / 2)["protected_exceedance"]
            columns = {
                "simulated": name,
                "fitted": aicc.columns,
                "share_best": best,
                "protected_exceedance": exceedance,
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
