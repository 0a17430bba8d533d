"""What the cases of regressions and of mixed models share."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bidsrl.outputs.names import Output
from bidsrl.pipeline.regression_plan import plan_regressions
from bidsrl.pipeline.regression_rows import checked_models, in_subset
from bidsrl.pipeline.regression_runs import run_member
from bidsrl.pipeline.regressions import as_family
from bidsrl.study.regressions import Analysis
from nulls.case import ALPHA, Check, power

P = {Output.REGRESSIONS: "p"}
INTERVAL = {Output.REGRESSIONS: "low high"}
ANOVA_P = {Output.ANOVA: "p"}
COMPARISON_P = {Output.REGRESSION_COMPARISONS: "p"}
JACKKNIFE_P = {Output.JACKKNIFE: "p", Output.REGRESSION_COMPARISONS: "jackknife_p_max"}


def analyse(table: pd.DataFrame, part: int = 0, **keys: object) -> dict[Output, pd.DataFrame]:
    """The tables that an entry of [regressions] gives. A built-in analysis may have a second part."""
    entry = plan_regressions({"entry": Analysis.model_validate(keys)})[part]
    results = []
    for member in entry.members:
        rows = in_subset(member, table)
        results.append(run_member(member, rows, checked_models(member, rows), seed=0)[0])
    return as_family(entry, results)


def rows_for(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    """The rows of some terms or paths."""
    return table.set_index("path" if "path" in table else "term").loc[list(names)]


def rejects(table: pd.DataFrame, *names: str) -> np.ndarray:
    """Whether each named row's p is significant, or each row's if none is named. NaN where there is no p."""
    p = (rows_for(table, *names) if names else table)["p"].to_numpy()
    return np.where(np.isnan(p), np.nan, p < ALPHA)


def covers(rows: pd.DataFrame, truth: float | list[float], prefix: str = "") -> np.ndarray:
    return (rows[f"{prefix}low"].to_numpy() <= truth) & (truth <= rows[f"{prefix}high"].to_numpy())


def related(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A covariate with an SD of 1 that correlates 0.5 with the values."""
    return 0.5 * (values - values.mean()) / values.std() + 0.75**0.5 * random.normal(size=len(values))


def patients(count: int, controls: int) -> np.ndarray:
    return np.repeat([1.0, 0.0], [count, controls])


def both_kinds(tests: Callable[[str], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Run the tests with robust and with classical errors, under the keys of `beside_classical`."""
    return tests("robust") | {f"{key}, classical": found for key, found in tests("classical").items()}


def beside_classical(tests: dict[str, str]) -> dict[str, Check]:
    """Checks that each robust test keeps the power of the classical one."""
    checks = {}
    for key, test in tests.items():
        checks[key] = power(test, beside=f"{key}, classical")
        checks[f"{key}, classical"] = power(f"{test}, with classical errors")
    return checks
