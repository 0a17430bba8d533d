"""From trials and settings to the arrays that are fitted, and from arrays back to tables."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.problems import listing, refusal
from bidsrl.fitting.likelihood import Data, Likelihood
from bidsrl.models.evaluate import per_lane, spread_fixed
from bidsrl.models.lanes import Lanes
from bidsrl.models.model import Array, Model, Units
from bidsrl.regression.formula import Variable
from bidsrl.regression.matrix import complete_values, design_matrix


class Populations(NamedTuple):
    """A column's prior mean is coefficients @ design. The first coefficients are the populations' means."""

    design: Array  # (coefficient, column)
    of_column: Array


class Estimates(NamedTuple):
    """What a method of fitting finds. Parameters are on their natural scale, as (..., row, column)."""

    estimate: np.ndarray
    sd: np.ndarray
    draws: np.ndarray
    population: pd.DataFrame
    diagnostics: dict[str, float]
    faults: list[str]


@dataclass(frozen=True)
class Setup:
    likelihood: Likelihood
    data: Data
    populations: Populations
    lanes: Lanes
    cell_of_learner: np.ndarray  # (free parameter, learner)
    # A row for each of a table of (row, coefficient or spread): its labels, and `per`, its predictor's SD.
    terms: pd.DataFrame
    columns: pd.DataFrame  # whose each column of the likelihood is

    @property
    def population_count(self) -> int:
        return int(self.populations.of_column.max()) + 1

    def by_learner(self, table: np.ndarray) -> np.ndarray:
        """From (..., row, column) to (..., free parameter, learner)."""
        return table.reshape(*table.shape[:-2], -1)[..., self.cell_of_learner]

    def population_table(
        self, estimate: Any, low: Any = np.nan, high: Any = np.nan, r_hat: Any = np.nan, ess: Any = np.nan
    ) -> pd.DataFrame:
        """Effects are fitted per SD of their predictor, and reported per unit as well."""
        per = self.terms["per"]
        table = self.terms.drop(columns="per").assign(
            estimate=estimate / per, low=low / per, high=high / per, r_hat=r_hat, ess=ess
        )
        if "level" in table:
            table["standardized"] = np.where(table["term"].isin(["mean", "spread"]), np.nan, estimate)
        return table


def set_up(
    model: Model,
    lanes: Lanes,
    held: dict[str, Any],
    free: list[str],
    shared: Collection[str] = (),
    effects: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
) -> Setup:
    """`effects` and `groups` are indexed by participant."""
    if not free:
        raise refusal(f"Nothing is left to fit: {listing(held)} are all fixed.", "Free a parameter.")
    learners = lanes.learners.assign(condition=lanes.learners.get("condition", np.nan))
    sharing = bool(shared) and learners["condition"].notna().any()
    # A symptom belongs to the person, so their sessions must not count as further people.
    together = ["condition"] * bool(sharing) + ["session"] * (effects is not None)
    by_column = learners.groupby([key for key in learners if key not in together], dropna=False, observed=True)
    columns, column = by_column.size().index.to_frame(index=False), by_column.ngroup().to_numpy()
    # Each learner's row for each parameter.
    own = pd.Series(free, name="parameter").to_frame().merge(learners[["condition"]], how="cross")
    own["condition"] = own["condition"].where(~own["parameter"].isin(shared) & sharing)
    rows = own.drop_duplicates().sort_values(
        "parameter", key=lambda names: names.map(lambda name: model.parameters[name].solved), kind="stable"
    )
    rows = rows.reset_index(drop=True)
    row = own.merge(rows.reset_index(), how="left")["index"].to_numpy().reshape(len(free), -1)
    cell = row * len(columns) + column

    units = [model.parameters[name].units for name in rows["parameter"]]
    data = Data(
        steps=lanes.steps,
        fixed=per_lane(lanes, spread_fixed(lanes.learners, held)),
        cell=cell[:, lanes.learner_of_lane],
        column_of_lane=column[lanes.learner_of_lane],
        offset=np.array([lanes.scaling.response_mean * (unit is Units.RESPONSE_LEVEL) for unit in units]),
        scale=np.array([1.0 if unit is Units.NONE else lanes.scaling.response_sd for unit in units]),
    )
    populations, terms = _populations(columns, effects, groups)
    terms = (
        rows.merge(terms.drop(columns="condition"), how="cross")
        if sharing
        else rows[["parameter"]].merge(terms, how="cross")
    )
    likelihood = Likelihood(model, tuple(free), tuple(rows["parameter"]), len(columns))
    return Setup(likelihood, data, populations, lanes, cell, terms, columns)


def _populations(
    columns: pd.DataFrame, effects: pd.DataFrame | None, groups: pd.Series | None
) -> tuple[Populations, pd.DataFrame]:
    labels = columns.reindex(columns=["condition"])
    if groups is not None:
        labels["group"] = columns["participant_id"].map(groups)
        if len(lacking := columns["participant_id"][labels["group"].isna()].unique()):
            raise refusal(f"{listing(lacking)} have no group.", "Give everyone a group.")
    by_population = labels.groupby(list(labels), dropna=False, observed=True)
    populations, of_column = by_population.size().index.to_frame(index=False), by_population.ngroup().to_numpy()
    member = (np.arange(len(populations))[:, None] == of_column) * 1.0
    design, terms = [member], [populations.assign(term="mean", per=1.0)]
    if effects is not None:
        variables = [Variable(str(name)) for name in effects]
        values = complete_values(variables, effects.reindex(columns["participant_id"].unique()))
        matrix = design_matrix(((), *((variable,) for variable in variables)), values)
        for variable in variables:
            for name in matrix.columns_of[variable,]:
                predictor = matrix.table[name]
                scores = columns["participant_id"].map((predictor - predictor.mean()) / predictor.std())
                design.append(member * scores.to_numpy(float))
                level = name.removeprefix(variable.column) or np.nan
                terms.append(populations.assign(term=variable.column, level=level, per=predictor.std()))
    terms.append(populations.assign(term="spread", per=1.0))
    return Populations(np.vstack(design), of_column), pd.concat(terms, ignore_index=True)
