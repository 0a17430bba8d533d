"""Draw studies from batches of simulated people, test them, and say how far chance may have moved the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.algebra import residuals
from bidsrl.fitting.scores import unmix
from bidsrl.fitting.selection import select_models
from bidsrl.simulate.batch import Results, Values

HIERARCHY_ALPHA = 0.05  # effects.tsv has 95% intervals
DECISIVE = 0.9  # a protected exceedance

Row = dict[str, Any]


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
    """The t of each column of `symptoms` in a regression of `measured` on it and the covariates, and the df."""
    known = np.isfinite(measured)
    design = np.column_stack([np.ones(len(measured)), covariates])[known]
    if (df := len(design) - design.shape[1] - 1) < 1:
        return np.zeros(symptoms.shape[1]), 1
    left = residuals(np.column_stack([measured, symptoms])[known], design)
    left /= np.linalg.norm(left, axis=0)
    correlation = left[:, 0] @ left[:, 1:]
    return correlation * np.sqrt(df / (1 - correlation**2)), df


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
        return self._power("parameter_power", values, effects, caution, HIERARCHY_ALPHA)

    def region_power(self, effects: pd.DataFrame, alpha: float) -> Iterator[Row]:
        values = [batch.regions for batch in self.batches if batch.regions]
        return self._power("region_power", values, effects, np.ones(effects.shape[1]), alpha)

    def parameter_recovery(self, names: Sequence[str]) -> Iterator[Row]:
        correlations = np.array([batch.recovery[self.participants] for batch in self.batches if batch.recovery])
        for name, own in zip(names, correlations.T, strict=True):
            yield self._row("parameter_recovery", name, average(own, -1, 1))

    def model_recovery(self) -> Iterator[Row]:
        """A symptom plays no part here, so only studies that share nobody are different studies."""
        batches, n = [batch.evidence for batch in self.batches if batch.evidence], self.participants
        for name in batches[0] if batches else ():
            starts = range(0, len(batches[0][name]) - n + 1, n)
            hits = [[_selects(own[name][start : start + n].dropna(), name) for start in starts] for own in batches]
            yield self._row("model_recovery", name, share(np.array(hits)))

    def _power(
        self, measure: str, values: Sequence[Values], effects: pd.DataFrame, caution: np.ndarray, alpha: float
    ) -> Iterator[Row]:
        for index, (name, own) in enumerate(effects.items()):
            sizes = own.dropna()
            studies = [zip(batch.truth[..., index], batch.measured[..., index], strict=True) for batch in values]
            p = np.array([[self._test(*one, sizes.to_numpy(), caution[index]) for one in batch] for batch in studies])
            for (basis, size), hits in zip(sizes.items(), np.moveaxis(p < alpha, -1, 0), strict=True):
                yield self._row(measure, str(name), share(hits)) | {"basis": basis, "effect": size}

    def _test(self, truth: np.ndarray, measured: np.ndarray, effects: np.ndarray, caution: float) -> np.ndarray:
        """A study's p for each effect. Drawing the symptom from the person leaves the person free of the effect."""
        people = self.random.permutation(len(truth))[: self.participants]
        unrelated = self.random.normal(size=(len(people), 1 + self.covariates))
        symptoms = effects * truth[people, None] + np.sqrt(1 - effects**2) * unrelated[:, :1]
        t, df = partial_t(measured[people], symptoms, unrelated[:, 1:])
        return 2 * special.stdtr(df, -caution * np.abs(t))

    def _row(self, measure: str, target: str, found: Estimate) -> Row:
        return {"measure": measure, "target": target, "participants": self.participants, **found._asdict()}


def collinearity(batches: Sequence[Results], names: Sequence[str]) -> Iterator[Row]:
    """The median person's VIF. For someone in whom a modulator cannot be estimated, it counts as infinite."""
    vifs = [np.where(np.isnan(batch.vif), np.inf, batch.vif) for batch in batches]
    medians = np.array([np.quantile(own, 0.5, axis=0, method="higher") for own in vifs])
    for name, own in zip(names, medians.T, strict=True):
        found = average(own, 1, np.inf) if np.isfinite(own).all() else Estimate(np.inf, np.nan, np.nan, len(own))
        yield {"measure": "vif", "target": name, **found._asdict()}


def _selects(evidence: pd.DataFrame, name: str) -> bool:
    return len(evidence) > 0 and select_models(evidence)["protected_exceedance"][name] > DECISIVE
