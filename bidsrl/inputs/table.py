"""The one reader of users' tables. It takes them as people save them, and keeps each cell's row."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bidsrl.core.problems import InputError, Problem, refusal, suggest
from bidsrl.inputs.text import read_text

MISSING = {"", "n/a", "na", "nan", "null", "#n/a"}
TRUTHS = {"true": 1.0, "false": 0.0}
SEPARATORS = "\t,;|"
HEADER_WITHIN = 30  # lines
MOST_SHOWN = 3  # faulty rows per column
MOST_ROWS, MOST_COLUMNS = 500_000, 10_000
PLAIN_NUMBER = "Write a plain number with a decimal point and no thousands mark, or n/a."

Cells = list[str | None]


@dataclass(frozen=True)
class Table:
    file: Path
    header: list[str]
    columns: list[Sequence[str]]
    rows: list[int]  # as in an editor

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.header):
            places.setdefault(fold(name), []).append(place)
        return places

    def has(self, name: str) -> bool:
        return bool(self._places(name))

    def _places(self, name: str) -> list[int]:
        alike = self._folded.get(fold(name), [])
        return [place for place in alike if self.header[place] == name] or alike

    def text(self, name: str) -> Cells:
        places = self._places(name)
        if not places:
            raise refusal(f"There is no column {name!r}.", suggest(name, self.header), self.file)
        if len(places) > 1:
            raise refusal(f"There are {len(places)} columns {name!r}.", "Rename all but one.", self.file)
        return [clean(cell) for cell in self.columns[places[0]]]

    def labels(self, name: str) -> Cells:
        """Text in which equal numbers are spelled alike."""
        return [cell and label(cell) for cell in self.text(name)]

    def numbers(self, name: str) -> np.ndarray:
        cells = self.text(name)
        values = to_numbers(cells)
        faulty = [cell is not None and math.isnan(value) for cell, value in zip(cells, values, strict=True)]
        self.refuse(faulty, [f"{name} is {cell!r}, which is not clearly a number." for cell in cells], PLAIN_NUMBER)
        return values

    def refuse(self, faulty: Iterable[bool], causes: Sequence[str] | str, remedy: str) -> None:
        """Raise the problems of the first faulty rows, if there are any."""
        places = [place for place, fault in enumerate(faulty) if fault]
        problems = []
        for place in places[:MOST_SHOWN]:
            cause = causes if isinstance(causes, str) else causes[place]
            if place == places[0] and len(places) > MOST_SHOWN:
                cause += f" ({len(places)} rows are like this.)"
            problems.append(Problem(cause, remedy, self.file, self.rows[place]))
        if problems:
            raise InputError(*problems)

    def with_column(self, name: str, cells: Sequence[str]) -> "Table":
        kept = [place for place in range(len(self.header)) if place not in self._places(name)]
        header, columns = ([values[place] for place in kept] for values in (self.header, self.columns))
        return Table(self.file, [*header, name], [*columns, cells], self.rows)  # type: ignore[list-item]


def read_table(file: Path, expected: Iterable[str]) -> Table:
    """The header is the first line, with the separator, that shows most of the `expected` column names."""
    lines = _lines(file)
    skipped, separator = _find_header(lines, set(map(fold, expected)))
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True)
    records, row = {}, skipped + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                records[row] = cells
            # A stray quotation mark would swallow the rows after it into one cell.
            if skipped + reader.line_num > row and any(
                cell.count(separator) >= len(cells) - 1 for cell in cells if "\n" in cell
            ):
                raise csv.Error("a quotation mark is not closed")
            row = skipped + reader.line_num + 1
    except csv.Error as error:
        raise refusal(f"The row cannot be read: {error}.", "Correct its quotation marks.", file, row) from None
    if not records:
        raise refusal("It is empty.", "Give it a header and rows.", file)
    header = [name.strip() for name in records.pop(next(iter(records)))]
    while not header[-1]:
        header.pop()
    body = list(records.values())
    table = Table(file, header, list(zip(*body, strict=False)) or [()] * len(header), list(records))
    if set(map(len, body)) != {len(header)}:
        table.refuse(
            [len(cells) < len(header) or any(map(str.strip, cells[len(header) :])) for cells in body],
            [f"It has {len(cells)} cells, but the header has {len(header)}." for cells in body],
            "Give every row a cell for each column, with n/a for none.",
        )
    return table


def _lines(file: Path) -> list[str]:
    text, remedy = read_text(file), "Check that it is the right file."
    if text.count("\n") > MOST_ROWS:
        raise refusal(f"It has over {MOST_ROWS:,} rows.", remedy, file)
    lines = io.StringIO(text).readlines()
    for row, line in enumerate(lines, 1):
        if len(line) >= MOST_COLUMNS and max(map(line.count, SEPARATORS)) >= MOST_COLUMNS:
            raise refusal(f"It has over {MOST_COLUMNS:,} columns.", remedy, file, row)
    return lines


def _find_header(lines: list[str], wanted: set[str]) -> tuple[int, str]:
    """Its line and its separator."""

    def evidence(candidate: tuple[int, str]) -> tuple[int, int]:
        names = lines[candidate[0]].replace('"', "").split(candidate[1])
        found = len(wanted.intersection(map(fold, names)))
        return found, 0 if found else len(names)

    first = enumerate(lines[:HEADER_WITHIN])
    candidates = [(place, mark) for place, line in first for mark in SEPARATORS if mark == "\t" or mark in line]
    return max(candidates, key=evidence, default=(0, "\t"))


def fold(name: str) -> str:
    return "_".join(name.casefold().split()).replace("-", "_")


def clean(cell: str) -> str | None:
    cell = cell.strip()
    return None if cell.casefold() in MISSING else cell


def label(cell: str) -> str:
    number = re.fullmatch(r"(-?)(\d+)(?:,0{1,2}|\.0+)?", cell)
    return number[1] + (number[2].lstrip("0") or "0") if number else cell


def with_decimal_points(cells: Cells) -> Cells:
    """A comma in a number is a decimal mark only if the column shows that it is."""
    if "," not in "".join(filter(None, cells)):
        return cells
    numbers = {cell for cell in cells if cell and not math.isnan(to_number(cell.replace(",", ".")))}
    if any("." in cell for cell in numbers) or all(
        "," not in cell or re.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}", cell) for cell in numbers
    ):
        return cells
    return [cell.replace(",", ".") if cell and cell in numbers else cell for cell in cells]


def to_numbers(cells: Cells) -> np.ndarray:
    """NaN where a cell is not a number."""
    return np.array([to_number(cell) if cell else np.nan for cell in with_decimal_points(cells)])


def to_number(cell: str) -> float:
    try:
        value = float(cell.replace("−", "-"))
    except ValueError:
        return TRUTHS.get(cell.casefold(), math.nan)
    return value if math.isfinite(value) and "_" not in cell else math.nan


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Each label's commonest spelling among those that differ only in letter case, width or a final full stop."""
    counts = Counter(labels)
    plain = {spelling: unicodedata.normalize("NFKC", spelling).casefold().removesuffix(".") for spelling in counts}
    usual = {plain[spelling]: spelling for spelling, _ in reversed(counts.most_common())}
    return {spelling: usual[plain[spelling]] for spelling in counts}
