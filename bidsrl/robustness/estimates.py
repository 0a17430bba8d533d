"""A group effect in many regions at once, and under each variant."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.core.algebra import basis
from bidsrl.regression.imputation import pool
from bidsrl.regression.robust import robust_test


class Slope(NamedTuple):
    """Each has a value per region."""

    estimate: np.ndarray
    se: np.ndarray
    df: np.ndarray
    n: np.ndarray


@dataclass(frozen=True)
class GroupEffect:
    design: np.ndarray  # (participant, column)
    tested: np.ndarray  # (tested column, column)
    main: np.ndarray  # (participant, region), with none missing
    units: np.ndarray | None = None  # labels for participants who depend on one another
    pattern: np.ndarray | None = None  # values that choose the contrasts in the place of the main ones

    @cached_property
    def contrasts(self) -> np.ndarray:
        """(column, region). Of several tested columns, the combination that the main values follow most closely.

        It is scaled so that the main estimate is the root mean square of the differences that they explain.
        """
        if len(self.tested) == 1:
            return self.tested.T.repeat(self.main.shape[1], axis=1)
        found = basis(self.design)
        rows = self.tested @ found.to_coefficients
        slopes = rows @ (found.vectors.T @ (self.main if self.pattern is None else self.pattern))
        direction = np.linalg.solve(rows @ rows.T, slopes)
        return self.tested.T @ direction / np.sqrt(len(self.design) * np.vecdot(direction.T, slopes.T))

    def of(self, versions: np.ndarray) -> Slope:
        """From (version, participant, region) values. Several versions are pooled by Rubin's rules."""
        estimate, se, df, n = np.stack(
            [_slope(own, self.design, self.contrasts, self.units) for own in versions], axis=1
        )
        if len(versions) == 1:
            return Slope(estimate[0], se[0], df[0], n[0])
        rest = {"standardized": np.nan, "vif": np.nan}
        tables = [pd.DataFrame({"estimate": e, "se": s} | rest) for e, s in zip(estimate, se, strict=True)]
        pooled = pool(tables, df.min(axis=0))
        return Slope(pooled["estimate"].to_numpy(), pooled["se"].to_numpy(), pooled["df"].to_numpy(), n.min(axis=0))

    def adjusted(self, covariate: np.ndarray) -> Slope:
        design = np.column_stack([self.design, covariate - np.nanmean(covariate)])
        values = np.where(np.isfinite(covariate)[:, None], self.main, np.nan)
        return Slope(*_slope(values, design, np.pad(self.contrasts, ((0, 1), (0, 0))), self.units))

    def least_favourable_omission(self) -> tuple[Slope, np.ndarray]:
        """Estimate it without the participant whose absence lowers least squares' t most, and say who that is."""
        found, regions = basis(self.design), np.arange(self.main.shape[1])
        vectors, df = found.vectors, len(self.design) - found.vectors.shape[1] - 1
        weights = vectors @ (found.to_coefficients.T @ self.contrasts)
        whole, residuals = np.vecdot(weights.T, self.main.T), self.main - vectors @ (vectors.T @ self.main)
        # Someone who alone determines a column has no residual, and the design is not the same without them.
        free = 1 - np.vecdot(vectors, vectors)[:, None]
        free = np.where(free > 1e-8, free, np.nan)
        estimate = whole - weights * residuals / free
        noise = ((residuals**2).sum(axis=0) - residuals**2 / free).clip(0) / (df or np.nan)
        se = np.sqrt(noise * ((weights**2).sum(axis=0) + weights**2 / free))
        worst = np.nan_to_num(np.sign(whole) * _t(estimate, se), nan=np.inf).argmin(axis=0)
        others = self.main.copy()
        others[worst, regions] = np.nan
        return self.of(others[None]), worst

    def test(self, slope: Slope) -> dict[str, np.ndarray]:
        """Scheffé's interval and p, which allow for the data having chosen the combination. For one column, t's."""
        columns, t = len(self.tested), _t(slope.estimate, slope.se)
        margin = np.sqrt(columns * special.fdtri(columns, slope.df, 0.95)) * slope.se
        estimate, p = np.where(np.isnan(t), np.nan, slope.estimate), special.fdtrc(columns, slope.df, t**2 / columns)
        return {"estimate": estimate, "low": estimate - margin, "high": estimate + margin, "p": p, "n": slope.n}


def _t(estimate: np.ndarray, se: np.ndarray) -> np.ndarray:
    return estimate / np.where(se > 0, se, np.nan)


def _slope(values: np.ndarray, design: np.ndarray, contrasts: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """Give the fields of `Slope`, with robust errors, over the participants who have a value; or else NaN."""
    result = np.full((4, values.shape[1]), np.nan)
    present = np.isfinite(values)
    alike = defaultdict(list)
    for region in range(values.shape[1]):
        alike[present[:, region].tobytes(), contrasts[:, region].tobytes()].append(region)
    for regions in alike.values():
        rows = present[:, regions[0]]
        contrast = contrasts[:, regions[0]]
        if rows.sum() > design.shape[1] and basis(design[rows]).estimates(contrast):
            test = robust_test(
                design[rows], values[rows][:, regions], contrast[None], None if units is None else units[rows]
            )
            result[:3, regions] = test.estimate[0], test.se[0], test.df
            result[3, regions] = rows.sum()
    return result
