"""The evidence for a model: how well a population fitted to everyone else predicts each participant.

A participant's parameters are integrated over the population by importance sampling. The same draws serve any nearby
population, once they are weighted again, so refitting the population plays no trial a second time.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.fit import Fit
from bidsrl.fitting.modes import Climber
from bidsrl.fitting.point_estimates import prior_under, propose
from bidsrl.fitting.setup import Setup, set_up
from bidsrl.models.lanes import arrange
from bidsrl.models.model import Model

DRAWS = 2000
MOST_REDRAWS = 3
WORTH_REDRAWING = 3  # a gain in log density
MOST_STEPS = 20
SETTLED = 0.05  # a gain in log density too small to go on for
FEWEST_EFFECTIVE_DRAWS = 50  # for the median learner
LEAST_CURVATURE = 0.4  # about that of the prior, so that a flat direction cannot give a wild step


class Slopes(NamedTuple):
    """Of the log posterior of a population's means and log spreads."""

    height: float
    gradient: np.ndarray
    curvature: np.ndarray
    scores: np.ndarray  # (column, term): each column's part of the gradient
    effective_draws: float  # of the median column


@dataclass(frozen=True)
class Sample:
    """Importance draws for the learners of one population. Its *terms* are the rows' means, then their log spreads."""

    columns: pd.DataFrame  # whose they are: participant_id and condition
    raw: np.ndarray  # (column, row, draw)
    log_weight: np.ndarray  # (column, draw): the likelihood over the proposal's density
    start: np.ndarray  # the terms that the draws were made under
    prior: np.ndarray  # the mean and SD of each row's mean

    def of(self, participants: Collection[object]) -> "Sample":
        kept = self.columns["participant_id"].isin(participants).to_numpy()
        return replace(self, columns=self.columns[kept], raw=self.raw[kept], log_weight=self.log_weight[kept])

    def left_out(self) -> pd.DataFrame:
        """Each column's log evidence, under a population that was fitted without its person.

        A population would also fit the luck of the draws, so each half of them judges the one that the other finds.
        """
        even, odd = (self._half(first) for first in (0, 1))
        halves = even._left_out(odd._best_terms()), odd._left_out(even._best_terms())
        return self.columns.assign(log_evidence=np.logaddexp(*halves))

    def distant_terms(self) -> np.ndarray | None:
        """Terms that fit clearly better than `start`, if they are near the end of these draws' reach."""
        terms = self._best_terms()
        there = self._slopes(terms)
        gain = there.height - self._slopes(self.start).height
        return terms if gain > WORTH_REDRAWING and there.effective_draws < 4 * FEWEST_EFFECTIVE_DRAWS else None

    def _half(self, first: int) -> "Sample":
        return replace(self, raw=self.raw[..., first::2].copy(), log_weight=self.log_weight[:, first::2].copy())

    def _left_out(self, terms: np.ndarray) -> np.ndarray:
        """One Newton step takes each person out of the population that has these terms."""
        slopes = self._slopes(terms)
        scores = pd.DataFrame(slopes.scores).groupby(self.columns["participant_id"].to_numpy()).transform("sum")
        sizes, axes = np.linalg.eigh(slopes.curvature)
        # The draws can make a direction look flat, and everyone's step in it far too long. Its curvature is about
        # the sum of the squared scores, which they cannot.
        least = ((slopes.scores @ axes) ** 2).sum(axis=0).clip(2 * LEAST_CURVATURE) / 2
        steps = scores.to_numpy() @ (axes / np.maximum(np.abs(sizes), least)) @ axes.T
        _, log_weight = _weigh(self.raw, self.log_weight, terms - steps)
        return special.logsumexp(log_weight, axis=1)

    def _best_terms(self) -> np.ndarray:
        """Climb by damped Newton steps, but not so far that few draws are left to judge by."""
        terms = self.start
        here = self._slopes(terms)
        damping = 1.0
        for _ in range(MOST_STEPS):
            sizes, axes = np.linalg.eigh(here.curvature)
            step = axes @ (here.gradient @ axes / (np.abs(sizes) + damping))
            if step @ here.gradient < SETTLED:
                break
            there = self._slopes(terms + step)
            if there.height > here.height and there.effective_draws >= FEWEST_EFFECTIVE_DRAWS:
                terms = terms + step
                here = there
                damping /= 2
            else:
                damping *= 8
        return terms

    def _slopes(self, terms: np.ndarray) -> Slopes:
        """By Louis's identity, under the hierarchy's default priors."""
        mean, log_spread = np.split(terms, 2)
        spread = np.exp(log_spread)
        z, log_weight = _weigh(self.raw, self.log_weight, terms)
        log_evidence = special.logsumexp(log_weight, axis=1)
        weight = np.exp(log_weight - log_evidence[:, None])[:, None]
        by_draw = np.concatenate([z / spread[:, None], z**2 - 1], axis=1)
        weighted = weight * by_draw
        scores = weighted.sum(axis=2)
        missing = (weighted @ by_draw.mT).sum(axis=0) - scores.T @ scores

        count = len(scores)
        of_mean, of_spread = np.split(scores.sum(axis=0), 2)
        crossed = np.diag(2 * of_mean)
        complete = np.block([[np.diag(count / spread**2), crossed], [crossed, np.diag(2 * (of_spread + count))]])

        centre, width = self.prior
        log_prior = -0.5 * ((mean - centre) / width) ** 2 - 0.5 * spread**2 + log_spread
        gradient = scores.sum(axis=0) + np.append((centre - mean) / width**2, 1 - spread**2)
        curvature = complete - missing + np.diag(np.append(1 / width**2, 2 * spread**2))
        effective_draws = float(np.median(1 / (weight**2).sum(axis=2)))
        return Slopes(log_evidence.sum() + log_prior.sum(), gradient, curvature, scores, effective_draws)


