"""What a fitted model predicts, against what people did."""

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.fitting.fit import values_of
from bidsrl.models.model import Model, Values
from bidsrl.models.sample import Replay

SIMULATIONS = 200
MOST_CUES = 6
BINS = 5
LEVELS, REPEATS = 9, 5


class Predictor:
    """Behaviour is the response or, for choices, whether the option that paid best over the block was chosen."""

    def __init__(self, model: Model, fit: Fit, seed: int) -> None:
        self.fit, self.random = fit, np.random.default_rng(seed)
        self.replay = replay = Replay(fit.signals, model, fit.scaling)
        self.played = fit.signals[replay.lanes.played].reset_index(drop=True)
        self.condition = self.played.get("condition", pd.Series(np.nan, self.played.index, name="condition"))
        if model.pavlovian:
            self.observed = self.played["response"].to_numpy(float)
            return
        paid = pd.DataFrame(np.where(replay.chosen, replay.outcome[:, None], np.nan))
        forgone = pd.DataFrame(np.where(replay.offered, replay.forgone[:, None], np.nan))
        worth, guess = (table.groupby(replay.lanes.episode).transform("mean") for table in (paid, forgone))
        self.best = np.where(replay.offered, worth.fillna(guess).fillna(-np.inf), -np.inf).argmax(axis=1)
        self.observed = (replay.chosen.argmax(axis=1) == self.best) * 1.0

    def _behave(self, values: Values) -> np.ndarray:
        if self.replay.model.pavlovian:
            return self.replay.responses(values, self.random)
        return (self.replay.choices(values, self.replay.payoffs(self.random), self.random) == self.best) * 1.0

    def _values(self, estimates: np.ndarray) -> dict[str, np.ndarray]:
        return values_of(self.replay.lanes, self.fit.fixed, self.fit.free, estimates)

    def curves(self) -> pd.DataFrame:
        """The group's mean by trial, and the 95% band of that mean over simulated studies."""
        cue = self.played.get("cue")
        cue = (
            cue if cue is not None and cue.nunique() <= MOST_CUES else pd.Series(np.nan, self.played.index, name="cue")
        )
        trial = cue.groupby([self.replay.lanes.episode, cue], dropna=False).cumcount().rename("trial") + 1
        seen = ~np.isnan(self.observed)
        points = pd.Series(self.observed)[seen].groupby([self.condition, cue, trial], dropna=False)
        table, point = points.agg(observed="mean", n="size").reset_index(), points.ngroup().to_numpy()
        draws = self.random.choice(self.fit.draws, SIMULATIONS)
        means = [np.bincount(point, self._behave(self._values(draw))[seen]) / table["n"] for draw in draws]
        low, high = np.quantile(means, [0.025, 0.975], axis=0)
        return table.assign(predicted=np.mean(means, axis=0), low=low, high=high)

    def calibration(self) -> pd.DataFrame:
        """Five bins of the predicted probability of the first option, or fifths of the predicted response."""
        if self.replay.model.pavlovian:
            predicted, observed = self.played["predicted_response"], self.played["response"]
            place = predicted.where(observed.notna()).groupby(self.condition, dropna=False).rank(pct=True)
        else:
            lanes = self.replay.lanes
            place = predicted = self.played["first_option_probability"]
            observed = (self.replay.chosen & lanes.rows(lanes.steps.trial.first)).any(axis=1) * 1.0
        columns = {"bin": np.ceil(place * BINS).clip(1, BINS), "predicted": predicted, "observed": observed}
        table = pd.DataFrame(columns).dropna().join(self.condition)
        summaries = {"predicted": ("predicted", "mean"), "observed": ("observed", "mean"), "n": ("observed", "size")}
        return table.groupby(["condition", "bin"], dropna=False).agg(**summaries).reset_index()

    def performance(self) -> pd.DataFrame:
        """The share of best choices when everyone is given one value of a parameter, and keeps their others."""
        estimates, tables = self._values(self.fit.parameters["estimate"].to_numpy()), []
        for name in self.fit.free:
            plausible = self.fit.draws[:, self.fit.parameters["parameter"] == name]
            low, high = self.replay.model.parameters[name].range.value
            low, high = (0.02, 0.98) if (low, high) == (0, 1) else np.quantile(plausible, [0.01, 0.99])
            for level in np.linspace(low, high, LEVELS):
                values = estimates | {name: np.full_like(estimates[name], level)}
                best = pd.Series(np.mean([self._behave(values) for _ in range(REPEATS)], axis=0))
                table = best.groupby(self.condition, dropna=False).mean().reset_index(name="performance")
                tables.append(table.assign(parameter=name, value=level))
        return pd.concat(tables, ignore_index=True)[["parameter", "condition", "value", "performance"]]
