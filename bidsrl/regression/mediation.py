"""Linear mediation, and an interval for the indirect effect."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bidsrl.core.algebra import basis
from bidsrl.core.problems import listing, refusal
from bidsrl.regression.correlation import single_column
from bidsrl.regression.formula import Formula, variable_named
from bidsrl.regression.linear import estimate
from bidsrl.regression.specification import CLASSICAL, ROBUST, check_independent, specify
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
    errors: str = ROBUST,
) -> pd.DataFrame:
    """Give a row for each path: a, b, c (total), c_prime (direct) and indirect (a × b).

    With "robust" `errors`, the indirect path's interval is from `samples` draws of a and b from their t distributions.
    With "classical" ones it is a percentile bootstrap, and a further row has Sobel's test.
    """
    formula = mediation_formula(x, mediator, y, [covariates] if isinstance(covariates, str) else covariates)
    (full,) = specify([formula], table, errors=errors)
    check_independent(full)
    _, (cause,), (middle,), *_ = formula.terms
    x, mediator = single_column(full, cause), single_column(full, middle)
    terms = tuple(term for term in formula.terms if term != (middle,))
    a, c = (estimate(full.with_formula(Formula(one, terms)), reml=False) for one in (middle, formula.outcome))
    both = estimate(full, reml=False).coefficients
    paths = pd.DataFrame([a.coefficients.iloc[1], both.iloc[2], c.coefficients.iloc[1], both.iloc[1]])

    design = full.fixed.table
    main = np.column_stack([design[x], design[mediator], full.outcome])
    random = np.random.default_rng(seed)
    a_path, b_path = paths.iloc[0], paths.iloc[1]
    indirect = a_path["estimate"] * b_path["estimate"]
    if errors == CLASSICAL:
        draws = _bootstrap(main, design.drop(columns=[x, mediator]).to_numpy(), samples, random)
        sobel_se = np.hypot(a_path["estimate"] * b_path["se"], b_path["estimate"] * a_path["se"])
        products = {"indirect": _percentiles(indirect, draws), "indirect_sobel": t_tests(indirect, sobel_se, np.inf)}
    else:
        draws = _plausible(a_path, samples, random) * _plausible(b_path, samples, random)
        products = {"indirect": _percentiles(indirect, draws)}

    found = pd.concat([paths.drop(columns=["term", "vif"]), pd.DataFrame(products.values())], ignore_index=True)
    found["n"] = len(design)
    from_x_to_y = 2 + len(products)
    sd_x, sd_mediator, sd_y = main.std(axis=0)
    scale = np.array([sd_x / sd_mediator, sd_mediator / sd_y, *[sd_x / sd_y] * from_x_to_y])
    found.insert(0, "path", ["a", "b", "c", "c_prime", *products])
    found.insert(1, "predictor", [x, mediator, *[x] * from_x_to_y])
    found.insert(2, "outcome", [mediator, y, *[y] * from_x_to_y])
    ends = {f"standardized_{end}": found[end] * scale for end in ("low", "high")}
    return found.assign(standardized=found["estimate"] * scale, **ends)


def _plausible(path: pd.Series, samples: int, random: np.random.Generator) -> np.ndarray:
    """Draw values of a path from the distribution that its interval comes from."""
    return path["estimate"] + path["se"] * random.standard_t(path["df"], samples)


def _percentiles(indirect: float, draws: np.ndarray) -> dict[str, float]:
    """Give the indirect path's row. It has no test if a path has none."""
    low, high = np.quantile(draws, [0.025, 0.975])
    p = min(1, 2 * (1 + min((draws <= 0).sum(), (draws >= 0).sum())) / (1 + len(draws)))
    row = {"estimate": indirect, "se": draws.std(ddof=1), "low": low, "high": high, "samples": len(draws)}
    return row | {"p": np.nan if np.isnan(low) else p}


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
