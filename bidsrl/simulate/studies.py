"""Draw studies from batches of simulated people, test them, and say how far chance may have moved the result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.algebra import basis
from bidsrl.fitting.effects import ALPHA
from bidsrl.fitting.scores import unmix
from bidsrl.regression.robust import robust_test
from bidsrl.simulate.batch import Results, Values

Row = dict[str, Any]
# (target, what was measured of it, a symptom for each effect, the covariates) -> whether each effect is found
Finder = Callable[[int, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float
    studies: int


def share(hits: np.ndarray) -> Estimate:
    """Of (batch, study). Wilson's interval, for as many independent studies as the batches' scatter implies."""
    rate, scatter = hits.mean(), hits.mean(axis=1).var(ddof=1) / len(hits)
    independent = min(hits.size, rate * (1 - rate) / scatter) if scatter > 1e-12 else hits.size
    pull = special.stdtrit(len(hits) - 1, 0.975) ** 2 / independent
    centre, half = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return Estimate(rate, max((centre - half) / (1 + pull), 0), min((centre + half) / (1 + pull), 1), hits.size)


def average(values: np.ndarray, low: float, high: float) -> Estimate:
    """Of a value from each batch, which lies between `low` and `high`."""
    half = special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return Estimate(values.mean(), max(values.mean() - half, low), min(values.mean() + half, high), len(values))


def partial_t(measured: np.ndarray, symptoms: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, int]:
    """The t of each column of `symptoms` in a regression of `measured` on it and the covariates, and the df.

    Its error is the larger of the classical one and HC3, as that of an effect inside the hierarchy is.
    """
    known = np.isfinite(measured)
    design = np.column_stack([np.ones(len(measured)), covariates])[known]
    if (df := len(design) - design.shape[1] - 1) < 1:
        return np.zeros(symptoms.shape[1]), 1
    vectors = basis(design).vectors
    together = np.column_stack([measured, symptoms])[known]
    outcome, directions = np.split(together - vectors @ (vectors.T @ together), [1], axis=1)
    directions = directions / np.linalg.norm(directions, axis=0)
    slopes = (directions * outcome).sum(axis=0)
    errors = outcome - directions * slopes
    leverages = (vectors**2).sum(axis=1, keepdims=True) + directions**2
    classical = (errors**2).sum(axis=0) / df
    robust = ((directions * errors / (1 - leverages)) ** 2).sum(axis=0)
    return slopes / np.sqrt(np.maximum(classical, robust)), df


def regression_p(measured: np.ndarray, symptoms: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """The robust p of each column of `symptoms` in a regression of `measured` on it and the covariates."""
    known = np.isfinite(measured)
    others = np.column_stack([np.ones(len(measured)), covariates])[known]
    if len(others) < others.shape[1] + 2:
        return np.ones(symptoms.shape[1])
    contrast = np.eye(1, others.shape[1] + 1)
    designs = (np.column_stack([symptom, others]) for symptom in symptoms[known].T)
    return np.array([robust_test(design, measured[known], contrast).p for design in designs])


@dataclass(frozen=True)
class Studies:
    """Those of one sample size."""

    batches: Sequence[Results]
    participants: int
    covariates: int
    random: np.random.Generator

    def parameter_power(self, effects: pd.DataFrame) -> Iterator[Row]:
        """`effects` has a row for each basis of the effect and a column for each target."""
        values = [batch.parameters for batch in self.batches]
        scores = np.vstack([own.measured[0] for own in values])
        weights, caution = unmix(np.atleast_2d(np.cov(scores.T)), self.participants)
        values = [own._replace(measured=own.measured @ weights) for own in values]

        def finds(target: int, measured: np.ndarray, symptoms: np.ndarray, covariates: np.ndarray) -> np.ndarray:
            t, df = partial_t(measured, symptoms, covariates)
            return 2 * special.stdtr(df, -caution[target] * np.abs(t)) < ALPHA / len(caution)

        return self._power("parameter_power", values, effects, finds)

    def region_power(self, effects: pd.DataFrame, alpha: float) -> Iterator[Row]:
        values = [batch.regions for batch in self.batches if batch.regions]
        return self._power("region_power", values, effects, lambda _, *study: regression_p(*study) < alpha)

    def parameter_recovery(self, names: Sequence[str]) -> Iterator[Row]:
        correlations = np.array([batch.recovery[self.participants] for batch in self.batches if batch.recovery])
        for name, own in zip(names, correlations.T, strict=True):
            yield self._row("parameter_recovery", name, average(own, -1, 1))

    def model_recovery(self) -> Iterator[Row]:
        batches = [batch.chosen for batch in self.batches if batch.chosen]
        for name in batches[0] if batches else ():
            hits = [chosen[name][self.participants] for chosen in batches]
            yield self._row("model_recovery", name, share(np.array(hits)))

    def _power(self, measure: str, values: Sequence[Values], effects: pd.DataFrame, finds: Finder) -> Iterator[Row]:
        for target, (name, column) in enumerate(effects.items()):
            sizes = column.dropna()
            found = []
            for batch in values:
                studies = zip(batch.truth[..., target], batch.measured[..., target], strict=True)
                found.append([finds(target, *self._draw(*study, sizes.to_numpy())) for study in studies])
            for (origin, size), hits in zip(sizes.items(), np.moveaxis(np.array(found), -1, 0), strict=True):
                yield self._row(measure, str(name), share(hits)) | {"basis": origin, "effect": size}

    def _draw(self, truth: np.ndarray, measured: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, ...]:
        """A study's measured values, its symptom under each effect, and its covariates.

        Drawing the symptom from the person leaves the person free of the effect.
        """
        people = self.random.permutation(len(truth))[: self.participants]
        unrelated = self.random.normal(size=(len(people), 1 + self.covariates))
        symptoms = effects * truth[people, None] + np.sqrt(1 - effects**2) * unrelated[:, :1]
        return measured[people], symptoms, unrelated[:, 1:]

    def _row(self, measure: str, target: str, found: Estimate) -> Row:
        return {"measure": measure, "target": target, "participants": self.participants, **found._asdict()}


def collinearity(batches: Sequence[Results], names: Sequence[str]) -> Iterator[Row]:
    """The median person's VIF. For someone in whom a modulator cannot be estimated, it counts as infinite."""
    vifs = [np.where(np.isnan(batch.vif), np.inf, batch.vif) for batch in batches]
    medians = np.array([np.quantile(own, 0.5, axis=0, method="higher") for own in vifs])
    for name, own in zip(names, medians.T, strict=True):
        found = average(own, 1, np.inf) if np.isfinite(own).all() else Estimate(np.inf, np.nan, np.nan, len(own))
        yield {"measure": "vif", "target": name, **found._asdict()}
