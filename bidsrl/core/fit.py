"""A fitted learning model."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Convergence:
    """The sampler's worst diagnostics."""

    r_hat: float  # of the population's parameters, as are both sample sizes
    ess_bulk: float
    ess_tail: float
    r_hat_participants: float
    divergences: int
    draws: int

    @property
    def faults(self) -> list[str]:
        """Why the fit cannot be trusted; empty if it can."""
        checks = [
            (self.r_hat < 1.01, f"R-hat is {self.r_hat:.3f} (want under 1.01)"),
            (self.ess_bulk > 400, f"the bulk effective sample size is {self.ess_bulk:.0f} (want over 400)"),
            (self.ess_tail > 400, f"the tail effective sample size is {self.ess_tail:.0f} (want over 400)"),
            # Looser, because the worst of hundreds exceeds 1.01 by chance.
            (
                self.r_hat_participants < 1.05,
                f"a participant's R-hat is {self.r_hat_participants:.3f} (want under 1.05)",
            ),
            (
                self.divergences <= self.draws / 100,
                f"{self.divergences} of {self.draws} draws diverged (want at most 1%)",
            ),
        ]
        return [fault for passed, fault in checks if not passed]


@dataclass(frozen=True)
class Fit:
    model: str
    parameters: pd.DataFrame  # a row per participant, condition and free parameter
    signals: pd.DataFrame  # the trials, with the model's signals at each participant's estimates
    population: pd.DataFrame  # means and spreads, on the link's scale
    fixed: dict[str, float]
    outcome_scale: float
    convergence: Convergence

    @property
    def converged(self) -> bool:
        return not self.convergence.faults

    @property
    def warning(self) -> str | None:
        if self.converged:
            return None
        return f"The fit of {self.model} did not converge: {'; '.join(self.convergence.faults)}."
