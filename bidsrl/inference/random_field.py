"""Random-field p-values of clusters and peaks, as SPM12 defines them (Worsley et al. 1996, Hum Brain Mapp 4:58)."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from bidsrl.inference.smoothness import EPSILON, ROUGHNESS

Values = np.ndarray | float


@dataclass(frozen=True)
class Statistic:
    """t; or, if the contrast has several `rows`, the square root of F, which is on the same scale."""

    df: float
    rows: int = 1

    @property
    def is_f(self) -> bool:
        return self.rows > 1

    @property
    def name(self) -> str:
        return "F" if self.is_f else "t"

    def tail(self, t: Values) -> np.ndarray:
        return special.fdtrc(self.rows, self.df, np.square(t)) if self.is_f else special.stdtr(self.df, -t)

    def quantile(self, p: float) -> float:
        """The value whose upper tail is `p`."""
        if not self.is_f:
            return -float(special.stdtrit(self.df, p))
        return float(np.sqrt(self.df / self.rows * (1 / special.betaincinv(self.df / 2, self.rows / 2, p) - 1)))

    def euler_densities(self, t: Values) -> np.ndarray:
        """In 0 to 3 dimensions. A t field is one of the two tails of an F field with one row."""
        k, v = self.rows, self.df
        x = k * np.square(t) / v
        polynomials = (
            1,
            (v - 1) * x - (k - 1),
            (v - 1) * (v - 2) * x**2 - (2 * v * k - v - k - 1) * x + (k - 1) * (k - 2),
        )
        densities = [self.tail(t)]
        for d, polynomial in enumerate(polynomials, 1):
            gammas = special.gammaln((v + k - d) / 2) - special.gammaln(v / 2) - special.gammaln(k / 2)
            shape = np.exp(gammas + (k - d) / 2 * np.log(x) - (v + k - 2) / 2 * np.log1p(x))
            densities.append((ROUGHNESS / (4 * np.pi)) ** (d / 2) * shape * polynomial * (2 if self.is_f else 1))
        return np.array(densities)


@dataclass(frozen=True)
class Field:
    """What cannot be had, as when the smoothness is unknown, is NaN."""

    statistic: Statistic
    resels: np.ndarray
    voxels: float = np.inf

    def expected_clusters(self, t: Values) -> np.ndarray:
        expected = self.resels @ self.statistic.euler_densities(t).clip(min=EPSILON)
        return np.where((expected > 0) & np.isfinite(expected), expected, np.nan)

    @property
    def dimension(self) -> int:
        return int(np.flatnonzero(self.resels)[-1])

    def expected_size(self, threshold: float) -> float:
        """Of a cluster, in resels."""
        density = self.statistic.euler_densities(threshold).clip(min=EPSILON)
        return density[0] / density[self.dimension] if self.dimension else np.nan

    def p_extent(self, size: Values, threshold: float) -> np.ndarray:
        """The chance that a cluster has at least `size` resels."""
        scaled = special.gamma(self.dimension / 2 + 1) * size / self.expected_size(threshold)
        return np.exp(-(scaled ** (2 / max(self.dimension, 1))))

    def p_clusters(self, count: int, p_extent: Values, threshold: float) -> np.ndarray:
        """The chance of at least `count` clusters so large."""
        return special.gammainc(count, (self.expected_clusters(threshold) + EPSILON) * p_extent)

    def p_peak(self, t: np.ndarray) -> np.ndarray:
        """Uncorrected. SPM's is slightly below the plain tail."""
        return -np.expm1(-self.statistic.tail(t))

    def p_peak_familywise(self, t: np.ndarray) -> np.ndarray:
        return np.fmin(-np.expm1(-self.expected_clusters(t)), self.voxels * self.statistic.tail(t)).clip(max=1)

    def critical_height(self, alpha: float) -> float:
        """The lower of Bonferroni's threshold and the field's."""

        def excess(t: Values) -> np.ndarray:
            return -np.expm1(-self.expected_clusters(t)) - alpha

        heights = np.geomspace(1, 1e4, 400)
        crossings = np.flatnonzero((excess(heights[:-1]) > 0) & (excess(heights[1:]) <= 0))
        found = optimize.brentq(excess, *heights[crossings[-1] :][:2]) if len(crossings) else np.inf
        return min(found, self.statistic.quantile(alpha / self.voxels)) if np.isfinite(self.voxels) else found


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q-values."""
    order = np.argsort(p)[::-1]
    q = np.empty_like(p)
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q
