"""The people of a planned study: a model whose parameters are normal on their links' scales."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit, Scaling
from bidsrl.core.names import snake_case
from bidsrl.core.problems import Exit, refusal, suggest
from bidsrl.fitting.fit import fit, values_of
from bidsrl.fitting.likelihood import LINKS
from bidsrl.fitting.modes import BOUNDS, OTHER_BOUNDS
from bidsrl.fitting.scores import scores_under
from bidsrl.fitting.setup import Setup, set_up
from bidsrl.inputs.model_file import model_from_option
from bidsrl.models.evaluate import with_signals
from bidsrl.models.lanes import arrange, conditions_of
from bidsrl.models.model import Model
from bidsrl.models.sample import Replay

LEAST_SPREAD = 0.05  # a hierarchy has no parameter that is the same in everyone


@dataclass(frozen=True)
class Population:
    """In the trials that it is given, participants are numbered from 0 and each has every condition."""

    option: str  # the model's name or file, which a worker process loads for itself
    fixed: dict[str, Any]
    free: list[str]
    shared: list[str]
    scaling: Scaling
    # By the names of measures.tsv: parameter, condition, median, and spread on the link's scale.
    table: pd.DataFrame

    @classmethod
    def like(cls, option: str, fitted: Fit, people: pd.DataFrame | None = None) -> Self:
        """Spread as the `people` are, or else as the fit's draws are. Its estimates would be too close together."""
        blank = cls(option, fitted.fixed, fitted.free, fitted.shared, fitted.scaling, pd.DataFrame())
        labels, values = (fitted.parameters, fitted.draws) if people is None else (people, people[["estimate"]].T)
        setup, rows = blank._set_up(fitted.signals), {}
        for parameter in fitted.free:
            conditions = conditions_of(labels).mask(labels["parameter"].isin(fitted.shared), "")
            natural, raw = _link(setup, parameter)
            for condition in sorted(conditions[labels["parameter"] == parameter].unique()):
                own = np.asarray(values)[:, (labels["parameter"] == parameter) & (conditions == condition)]
                own = np.interp(own, natural, raw)
                summary = np.interp(own.mean(), raw, natural), max(own.std(), LEAST_SPREAD)
                rows[snake_case(parameter, condition)] = parameter, condition, *summary
        columns = ["parameter", "condition", "median", "spread"]
        return replace(blank, table=pd.DataFrame(rows.values(), pd.Index(rows, name="name"), columns))

    @property
    def model(self) -> Model:
        return model_from_option(self.option)

    def stating(self, stated: Mapping[str, tuple[float, float]]) -> Self:
        """With other medians and spreads. A name without its condition means every condition."""
        table = self.table.copy()
        for name, (median, spread) in stated.items():
            if not (rows := (table.index == name) | (table["parameter"] == name)).any():
                raise refusal(f"{name!r} is not an estimated parameter.", suggest(name, table.index), code=Exit.USAGE)
            self.model.check({table["parameter"][rows].iloc[0]: median})
            if not LEAST_SPREAD <= spread <= 5:
                cause, remedy = f"The spread of {name} is {spread}.", f"Give one from {LEAST_SPREAD} to 5."
                raise refusal(cause, remedy, code=Exit.USAGE)
            table.loc[rows, ["median", "spread"]] = median, spread
        return replace(self, table=table)

    def play(self, sequences: pd.DataFrame, random: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
        """New people's (person, parameter) deviations in SDs, and their trials with their true signals."""
        replay, setup = Replay(sequences, self.model, self.scaling), self._set_up(sequences)
        deviations = random.normal(size=(sequences["participant_id"].nunique(), len(self.table)))
        estimates = self._values(setup, deviations)
        values = values_of(setup.lanes, self.fixed, self.free, estimates)
        trials = replay.table(values, random)
        return deviations, with_signals(trials, self.model, arrange(trials, self.model, self.scaling), values)

    def _values(self, setup: Setup, deviations: np.ndarray) -> np.ndarray:
        """For each learner in turn, each free parameter on its own scale."""
        mean, spread = self._prior(setup)
        with jax.enable_x64():
            natural = setup.likelihood.natural(mean + spread * deviations[self._places(setup)], setup.data)
        return setup.by_learner(np.asarray(natural)).T.ravel()

    def fit(self, trials: pd.DataFrame, method: str, seed: int) -> Fit:
        settings: dict[str, Any] = {"free": self.free, "shared": self.shared, "seed": seed, "warn": False}
        return fit(trials, self.model, method, self.fixed, self.scaling.outcome, **settings)

    def estimates(self, fitted: Fit) -> np.ndarray:
        """(person, parameter)."""
        table = fitted.parameters
        names = list(map(self._name, table["parameter"], conditions_of(table)))
        return table.assign(name=names).pivot_table("estimate", "participant_id", "name")[self.table.index].to_numpy()

    def scores(self, trials: pd.DataFrame, seed: int) -> np.ndarray:
        """(person, parameter): what each adds to the hierarchy's test of an effect."""
        setup, scores = self._set_up(trials), np.empty((trials["participant_id"].nunique(), len(self.table)))
        scores[self._places(setup)] = scores_under(setup, *self._prior(setup), seed)
        return scores

    def _set_up(self, trials: pd.DataFrame) -> Setup:
        return set_up(self.model, arrange(trials, self.model, self.scaling), self.fixed, self.free, self.shared)

    def _name(self, parameter: str, condition: str) -> str:
        return snake_case(parameter, None if parameter in self.shared else condition)

    def _places(self, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
        """The person of each (row, column) of the likelihood, and its row of the table."""
        learners, likelihood = setup.lanes.learners, setup.likelihood
        person, row = np.empty((2, len(likelihood.rows), likelihood.columns), int)
        for parameter, cells in zip(self.free, setup.cell_of_learner, strict=True):
            person.flat[cells] = learners["participant_id"]
            row.flat[cells] = self.table.index.get_indexer([self._name(parameter, c) for c in conditions_of(learners)])
        return person, row

    def _prior(self, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
        means = np.array([np.interp(row.median, *_link(setup, row.parameter)) for row in self.table.itertuples()])
        rows = self._places(setup)[1]
        return means[rows], self.table["spread"].to_numpy()[rows]


def _link(setup: Setup, parameter: str) -> tuple[np.ndarray, np.ndarray]:
    """Natural values and the raw ones that give them, over the range that a fit can find."""
    link, row = setup.likelihood.model.parameters[parameter].link, setup.likelihood.rows.index(parameter)
    raw = np.linspace(*BOUNDS.get(link, OTHER_BOUNDS), 10_001)
    with jax.enable_x64():
        return setup.data.offset[row] + setup.data.scale[row] * np.asarray(LINKS[link](raw)), raw
