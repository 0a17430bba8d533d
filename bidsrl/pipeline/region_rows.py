"""The regions' values in the rows of a regression: their unit, their signals' sizes, and who defined the regions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.names import snake_case
from bidsrl.design.contrasts import Contrast
from bidsrl.design.units import Modulator, compared_in, modulators_of, sole_modulator
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.group_regions import KEY, defining_column
from bidsrl.pipeline.regression_plan import REGIONS, Member
from bidsrl.pipeline.regression_tables import SUMMARIES, Tables
from bidsrl.pipeline.signal_sizes import not_redundant, sizes_in, varying


class Cell(NamedTuple):
    """The rows in which a column holds one contrast's values in one region."""

    column: str
    region: str
    glm: FirstLevel
    contrast: Contrast
    rows: np.ndarray


@dataclass(frozen=True)
class RegionRows:
    """Rows are indexed by participant."""

    glms: Mapping[str, FirstLevel]
    measures: pd.DataFrame
    region_columns: pd.DataFrame
    with_sessions: Callable[[list[str]], list[str]] = list  # adds the measures that hold a column session by session
    adjust_for_signal_sd: bool = True

    @classmethod
    def of(cls, tables: Tables) -> "RegionRows":
        glms = {glm.name: glm for glm in tables.plan.imaging.glms}
        adjust = tables.plan.study.group.adjust_for_signal_sd
        return cls(glms, tables.measures, tables.region_columns, tables.with_sessions, adjust)

    def cells(self, member: Member, rows: pd.DataFrame) -> list[Cell]:
        found = []
        for column, key, chosen in self._keys(member, rows):
            region, glm, label = key
            contrast = next(contrast for contrast in self.glms[glm].effects if contrast.label == label)
            found.append(Cell(column, region, self.glms[glm], contrast, chosen))
        return found

    def _keys(self, member: Member, rows: pd.DataFrame) -> Iterator[tuple[str, tuple, np.ndarray]]:
        described = self.region_columns
        for column in member.modelled:
            if member.settings.table == REGIONS and column in SUMMARIES:
                for key, places in rows.groupby(KEY, sort=False).indices.items():
                    yield column, key, np.isin(np.arange(len(rows)), places)
                continue
            names = self.with_sessions([column])
            holding = described["measure"].isin(names) | (described["measure"].astype("str") + "_mean").isin(names)
            # A signal is scaled over all sessions together, so any one session stands for the rest.
            for key in described.loc[holding, KEY][:1].itertuples(index=False, name=None):
                yield column, key, np.ones(len(rows), bool)

    def in_one_unit(self, member: Member, rows: pd.DataFrame) -> pd.DataFrame:
        """Put a signal's values in one unit, if the table of regions has it in several conditions."""
        cells = self.cells(member, rows)
        for cell in cells:
            if compared := _compared(cell, cells):
                sizes = sizes_in(self.measures.loc[rows.index], compared, cell.glm.name, cell.glm.task.scale)
                factors = np.where(cell.rows, sizes.factor(sole_modulator(cell.contrast), compared), 1)
                rows = rows.assign(**{cell.column: rows[cell.column] * factors})
        return rows

    def sizes(self, member: Member, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Give the covariates for the size of the signals behind each column of regions' values.

        Each is centred in its cell and 0 elsewhere, so it has its own slope there and takes nothing from the mean.
        """
        cells = self.cells(member, rows)
        by_column: dict[str, dict[str, np.ndarray]] = {cell.column: {} for cell in cells}
        for number, cell in enumerate(cells):
            compared = _compared(cell, cells) or compared_in(cell.contrast)
            modulators = modulators_of([cell.contrast])
            people = self.measures.loc[rows.index[cell.rows]]
            sizes = sizes_in(people, [*modulators, *compared], cell.glm.name, cell.glm.task.scale)
            columns = {name: values for one in modulators for name, values in sizes.covariates(one, compared).items()}
            for name, values in varying(pd.DataFrame(columns)).items():
                covariate = np.zeros(len(rows))
                covariate[cell.rows] = values / values.mean() - 1
                by_column[cell.column][snake_case("size", str(number), name)] = covariate
        return self._without_redundant(member, rows, by_column)

    def _without_redundant(
        self, member: Member, rows: pd.DataFrame, by_column: Mapping[str, Mapping[str, np.ndarray]]
    ) -> dict[str, pd.DataFrame]:
        """Drop what the formula's own SDs already hold. Columns that share a signal share its covariate."""
        given = rows[member.modelled].filter(regex="^signal_sd_").astype(float)
        design = np.column_stack([np.ones(len(rows)), given.fillna(given.mean())])
        every = pd.DataFrame({name: values for columns in by_column.values() for name, values in columns.items()})
        kept = every[not_redundant(every, design)]
        return {
            column: kept[[name for name in kept if any(np.allclose(kept[name], one) for one in columns.values())]]
            for column, columns in by_column.items()
        }

    def defining_shares(self, member: Member, rows: pd.DataFrame) -> dict[str, list[float]]:
        """For each column of regions' values, give the share of each cell's rows whose people define its region."""
        complete = rows[member.modelled].notna().all(axis=1).to_numpy()
        shares: dict[str, list[float]] = {}
        for cell in self.cells(member, rows):
            if (marks := defining_column(cell.region)) in self.measures:
                share = self.measures.loc[rows.index[cell.rows & complete], marks].mean()
                shares.setdefault(cell.column, []).append(share)
        return shares


def _compared(cell: Cell, cells: list[Cell]) -> list[Modulator]:
    """List the cell's signal in each condition that its column has, if there are several."""
    modulator = sole_modulator(cell.contrast)
    others = (sole_modulator(one.contrast) for one in cells if one.column == cell.column and one.glm is cell.glm)
    alike = list(dict.fromkeys(one for one in others if one and modulator and one.signal == modulator.signal))
    return alike if len(alike) > 1 else []
