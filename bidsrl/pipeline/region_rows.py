"""The regions' values in the rows of a regression: their unit, their signals' sizes, and who defined the regions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.design.accounts import Account, accounts_of
from bidsrl.design.contrasts import Contrast
from bidsrl.design.units import ContrastSum, Modulator, modulators_of, sole_modulator
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.group_regions import KEY, defining_column
from bidsrl.pipeline.regression_plan import REGIONS, Member
from bidsrl.pipeline.regression_tables import SESSION_OF_ROW, SUMMARIES, Tables
from bidsrl.pipeline.signal_sizes import sizes_in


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
    by_session: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # a column's measure in each session
    adjust_for_signal_sd: bool = True

    @classmethod
    def of(cls, tables: Tables) -> "RegionRows":
        glms = {glm.name: glm for glm in tables.plan.imaging.glms}
        adjust = tables.plan.study.group.adjust_for_signal_sd
        return cls(glms, tables.measures, tables.region_columns, tables.by_session, adjust)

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
            measures = {column: np.ones(len(rows), bool)}
            if column in self.by_session and SESSION_OF_ROW in rows:
                sessions = rows[SESSION_OF_ROW].to_numpy()
                measures = {name: sessions == session for session, name in self.by_session[column].items()}
            for name, chosen in measures.items():
                holding = (described["measure"] == name) | (described["measure"].astype("str") + "_mean" == name)
                for key in described.loc[holding & chosen.any(), KEY].itertuples(index=False, name=None):
                    yield column, key, chosen

    def in_one_unit(self, member: Member, rows: pd.DataFrame) -> pd.DataFrame:
        """Put a signal's values in one unit, if the table of regions has it in several conditions."""
        cells = self.cells(member, rows)
        for cell in cells:
            if compared := _compared(cell, cells):
                sizes = sizes_in(self.measures.loc[rows.index], compared, cell.glm)
                factors = np.where(cell.rows, sizes.factor(sole_modulator(cell.contrast), compared), 1)
                rows = rows.assign(**{cell.column: rows[cell.column] * factors})
        return rows

    def accounts(self, member: Member, rows: pd.DataFrame) -> list[list[tuple[Cell, Account]]]:
        """Give the account per SD and that per unit, each for the cells in which it matters, if there are any."""
        cells = self.cells(member, rows)
        by_cell = []
        for cell in cells:
            compared = _compared(cell, cells)
            modulators = [*modulators_of([cell.contrast]), *compared]
            sizes = sizes_in(self.measures.loc[rows.index[cell.rows]], modulators, cell.glm)
            factor = sizes.factor(sole_modulator(cell.contrast), compared)  # which the rows have had already
            accounts = accounts_of(ContrastSum([cell.contrast], [1]), cell.glm.effects, sizes)
            by_cell.append([Account([p._replace(size=p.size * factor) for p in one.parts]) for one in accounts])
        pairs = (zip(cells, accounts, strict=True) for accounts in zip(*by_cell, strict=True))
        mattering = ([(cell, account) for cell, account in kind if account.matters] for kind in pairs)
        return [kind for kind in mattering if kind]

    def less(self, accounts: list[tuple[Cell, Account]], rows: pd.DataFrame, under: np.ndarray) -> pd.DataFrame:
        """Take from the regions' values what the accounts explain. `under` has a row for each of the `rows`."""
        left = {cell.column: rows[cell.column].to_numpy(float, copy=True) for cell, _ in accounts}
        measures = self.region_columns.set_index(KEY)["measure"]
        for cell, account in accounts:
            effects = {cell.contrast.label: left[cell.column][cell.rows, None]}
            for label in {part.label for part in account.parts} - effects.keys():
                means = self.measures[measures[cell.region, cell.glm.name, label] + "_mean"]
                effects[label] = means[rows.index[cell.rows]].to_numpy(float)[:, None]
            left[cell.column][cell.rows] -= account.explained(effects, under[cell.rows])[:, 0]
        return rows.assign(**left)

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
