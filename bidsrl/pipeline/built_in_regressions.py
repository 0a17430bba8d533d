"""The trial-level analyses of Brown et al. 2018, as the entries that a user could have written."""

from typing import NamedTuple

import pandas as pd

from bidsrl.core.problems import listing, refusal
from bidsrl.regression.formula import variable_named
from bidsrl.study.regressions import Analysis

FASTEST, SLOWEST = 0.333, 5
PLAUSIBLE_TIMES = f"response_time >= {FASTEST} & response_time <= {SLOWEST}"
MILLISECONDS = 100  # nobody's median is as many seconds


class Recipe(NamedTuple):
    fixed: str
    slopes: str  # what is tested varies between people
    rivals: tuple[str, ...]  # their fixed terms


RECIPES = {
    "response_time": Recipe("associability + value + trial", "associability + value + trial", ("value + trial",)),
    "switching_history": Recipe(
        "better_lag1 + better_lag2 + better_lag3", "better_lag1 + better_lag2 + better_lag3", ()
    ),
    "switching_condition": Recipe("better_lag1 * condition", "better_lag1 * condition", ("better_lag1 + condition",)),
    "switching_associability": Recipe(
        "better_lag1 * prediction_error_lag1 * associability_lag1",
        "better_lag1",
        ("better_lag1 * prediction_error_lag1", "better_lag1"),
    ),
    "switching_activity": Recipe(
        "better_lag1 * {activity} * {symptom} + better_lag2 + better_lag3",
        "better_lag1",
        ("better_lag1 * {activity} + better_lag2 + better_lag3",),
    ),
    "switching_surprise": Recipe("better_lag1 * surprise_lag1", "better_lag1 * surprise_lag1", ("better_lag1",)),
}


def spell_out(name: str, entry: Analysis) -> dict[str, Analysis]:
    """Response time is also analysed in each participant, as a second entry."""
    recipe, timed = RECIPES[str(entry.analysis)], entry.analysis == "response_time"
    lists = {"activity": entry.activity, "symptom": entry.symptom}
    if any(bool(names) != (f"{{{key}}}" in recipe.fixed) for key, names in lists.items()):
        raise refusal("switching_activity, and no other analysis, needs `activity` and `symptom`.", "Check the keys.")
    quoted = {key: [variable_named(name).quoted for name in names] for key, names in lists.items() if names}
    random = f"(1 + {recipe.slopes} | participant_id)" if entry.random_slope else "(1 | participant_id)"
    outcome = "response_time" if timed else "switch"
    covariates = [variable_named(name).quoted for name in entry.covariates]
    if entry.symptom:
        # A covariate that goes with the symptom could otherwise pass its own interactions off as the symptom's.
        covariates = [f"better_lag1 * {{activity}} * {name}" for name in covariates]
    papers_form = not entry.random_slope and "errors" not in entry.model_fields_set
    formula, *rivals = (
        " + ".join([f"{outcome} ~ {fixed}", *covariates, random]) for fixed in (recipe.fixed, *recipe.rivals)
    )
    subset = f"{PLAUSIBLE_TIMES} & ({entry.subset})" if entry.subset else PLAUSIBLE_TIMES
    mixed = Analysis(
        formula=formula,
        table="trials",
        subset=subset if timed else entry.subset,
        each=entry.each | quoted,
        correction=entry.correction,
        errors="classical" if papers_form else entry.errors,
        family="gaussian" if timed else "binomial",
        against=rivals,
        without=entry.without,
        jackknife=entry.jackknife,
    )
    if not timed:
        return {name: mixed}
    shared = mixed.model_dump(include={"table", "subset", "each", "correction", "errors"})
    own = Analysis(formula=f"{outcome} ~ {recipe.fixed}", per_participant=True, covariates=entry.covariates, **shared)
    return {name: mixed, f"{name}.per_participant": own}


def check_times(settings: Analysis, trials: pd.DataFrame) -> None:
    """In other units, the few times that fall within the window would be analysed as if they were all."""
    if not (settings.subset or "").startswith(PLAUSIBLE_TIMES):
        return
    times = trials["response_time"].dropna()
    remedy = 'Give seconds under [trials], as in response_time = "rt / 1000"; or write a formula with its own subset.'
    if 2 * (outside := (~times.between(FASTEST, SLOWEST)).sum()) > len(times):
        cause = f"{outside} of {len(times)} response times are outside {FASTEST} to {SLOWEST} s."
        raise refusal(f"{cause} Their median is {times.median():g}.", remedy)
    medians = times.groupby(level=0).median()
    if len(slow := medians.index[medians > MILLISECONDS]):
        raise refusal(f"The response times of {listing(slow)} seem to be in milliseconds.", remedy)
