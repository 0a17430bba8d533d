"""Everyone's rows of events, stacked, so that a column is computed once for a whole study.

As in a spreadsheet, a cell that cannot be read or computed holds a fault, which passes to whatever is made from it.
Only the faults that reach a trial are problems: a stray row may hold anything.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.problems import InputError, Problem, Problems
from bidsrl.core.records import Run
from bidsrl.inputs.table import MOST_SHOWN, PLAIN_NUMBER, Table, fold, label, to_number, with_decimal_points

NONE = -1  # no place, or no fault


@dataclass(frozen=True)
class Values:
    """A cell for each place in the sheet."""

    name: str
    data: pd.Series  # floats or text; missing where there is a fault
    faults: np.ndarray
    sources: np.ndarray  # the place that each was taken from

    @property
    def numeric(self) -> bool:
        return self.data.dtype == float

    @property
    def true(self) -> np.ndarray:
        return (self.data == 1).to_numpy()

    @property
    def faulty(self) -> np.ndarray:
        return self.faults != NONE

    @property
    def filled(self) -> np.ndarray:
        return self.data.notna().to_numpy() | self.faulty

    def take(self, places: np.ndarray) -> "Values":
        found = places != NONE
        data = self.data.take(places).where(found).reset_index(drop=True)
        return Values(self.name, data, np.where(found, self.faults[places], NONE), self.sources[places])

    def failing(self, faults: np.ndarray) -> "Values":
        """With these faults too."""
        faulty = faults != NONE
        return replace(self, data=self.data.mask(faulty), faults=np.where(faulty, faults, self.faults))

    def convert(self, function: Callable[[Any], Any], dtype: type | str = "str") -> "Values":
        """Each different value is converted once."""
        codes, different = pd.factorize(self.data)
        converted = pd.Series([*map(function, different.tolist()), None], dtype=dtype)
        return replace(self, data=converted.take(codes).reset_index(drop=True))

    def text(self) -> "Values":
        return self.convert(lambda number: repr(number + 0.0).removesuffix(".0")) if self.numeric else self

    def labels(self) -> "Values":
        """Text in which equal whole numbers are spelled alike."""
        return self.text().convert(label)

    def comparable(self) -> "Values":
        """Text, with one spelling for each number and one letter case."""
        return self.text().convert(lambda cell: cell.casefold() if np.isnan(x := to_number(cell)) else repr(x + 0.0))


class Fault(NamedTuple):
    cause: str
    remedy: str
    about: Values | None  # whose value at the faulty place begins the cause; None for a column that the file lacks


class Sheet:
    def __init__(self, tables: dict[Run, Table]) -> None:
        self.runs, self.tables = list(tables), list(tables.values())
        lengths = np.array([len(table.rows) for table in self.tables], int)
        self.places = np.arange(lengths.sum())
        self.run = np.repeat(np.arange(len(lengths)), lengths)
        self.run_start = (lengths.cumsum() - lengths)[self.run]
        self.row = np.fromiter(chain.from_iterable(table.rows for table in self.tables), int)
        self.names = list(dict.fromkeys(name for table in self.tables for name in table.header))
        self._folded = set(map(fold, self.names))
        self._order = self.places
        self._faults: list[Fault] = []

    def sort(self, keys: np.ndarray) -> None:
        """Within each run. Values that were made before are then out of step."""
        order = np.lexsort((keys, self.run))
        self._order, self.row = self._order[order], self.row[order]

    def has(self, name: str) -> bool:
        return fold(name) in self._folded

    def locate(self, runs: pd.Series, rows: pd.Series) -> np.ndarray:
        """The places of these rows of these named runs."""
        numbers = runs.map({run.name: number for number, run in enumerate(self.runs)})
        return pd.MultiIndex.from_arrays([self.run, self.row]).get_indexer(pd.MultiIndex.from_arrays([numbers, rows]))

    def values(self, name: str, data: Any, dtype: type | str = float) -> Values:
        series = pd.Series(data, pd.RangeIndex(len(self.places)), dtype=dtype)
        return Values(name, series, np.full(len(self.places), NONE), self.places)

    def column(self, name: str) -> Values:
        cells, lacking = [], np.full(len(self.tables), NONE)
        for number, table in enumerate(self.tables):
            try:
                cells += table.text(name)
            except InputError as error:
                if table.has(name):
                    raise
                cells += [None] * len(table.rows)
                lacking[number] = self._register(Fault(error.problems[0].cause, error.problems[0].remedy, None))
        found = self.values(name, np.array(cells, object)[self._order], "str")
        return replace(found, faults=np.where(lacking[self.run] == NONE, NONE, lacking[self.run] + self.places))

    def _register(self, fault: Fault) -> int:
        """A faulty cell holds this number plus the place at which the fault arose."""
        self._faults.append(fault)
        return (len(self._faults) - 1) * len(self.places)

    def fault(self, about: Values, where: np.ndarray, cause: str, remedy: str) -> np.ndarray:
        """Faults for those cells. `cause` continues "<name> is <value>, "."""
        first = self._register(Fault(cause, remedy, about)) if where.any() else 0
        return np.where(where, first + self.places, NONE)

    def absent(self, values: Values) -> np.ndarray:
        """Where a value needs a column that its file lacks."""
        lacks = np.array([*(fault.about is None for fault in self._faults), False])
        return lacks[values.faults // len(self.places)]

    def lenient_numbers(self, values: Values) -> Values:
        """Missing where a cell is no number. Each file has its own decimal mark."""
        if values.numeric:
            return values
        if "," in "".join(values.data.dropna().unique()):
            by_run = np.split(values.data.to_numpy(object, na_value=None), np.unique(self.run_start)[1:])
            cells = [cell for own in by_run for cell in with_decimal_points(own.tolist())]
            values = replace(values, data=pd.Series(cells, dtype="str"))
        return values.convert(to_number, float)

    def numbers(self, values: Values) -> Values:
        found = self.lenient_numbers(values)
        wordy = values.filled & ~found.filled
        remedy = f"{PLAIN_NUMBER} If the column mixes words and numbers, read it with number() in the study file."
        return found.failing(self.fault(values, wordy, "which is not clearly a number.", remedy))

    def truth(self, values: Values) -> Values:
        found = self.lenient_numbers(values)
        other = values.data.notna().to_numpy() & ~found.data.isin([0, 1]).to_numpy()
        remedy = "In the study file, compare it with a value, as in phase == 'test'."
        return found.failing(self.fault(values, other, "where a condition is needed.", remedy))

    def latest(self, where: np.ndarray) -> np.ndarray:
        """For each place, the last one so far in its run at which a condition held."""
        found = np.maximum.accumulate(np.where(where, self.places, NONE))
        return np.where(found >= self.run_start, found, NONE)

    def problem(self, place: int, cause: str, remedy: str) -> Problem:
        return Problem(cause, remedy, self.runs[self.run[place]].file, int(self.row[place]))

    def problems(self, places: np.ndarray, cause: str | Callable[[int], str], remedy: str) -> Problems:
        """One for each of the first few of these places in each run."""
        counts, found = np.bincount(self.run[places]), Problems()
        ranks = pd.Series(places).groupby(self.run[places]).cumcount().to_numpy()
        for place, rank in zip(places[ranks < MOST_SHOWN], ranks[ranks < MOST_SHOWN], strict=True):
            count = counts[self.run[place]]
            more = f" ({count} rows are like this.)" if rank == 0 and count > MOST_SHOWN else ""
            found.append(self.problem(place, (cause if isinstance(cause, str) else cause(place)) + more, remedy))
        return found

    def explain(self, faults: np.ndarray, if_absent: str = "") -> Problems:
        """`if_absent` is further advice for a file that lacks a column."""
        found, arisen = Problems(), pd.Series(np.unique(faults[faults != NONE]))
        for kind, places in (arisen % len(self.places)).groupby(arisen // len(self.places)):
            cause, remedy, about = self._faults[kind]
            if about is None:
                found.append(Problem(cause, f"{remedy} {if_absent}".strip(), self.runs[self.run[places.iloc[0]]].file))
            else:
                shown = pd.Series(about.text().data.to_numpy()[places], about.sources[places]).groupby(level=0).first()
                causes = (f"{about.name[:200]} is " + shown.str[:200].map(repr) + f", {cause}").to_dict()
                found += self.problems(shown.index.to_numpy(), causes.__getitem__, remedy)
        return found
