"""A fitted learning model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Scaling:
    """What a fit takes from the study as a whole. A frozen hierarchy keeps it."""

    outcome: float  # what outcomes are divided by
    large: float  # the magnitude above which an outcome is large
    totals: dict[str, float]  # by condition, the lowest outcome plus the highest
    response_mean: float
    response_sd: float


@dataclass(frozen=True)
class Fit:
    model: str
    method: str
    parameters: pd.DataFrame  # a row per participant, condition and free parameter
    signals: pd.DataFrame  # the trials, with the model's signals at each participant's estimates
    mean_parameters: pd.DataFrame  # the mean of the estimates (for `mle`, their median), by condition and parameter
    mean_signals: pd.DataFrame  # for each trial, the signals at those means
    population: pd.DataFrame  # means, spreads and effects, on the link's scale
    draws: np.ndarray  # (draw, row of `parameters`), from the posterior; for `mle`, just the estimates
    fixed: dict[str, Any]  # a value, or one per condition
    shared: list[str]  # the parameters that are the same in every condition
    priors: str
    scaling: Scaling
    fingerprints: dict[str, str]  # of each participant's trials
    diagnostics: dict[str, float]
    faults: list[str]  # why it cannot be trusted

    @property
    def outcome_scale(self) -> float:
        return self.scaling.outcome

    @property
    def free(self) -> list[str]:
        return list(self.parameters["parameter"].unique())

    @property
    def converged(self) -> bool:
        return not self.faults

    @property
    def warning(self) -> str | None:
        return f"The fit of {self.model} did not converge: {'; '.join(self.faults)}." if self.faults else None
