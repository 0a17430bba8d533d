"""Simulate a study's own trials from its fits, and see what fitting them again finds."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.fitting.comparison import Candidate, judge
from bidsrl.fitting.evidence import log_evidence
from bidsrl.fitting.fit import fit as fit_model
from bidsrl.fitting.fit import values_of
from bidsrl.models.lanes import conditions_of
from bidsrl.models.model import Model
from bidsrl.models.sample import Replay

SIMULATED_PEOPLE = 100  # small studies are simulated until they reach it, and large ones are sampled down to it


def _typical_draw(fit: Fit) -> np.ndarray:
    """The posterior draw whose people are nearest to their median spread. Estimates would be too close together."""
    by_parameter = pd.DataFrame(fit.draws.T).groupby([fit.parameters["parameter"], conditions_of(fit.parameters)])
    places = by_parameter.std().rank(axis=1, pct=True)
    return fit.draws[((places - 0.5) ** 2).sum().argmin()]


def _simulate(replay: Replay, fit: Fit, truth: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    trials = replay.table(values_of(replay.lanes, fit.fixed, fit.free, truth), random)
    people = random.permutation(trials["participant_id"].unique())[:SIMULATED_PEOPLE]
    return trials[trials["participant_id"].isin(people)]


def _refit(trials: pd.DataFrame, model: Model, like: Fit, method: str, seed: int) -> Fit:
    return fit_model(
        trials, model, method, like.fixed, like.outcome_scale, seed=seed, free=like.free, shared=like.shared, warn=False
    )


def _as_one_study(copies: list[pd.DataFrame]) -> pd.DataFrame:
    """Join copies of the same people, as different people."""
    renamed = [
        table.assign(participant_id=f"{number} " + table["participant_id"].astype(str))
        for number, table in enumerate(copies)
    ]
    return pd.concat(renamed, ignore_index=True)


def recover_parameters(model: Model, fit: Fit, seed: int) -> pd.DataFrame:
    """Each simulated person's `truth` and `estimate`. A hierarchy is refitted by `map`, which is quick.

    They are one study, of one population. Differences between several would pass for differences between people.
    """
    replay = Replay(fit.signals, model, fit.scaling)
    random = np.random.default_rng(seed)
    draw = _typical_draw(fit)
    copies = math.ceil(SIMULATED_PEOPLE / max(10, len(fit.fingerprints)))
    trials = _as_one_study([_simulate(replay, fit, draw, random) for _ in range(copies)])
    truth = _as_one_study([fit.parameters.drop(columns=["estimate", "sd"]).assign(truth=draw)] * copies)
    return _refit(trials, model, fit, "mle" if fit.method == "mle" else "map", seed).parameters.merge(truth)


def summarise_recovery(pairs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (parameter, condition), learners in pairs.groupby(["parameter", "condition"], dropna=False, sort=False):
        # Ranks, because one wild estimate would decide a Pearson correlation.
        ranks = learners[["truth", "estimate"]].dropna().rank()
        correlation = ranks["truth"].corr(ranks["estimate"]) if ranks.nunique().min() > 1 else np.nan
        verdict = "good" if correlation >= 0.8 else "moderate" if correlation >= 0.5 else "poor"
        error = learners["estimate"] - learners["truth"]
        rows.append((parameter, condition, correlation, verdict, error.median(), error.abs().median(), len(learners)))
    return pd.DataFrame(rows, columns=["parameter", "condition", "correlation", "recovery", "bias", "error", "n"])


def recover_models(candidates: Mapping[str, Candidate], seed: int) -> pd.DataFrame:
    """Simulate a study from each model, and judge all the models on it as the real study judges them."""
    random = np.random.default_rng(seed)
    tables = {}
    for name, source in candidates.items():
        fit = source.hierarchical or source.map
        trials = _simulate(Replay(fit.signals, source.model, fit.scaling), fit, _typical_draw(fit), random)
        refits = {other: _refit(trials, one.model, one.map, "map", seed) for other, one in candidates.items()}
        evidence = {other: log_evidence(candidates[other].model, refit, seed) for other, refit in refits.items()}
        tables[name] = judge(evidence, refits)[["best", "lead", "lead_se", "protected_exceedance"]]
    return pd.concat(tables, names=["simulated", "fitted"]).reset_index()