def _weigh(raw: np.ndarray, log_weight: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The draws in SDs of a population, and their log weights under it. Each column may have its own `terms`."""
    mean, log_spread = np.split(terms[..., None], 2, axis=-2)
    z = (raw - mean) * np.exp(-log_spread)
    return z, log_weight - 0.5 * (z**2).sum(axis=1) - log_spread.sum(axis=-2)


def draw_samples(model: Model, fit: Fit, seed: int) -> list[Sample]:
    """A sample for each population of a `map` fit, whose `signals` hold its trials.

    That fit's approximation can put a population too far off for its draws to reach, and then they are made again.
    """
    setup = set_up(model, arrange(fit.signals, model, fit.scaling), fit.fixed, fit.free, fit.shared)
    mean, spread = prior_under(setup, fit.population["estimate"].to_numpy())
    random = np.random.default_rng(seed)
    for _ in range(MOST_REDRAWS):
        samples = _draw(setup, mean, spread, random)
        better = [sample.distant_terms() for sample in samples]
        if all(terms is None for terms in better):
            return samples
        terms = [sample.start if found is None else found for sample, found in zip(samples, better, strict=True)]
        mean, log_spread = np.split(np.transpose(terms)[:, setup.populations.of_column], 2)
        spread = np.exp(log_spread)
    return _draw(setup, mean, spread, random)


def _draw(setup: Setup, mean: np.ndarray, spread: np.ndarray, random: np.random.Generator) -> list[Sample]:
    # Each column has random numbers of its own, so that their errors cancel in the sum.
    normal = random.normal(size=(2, DRAWS // 2, *mean.shape))
    with jax.enable_x64():
        mode, _ = Climber(setup.likelihood, setup.data).search(mean, spread, starts=2, seed=int(random.integers(2**31)))
        raw, log_weight = propose(setup, mode, mean, spread, normal)
    prior = np.array([parameter.prior for parameter in setup.likelihood.parameters]).T
    labels = setup.columns.reindex(columns=["participant_id", "condition"])

    samples = []
    for population in range(setup.population_count):
        members = np.flatnonzero(setup.populations.of_column == population)
        start = np.append(mean[:, members[0]], np.log(spread[:, members[0]]))
        draws = np.ascontiguousarray(raw[..., members].T)
        _, log_prior = _weigh(draws, np.zeros(DRAWS), start)
        without_prior = log_weight[:, members].T - log_prior - np.log(DRAWS)
        samples.append(Sample(labels.iloc[members], draws, without_prior, start, prior))
    return samples


def evidence_from(samples: list[Sample]) -> pd.DataFrame:
    """The `log_evidence` of each participant in each condition, which is n/a where conditions share parameters."""
    table = pd.concat([sample.left_out() for sample in samples])
    return table.groupby(["participant_id", "condition"], dropna=False, as_index=False)["log_evidence"].sum()


def log_evidence(model: Model, fit: Fit, seed: int) -> pd.DataFrame:
    """The evidence for a model, from its `map` fit."""
    return evidence_from(draw_samples(model, fit, seed))


def is_needed(with_nuisance: pd.DataFrame, without: pd.DataFrame) -> bool:
    """Whether a test should allow for a nuisance parameter, from the evidence with it and without.

    Any lead will do. One that is added needlessly costs a little power, but one that is missed makes false effects.
    """
    return bool(with_nuisance["log_evidence"].sum() > without["log_evidence"].sum())
