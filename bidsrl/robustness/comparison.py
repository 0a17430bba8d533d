"""Which learning model's signals best explain a region's time series."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.algebra import basis
from bidsrl.fitting.selection import select_models
from bidsrl.glm.series import Columns, SeriesRun
from bidsrl.robustness.variants import NO_MODEL

FOLDS = 10
ROUNDS = 6
LEAST_SHARE = 1e-6  # so that a model that nobody follows still has a population


class Likelihood(NamedTuple):
    """Of the signals' coefficients b, over that of the GLM without them: exp(score · b − b · information · b / 2).

    The noise is that of the smaller GLM, so every model is judged against the same. Both are 0 for a signal that a
    model lacks, and in a region that the participant lacks.
    """

    score: np.ndarray  # (..., model, signal)
    information: np.ndarray  # (..., model, signal, signal)


def likelihood_of(runs: Mapping[str, SeriesRun], columns: Columns, signals: Sequence[str]) -> Likelihood:
    """By region. `columns` have a version for each model, and a signal has one coefficient for all runs."""
    scores, informations = [], []
    for name, run in runs.items():
        own, absent = columns[name], np.zeros_like(next(iter(columns[name].values())))
        shared = [column[0] for key, column in own.items() if key not in signals and column[0].any()]
        vectors = basis(run.clean(np.transpose(shared))).vectors
        residuals, noise = run.residuals(vectors)
        tested = np.moveaxis(run.clean(np.stack([own.get(key, absent).T for key in signals], axis=-1)), 1, 0)
        tested = tested - vectors @ (vectors.T @ tested)
        scores.append(np.einsum("mvs,vr->rms", tested, np.nan_to_num(residuals / noise), optimize=True))
        informations.append(np.multiply.outer(np.nan_to_num(1 / noise), tested.mT @ tested))
    return Likelihood(np.sum(scores, axis=0), np.sum(informations, axis=0))


def log_evidence(everyone: Likelihood) -> np.ndarray:
    """(participant, model), with the coefficients integrated over a population that other participants estimate.

    No coefficient is fitted to the series that it predicts, so a further regressor gains nothing from noise.
    """
    evidence = np.empty(everyone.score.shape[:2])
    folds = np.arange(len(evidence)) % FOLDS
    shares = _following(everyone)
    for fold in np.unique(folds):
        population = _population(everyone, shares * (folds != fold)[:, None])
        evidence[folds == fold] = _integrated(Likelihood(*(part[folds == fold] for part in everyone)), *population)
    return evidence


def _integrated(people: Likelihood, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Give the (participant, model) log likelihood, with normal coefficients integrated out."""
    score, information = people
    left = score - _times(information, mean)
    precision = np.eye(sd.shape[-1]) + information * sd[..., None] * sd[..., None, :]
    gained = np.vecdot(sd * left, _times(np.linalg.inv(precision), sd * left)) - np.linalg.slogdet(precision)[1]
    return (np.vecdot(mean, score + left) + gained) / 2


def _following(people: Likelihood) -> np.ndarray:
    """Give the probability that each participant follows each model, by expectation-maximisation.

    If populations were estimated from everyone alike, the model that better mimics its rival would pass for commoner.
    """
    shares = np.ones(people.score.shape[:2])
    counts = np.ones(people.score.shape[1] + 1)  # the last is of those who follow no model
    for _ in range(ROUNDS):
        evidence = np.pad(_integrated(people, *_population(people, shares)), ((0, 0), (0, 1)))
        belonging = special.softmax(evidence + np.log(counts), axis=1)
        counts = 1 + belonging.sum(axis=0)
        shares = belonging[:, :-1] + LEAST_SHARE
    return shares


def _population(people: Likelihood, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the (model, signal) mean and SD of the coefficients, with a weight for each (participant, model).

    The variance is what noise leaves of the scores' own.
    """
    score, information = people

    def total(values: np.ndarray) -> np.ndarray:
        return np.einsum("pm,pm...->m...", shares, values)

    mean = _times(np.linalg.pinv(total(information), 1e-10), total(score))
    excess = (score - _times(information, mean)) ** 2 - np.diagonal(information, axis1=-2, axis2=-1)
    variance = _times(np.linalg.pinv(total(information**2), 1e-10), total(excess))
    return mean, np.sqrt(variance.clip(0))


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def compare_models(everyone: Likelihood, models: Sequence[str]) -> pd.DataFrame:
    """In one region. The GLM with no signal competes too, or a region that follows none would have to choose one."""
    evidence = pd.DataFrame(log_evidence(everyone), columns=models).assign(**{NO_MODEL: 0.0})
    chosen = select_models(evidence)[["frequency", "protected_exceedance"]]
    return chosen.assign(log_evidence=evidence.mean(), se=evidence.sem(), n=len(evidence)).reset_index()
