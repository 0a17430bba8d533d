"""Which rows of the events are trials, and in what order. Every row that is left out is noted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problem, Problems, listing
from bidsrl.core.records import Note
from bidsrl.inputs.columns import Columns
from bidsrl.inputs.inheritance import is_named
from bidsrl.inputs.scope import Scope
from bidsrl.inputs.sheet import NONE, Sheet, Values
from bidsrl.inputs.table import fold
from bidsrl.study import Study
from bidsrl.study.behaviour import Column

ORDERLY = 5  # the mean length of the rising stretches of onsets, from which a file is more than merely unsorted
LACKING_RUN = 'To leave out the runs that lack it, write keep = "has(its_name)" under [rows].'


@dataclass(frozen=True)
class TrialRows:
    columns: Columns
    places: np.ndarray  # of each trial's first row in the sheet
    notes: list[Note]


def find_trials(sheet: Sheet, study: Study, problems: Problems) -> TrialRows:
    """Problems with single rows are added to `problems`, so that the other rows can still be checked."""
    notes = _sort(sheet, study, _excluded_rows(sheet, study.exclude.rows), problems)
    hidden = _excluded_rows(sheet, study.exclude.rows)
    columns = Columns(Scope(sheet, hidden))
    start = _add_columns(columns, study)
    begins = start.true if start else np.ones(len(sheet.places), bool)
    kept = np.ones_like(begins)
    in_use = np.ones_like(begins)  # the rows of the runs that `keep` does not reject outright
    if study.rows.keep:
        keep = condition(columns, study.rows.keep, "[rows] keep")
        problems += undecided(sheet, keep, begins & ~hidden, "[rows] keep")
        kept, in_use = keep.true, np.isin(sheet.run, sheet.run[keep.data != 0])
        dropped = (begins | ~in_use) & ~kept & ~hidden
        notes += _left_out(sheet, dropped, "They do not meet [rows] keep", "the trials")
    notes += _left_out(sheet, hidden & begins, "The study file excludes them", "the trials")
    notes += _left_out(sheet, hidden & ~begins, "The study file excludes them", "the events")
    if start:
        problems += sheet.explain(start.faults[in_use & ~hidden], LACKING_RUN)
        before = (columns.scope.trial == NONE) & in_use & ~hidden
        notes += _left_out(sheet, before, "They come before the first trial", "the events")
        remedy = "Check `start`, or leave the run out with `keep` or under [exclude]."
        for run in np.setdiff1d(sheet.run[before], sheet.run[begins | start.faulty]):
            problems.append(Problem("No row meets [rows] start.", remedy, sheet.runs[run].file))
    return TrialRows(columns, sheet.places[begins & kept & ~hidden], notes)


def condition(columns: Columns, text: str, key: str) -> Values:
    problems = Problems()
    with problems.collect(context=f"{key}: "):
        found = columns.sheet.truth(columns.evaluate(text))
    problems.raise_any()
    return found


def undecided(sheet: Sheet, condition: Values, where: np.ndarray, key: str) -> list[Problem]:
    cause = f"{key} is neither true nor false here, because a value is n/a."
    remedy = f'Say which, as in "otherwise({condition.name[:200]}, 0)" for false.'
    unknown = sheet.problems(sheet.places[where & ~condition.filled], cause, remedy)
    return sheet.explain(condition.faults[where], LACKING_RUN) + unknown


def _add_columns(columns: Columns, study: Study) -> Values | None:
    """Trials are marked out as soon as the columns that `start` needs are there. Returns `start`."""
    entries, start = list(study.columns.items()), None
    needed = set()
    if text := study.rows.start:
        needed = {fold(name) for name in ([text] if text in study.columns else columns.parse(text).columns)}
    ready = max((number for number, (name, _) in enumerate(entries, 1) if fold(name) in needed), default=0)
    _add(columns, entries[:ready])
    if text:
        marking = columns
        if (hidden := columns.scope.hidden).any():
            # An excluded first row must still begin its trial, or the trial's other rows would pass for one.
            marking = Columns(Scope(columns.sheet, np.zeros_like(hidden)))
            _add(marking, entries[:ready])
        start = condition(marking, text, "[rows] start")
        columns.notes += [note for note in marking.notes if note not in columns.notes]
        columns.scope.trial = columns.sheet.latest(start.true)
    _add(columns, entries[ready:])
    return start


def _add(columns: Columns, entries: list[tuple[str, Column]]) -> None:
    for name, column in entries:
        problems = Problems()
        with problems.collect(context=f"[columns] {name}: "):
            columns.add(name, column)
        problems.raise_any()


def _excluded_rows(sheet: Sheet, named: dict[str, list[int]]) -> np.ndarray:
    problems, hidden = Problems(), np.zeros(len(sheet.places), bool)
    for name, rows in named.items():
        for number, (run, table) in enumerate(zip(sheet.runs, sheet.tables, strict=True)):
            if is_named(run.name, [name]):
                if unknown := sorted(set(rows).difference(table.rows)):
                    cause = f"[exclude] rows names its row {listing(unknown)}, which holds no event."
                    problems.append(Problem(cause, "Count as in an editor, where the header is row 1.", run.file))
                hidden |= (sheet.run == number) & np.isin(sheet.row, list(set(rows).intersection(table.rows)))
    problems.raise_any()
    return hidden


def _sort(sheet: Sheet, study: Study, hidden: np.ndarray, problems: Problems) -> list[Note]:
    """BIDS only recommends sorting. A row with no onset stays after the one before it."""
    order, delicate = study.rows.order, study.rows.start or "onset" in map(fold, study.columns)
    if order == "file" or not sheet.has("onset"):
        return []
    onsets = sheet.lenient_numbers(sheet.column("onset")).data.mask(hidden).groupby(sheet.run).ffill()
    falls = sheet.places[onsets.groupby(sheet.run).diff() < 0]
    runs, first, counts = np.unique(sheet.run[falls], return_index=True, return_counts=True)
    notes, sorted_runs = [], []
    for run, place, count in zip(runs, falls[first], counts, strict=True):
        file = sheet.runs[run].file
        # Sorting a run whose clock was restarted would interleave its halves, or the rows of its trials.
        if order is None and (delicate or len(sheet.tables[run].rows) >= ORDERLY * (count + 1)):
            cause = f"The onset goes back from {onsets[place - 1]:g} to {onsets[place]:g}, so the order is in doubt."
            remedy = 'Under [rows], give order = "file" if the rows are in the order of the trials, or else "onset".'
            problems.append(sheet.problem(place, cause, remedy))
        else:
            text = f"{file.name} is not in order of onset from row {sheet.row[place]}, and was sorted."
            notes.append(Note(text, sheet.runs[run].participant, topic="Events were sorted by onset"))
            sorted_runs.append(run)
    sheet.sort(np.where(np.isin(sheet.run, sorted_runs), onsets.fillna(-np.inf), 0))
    return notes


def rows_by_run(sheet: Sheet, places: np.ndarray) -> dict[int, str]:
    """As text such as 2-5, 9."""
    found = {}
    for run, own in pd.Series(sheet.row[places]).groupby(sheet.run[places]):
        rows = np.sort(own.to_numpy())
        spans = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        found[run] = ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
    return found


def _left_out(sheet: Sheet, where: np.ndarray, why: str, what: str) -> list[Note]:
    topic = f"{why}: {where.sum()} rows are left out of {what}"
    return [
        Note(f"{why}.", sheet.runs[run].participant, f"{what} of {sheet.runs[run].name} at rows {rows}", topic)
        for run, rows in rows_by_run(sheet, sheet.places[where]).items()
    ]


def passed_over(rows: TrialRows) -> list[Note]:
    """The doubled and stray rows within the trials."""
    scope, notes = rows.columns.scope, []
    for taken, places in scope.passed_over.items():
        assert scope.trial is not None
        places = places[np.isin(scope.trial[places], rows.places)]
        topic = f"{len(places)} further rows of trials are passed over for {taken},"
        for number, text in rows_by_run(scope.sheet, places).items():
            run = scope.sheet.runs[number]
            notes.append(
                Note(f"{run.file.name}: rows {text} are passed over for {taken}.", run.participant, topic=topic)
            )
    return notes
