"""A hierarchy frozen from an earlier fit, so that newcomers change nobody else's results."""

import hashlib

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.problems import listing, refusal
from bidsrl.fitting.point_estimates import under_population
from bidsrl.fitting.setup import Estimates, Setup
from bidsrl.models.lanes import LEARNER, learned_from


def fingerprints(trials: pd.DataFrame) -> dict[str, str]:
    """Of the columns that a participant has values in, so that they do not depend on who else is there."""

    def spelled(name: str) -> list[str]:
        # Someone else's missing value or fraction would turn 1 into 1.0.
        cells = trials[name].astype(str).str.removesuffix(".0").fillna("")
        return [cell and f"{name}={cell} " for cell in cells]

    lines = pd.Series(list(map("".join, zip(*map(spelled, learned_from(trials)), strict=True))))
    joined = lines.groupby(trials["participant_id"].to_numpy()).agg("\n".join)
    return {str(person): hashlib.sha256(text.encode()).hexdigest()[:16] for person, text in joined.items()}


def estimate_newcomers(setup: Setup, frozen: Fit, seed: int) -> Estimates:
    labels = setup.terms.drop(columns="per")
    known = labels.astype(str).merge(frozen.population.astype(dict.fromkeys(labels, str)), how="left")
    if len(new := known.loc[known["estimate"].isna(), "condition"].unique()):
        raise refusal(f"The frozen fit has no population for the condition {listing(new)}.", "Fit afresh.")
    estimates = under_population(setup, known["estimate"].to_numpy(), frozen.method == "hierarchical", seed)
    return estimates._replace(
        population=frozen.population, diagnostics=frozen.diagnostics, faults=frozen.faults + estimates.faults
    )


def keep_earlier(
    parameters: pd.DataFrame, draws: np.ndarray, prints: dict[str, str], frozen: Fit
) -> tuple[pd.DataFrame, np.ndarray]:
    """Those whose trials are unchanged keep the very estimates that they had."""
    keys = [*(name for name in LEARNER if name in parameters and name in frozen.parameters), "parameter"]
    earlier = parameters[keys].astype(str).merge(frozen.parameters[keys].astype(str).reset_index(), how="left")["index"]
    same = [prints[person] == frozen.fingerprints.get(person) for person in map(str, parameters["participant_id"])]
    kept, rows = parameters.copy(), earlier[same].to_numpy(int)
    kept.loc[same, ["estimate", "sd"]] = frozen.parameters[["estimate", "sd"]].to_numpy()[rows]
    draws = draws.copy()
    draws[:, same] = frozen.draws[np.arange(len(draws)) % len(frozen.draws)][:, rows]
    return kept, draws
