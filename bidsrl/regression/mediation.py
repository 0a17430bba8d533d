"""Linear mediation, with a percentile bootstrap of the indirect effect."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis
from bidsrl.core.problems import listing, refusal
from bidsrl.regression.correlation import single_column
from bidsrl.regression.formula import Formula, variable_named
from bidsrl.regression.linear import estimate
from bidsrl.regression.specification import check_independent, specify
from bidsrl.regression.wald import t_tests

SAMPLES = 5000


def mediation_formula(x: str, mediator: str, y: str, covariates: Sequence[str]) -> Formula:
    """The model of the outcome, which holds every variable."""
    if len(set(names := [x, mediator, y, *covariates])) < len(names):
        raise refusal(f"The mediation has a column twice: {listing(names)}.", "Name each once.")
    return Formula(variable_named(y), ((), *((variable_named(name),) for name in (x, mediator, *covariates))))


def mediate(
    x: str,
    mediator: str,
    y: str,
    table: pd.DataFrame,
    covariates: str | Sequence[str] = (),
    samples: int = SAMPLES,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each path: a, b, c (total), c_prime (direct), and a × b by bootstrap and by Sobel's formula."""
    formula = mediation_formula(x, mediator, y, [covariates] if isinstance(covariates, str) else covariates)
    (full,) = specify([formula], table)
    check_independent(full)
    _, (cause,), (middle,), *_ = formula.terms
    x, mediator = single_column(full, cause), single_column(full, middle)
    terms = tuple(term for term in formula.terms if term != (middle,))
    a, c = (estimate(full.with_formula(Formula(one, terms)), reml=False) for one in (middle, formula.outcome))
    both = estimate(full, reml=False).coefficients
    paths = pd.DataFrame([a.coefficients.iloc[1], both.iloc[2], c.coefficients.iloc[1], both.iloc[1]])

    (a_size, b_size), (a_se, b_se) = paths["estimate"].iloc[:2], paths["se"].iloc[:2]
    design, indirect = full.fixed.table, a_size * b_size
    main = np.column_stack([design[x], design[mediator], full.outcome])
    draws = _bootstrap(main, design.drop(columns=[x, mediator]).to_numpy(), samples, np.random.default_rng(seed))
    low, high = np.quantile(draws, [0.025, 0.975])
    p = min(1, 2 * (1 + min((draws <= 0).sum(), (draws >= 0).sum())) / (1 + len(draws)))
    products = pd.DataFrame(
        [
            {"estimate": indirect, "se": draws.std(ddof=1), "p": p, "low": low, "high": high, "samples": len(draws)},
            t_tests(indirect, np.hypot(a_size * b_se, b_size * a_se), np.inf),
        ]
    )
    found = pd.concat([paths.drop(columns=["term", "vif"]), products], ignore_index=True).assign(n=len(design))
    sd_x, sd_mediator, sd_y = main.std(axis=0)
    scale = np.array([sd_x / sd_mediator, sd_mediator / sd_y, *[sd_x / sd_y] * 4])
    found.insert(0, "path", ["a", "b", "c", "c_prime", "indirect", "indirect_sobel"])
    found.insert(1, "predictor", [x, mediator, x, x, x, x])
    found.insert(2, "outcome", [mediator, *[y] * 5])
    ends = {f"standardized_{end}": found[end] * scale for end in ("low", "high")}
    return found.assign(standardized=found["estimate"] * scale, **ends)


def _bootstrap(main: np.ndarray, covariates: np.ndarray, samples: int, random: np.random.Generator) -> np.ndarray:
    """a × b in resamples of the rows. `main` is x, the mediator and y. Those where a path is undefined are left out."""
    n, scale = len(main), main.std(axis=0)
    data = np.column_stack([(main - main.mean(axis=0)) / scale, basis(covariates).vectors * n**0.5])
    products = np.array([drawn.T @ drawn / n for drawn in (data[random.integers(n, size=n)] for _ in range(samples))])
    # A rare level of a covariate may not be drawn, and then needs no adjusting for.
    inverse = np.linalg.pinv(products[:, 3:, 3:], rcond=1e-10, hermitian=True)
    adjusted = products[:, :3, :3] - products[:, :3, 3:] @ inverse @ products[:, 3:, :3]
    adjusted = adjusted[np.linalg.det(adjusted[:, :2, :2]) > 1e-10]
    a = adjusted[:, 0, 1] / adjusted[:, 0, 0]
    b = np.linalg.solve(adjusted[:, :2, :2], adjusted[:, :2, 2:])[:, 1, 0]
    return a * b * scale[2] / scale[0]
