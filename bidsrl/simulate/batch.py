"""A batch of simulated people, each taken through the fits and the first level.

None of this depends on a symptom or its effect, so many studies can be drawn from one batch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bidsrl.core.fit import Fit
from bidsrl.design.task import OF_GROUP
from bidsrl.fitting.comparison import judge
from bidsrl.fitting.evidence import draw_samples, evidence_from
from bidsrl.simulate.population import Population
from bidsrl.simulate.region import Region


class Values(NamedTuple):
    """Each is (study, person, target)."""

    truth: np.ndarray  # in SDs of the population
    measured: np.ndarray


class Results(NamedTuple):
    number: int
    parameters: Values  # measured by their scores
    regions: Values | None
    vif: np.ndarray  # (person, contrast)
    recovery: dict[int, np.ndarray]  # by sample size, each parameter's rank correlation
    chosen: dict[str, dict[int, list[bool]]]  # by simulated model and sample size, whether each study chose it
    unsettled: int  # its fits that did not converge


@dataclass(frozen=True)
class Batch:
    number: int
    seed: np.random.SeedSequence
    sequences: pd.DataFrame
    populations: list[Population]  # the study's model, then its rivals
    method: str
    region: Region | None
    studies: int
    recovery_sizes: list[int]  # none, if this batch is only for power


def simulate_batch(batch: Batch, threads: int = 1) -> Results:
    random, population = np.random.default_rng(batch.seed), batch.populations[0]
    seed, columns = int(random.integers(2**32)), list(batch.sequences)
    deviations, truth = population.play(batch.sequences, random)
    trials = truth[[*columns, *truth.filter(regex=r"^option_\d+$").columns.difference(columns)]]
    sizes = {*batch.recovery_sizes, *([len(deviations)] if batch.region else [])}
    fits = {n: population.fit(trials[trials["participant_id"] < n], batch.method, seed) for n in sizes}
    recovery = {n: _rank_correlations(deviations[:n], population.estimates(fits[n])) for n in batch.recovery_sizes}
    scores = population.scores(trials, seed)
    parameters = Values(*(np.broadcast_to(one, (batch.studies, *one.shape)) for one in (deviations, scores)))
    regions, vif = None, np.empty((len(deviations), 0))
    if batch.region:
        regions, vif = _scan(batch.region, truth, fits[len(deviations)], batch.studies, random)
    chosen = {}
    if batch.recovery_sizes and batch.populations[1:]:
        played = [trials, *(rival.play(batch.sequences, random)[1][trials.columns] for rival in batch.populations[1:])]
        for source, behaviour in zip(batch.populations, played, strict=True):
            chosen[source.model.name] = _chosen(source.model.name, behaviour, batch, seed)
    unsettled = sum(not fit.converged for fit in fits.values())
    return Results(batch.number, parameters, regions, vif, recovery, chosen, unsettled)


def _chosen(truth: str, trials: pd.DataFrame, batch: Batch, seed: int) -> dict[int, list[bool]]:
    """By sample size, whether each study finds the true model best. One set of draws serves every study.

    A symptom plays no part here, so only studies that share nobody are different studies.
    """
    fits = {one.model.name: one.fit(trials, "map", seed) for one in batch.populations}
    samples = {one.model.name: draw_samples(one.model, fits[one.model.name], seed) for one in batch.populations}
    people = trials["participant_id"].nunique()

    def is_chosen(study: range) -> bool:
        evidence = {name: evidence_from([sample.of(study) for sample in drawn]) for name, drawn in samples.items()}
        return bool(judge(evidence, fits)["best"][truth])

    return {
        size: [is_chosen(range(start, start + size)) for start in range(0, people - size + 1, size)]
        for size in batch.recovery_sizes
    }


def _rank_correlations(truth: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """Estimates that are all alike recover nothing."""
    pairs = zip(truth.T, estimates.T, strict=True)
    return np.array([stats.spearmanr(true, found).statistic if np.ptp(found) else 0 for true, found in pairs])


def _scan(
    region: Region, truth: pd.DataFrame, fit: Fit, studies: int, random: np.random.Generator
) -> tuple[Values, np.ndarray]:
    """Each study has true responses and noise of its own."""
    fitted, people = fit.signals.join(fit.mean_signals.add_suffix(OF_GROUP)), truth.groupby("participant_id")
    deviations = random.normal(size=(studies, len(people), len(region.contrasts)))
    measured = [region.scan(own, fitted.loc[own.index], deviations[:, person], random) for person, own in people]
    effects = np.stack([one.effect for one in measured], axis=1)
    return Values(deviations, effects), np.array([one.vif for one in measured])
