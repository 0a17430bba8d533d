"""The functions of the study file's expressions over events."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.operations import FUNCTIONS, OPERATORS
from bidsrl.core.problems import refusal
from bidsrl.inputs.inheritance import entities
from bidsrl.inputs.sheet import NONE, Sheet, Values
from bidsrl.inputs.table import clean, to_number

LONGEST_TEXT = 1000


@dataclass
class Scope:
    """What a function sees besides its arguments."""

    sheet: Sheet
    hidden: np.ndarray  # the rows that the study file excludes
    trial: np.ndarray | None = None  # for each place, that of its trial's first row
    # For each function that took one of a trial's several rows: those that it passed over.
    passed_over: dict[str, np.ndarray] = field(default_factory=dict)

    def within_trials(self, values: Values, condition: Values | None = None) -> tuple[Values, pd.Series]:
        """The values, and the places that match by their trial's. A row that might match does, with its fault."""
        if self.trial is None:
            raise refusal(
                "There are no trials of several rows yet.", "Give `start` under [rows], from earlier columns."
            )
        values, matching = _matching(self, values, condition)
        matching = matching & ~self.hidden & (self.trial != NONE)
        return values, pd.Series(self.sheet.places[matching], self.trial[matching])

    def spread(self, by_trial: pd.Series, default: int = NONE) -> np.ndarray:
        return by_trial.reindex(self.trial, fill_value=default).to_numpy()


def _matching(scope: Scope, values: Values, condition: Values | None) -> tuple[Values, np.ndarray]:
    if condition is None:
        return values, values.filled
    condition = scope.sheet.truth(condition)
    return values.failing(condition.faults), condition.true | condition.faulty


def _computed(scope: Scope, data: Any, *operands: Values, dtype: type | str = float) -> Values:
    result = replace(scope.sheet.values("", data, dtype), sources=operands[0].sources)
    return result.failing(reduce(np.maximum, [operand.faults for operand in operands]))


def _comparable(values: Values) -> Values:
    """Text, with one spelling for each number and one letter case."""
    return values.text().convert(lambda cell: cell.casefold() if np.isnan(x := to_number(cell)) else repr(x + 0.0))


def operate(scope: Scope, name: str, *operands: Values) -> Values:
    """An operator or function that every expression has."""
    sheet, apply = scope.sheet, (OPERATORS | FUNCTIONS)[name].apply
    if name in ("==", "!=") and not any(operand.numeric for operand in operands):
        operands = tuple(map(_comparable, operands))
    elif name != "missing":
        operands = tuple(map(sheet.truth if name in ("&", "|", "!") else sheet.numbers, operands))
    data = apply(*(operand.data for operand in operands))
    result = _computed(scope, data, *operands)
    # One side may settle it, whatever is wrong with the other.
    return replace(result, data=data, faults=np.where(data.isna(), result.faults, NONE)) if name in "&|" else result


def _choose(where: np.ndarray, yes: Values, no: Values) -> Values:
    if yes.numeric != no.numeric:
        yes, no = yes.text(), no.text()
    faults, sources = np.where(where, yes.faults, no.faults), np.where(where, yes.sources, no.sources)
    return Values("", yes.data.where(where, no.data), faults, sources)


def _if(scope: Scope, condition: Values, yes: Values, no: Values) -> Values:
    condition = scope.sheet.truth(condition)
    known = np.where(condition.data.notna(), scope.sheet.places, NONE)
    return _choose(condition.true, yes, no).take(known).failing(condition.faults)


def _otherwise(scope: Scope, *choices: Values) -> Values:
    return reduce(lambda first, then: _choose(first.filled & ~scope.sheet.absent(first), first, then), choices)


def _one_of(scope: Scope, values: Values, *others: Values) -> Values:
    return reduce(partial(operate, scope, "|"), (operate(scope, "==", values, other) for other in others))


def _constant(values: Values, kind: type) -> Any:
    found = values.data.unique()
    if (
        len(found) != 1
        or pd.isna(found[0])
        or not found[0]
        or values.numeric != (kind is int)
        or kind(found[0]) != found[0]
    ):
        wanted = "a whole number other than 0" if kind is int else "text in quotes"
        raise refusal(f"{values.name} is given where a constant is needed.", f"Give {wanted}.")
    return kind(found[0])


def _contains(scope: Scope, values: Values, piece: Values) -> Values:
    wanted = _constant(piece, str).casefold()
    return values.text().convert(lambda cell: wanted in cell.casefold(), float)


def _part(scope: Scope, values: Values, mark: Values, number: Values) -> Values:
    separator, place = _constant(mark, str), _constant(number, int)

    def part(cell: str) -> str | None:
        parts = cell.split(None if separator == " " else separator)
        return clean(parts[place - (place > 0)]) if abs(place) <= len(parts) else None

    return values.text().convert(part)


def _letters(scope: Scope, values: Values, first: Values, last: Values) -> Values:
    start, stop = _constant(first, int), _constant(last, int)
    return values.text().convert(lambda cell: clean(cell[start - (start > 0) : stop + (stop < 0) or None]))


def _join(scope: Scope, *pieces: Values) -> Values:
    # A piece is cut only once it is too long, and that is then a fault.
    joined = reduce(lambda text, piece: (text + piece).str[: LONGEST_TEXT + 1], (one.labels().data for one in pieces))
    result = _computed(scope, joined, *pieces, dtype="str")
    long = (joined.str.len() > LONGEST_TEXT).to_numpy()
    return result.failing(scope.sheet.fault(result, long, f"over {LONGEST_TEXT} characters.", "Join less."))


def _entity(scope: Scope, key: Values) -> Values:
    name = _constant(key, str)
    found = np.array([entities(run.name).get(name) for run in scope.sheet.runs], object)
    if not any(found):
        raise refusal(f"No file has {name}- in its name.", "Give an entity such as 'sub', 'ses' or 'run'.")
    return scope.sheet.values("", found[scope.sheet.run], "str")


def _shifted(step: int, scope: Scope, values: Values) -> Values:
    places = pd.Series(scope.sheet.places).groupby(scope.sheet.run).shift(step, fill_value=NONE)
    return values.take(places.to_numpy())


def _latest(scope: Scope, values: Values, condition: Values | None = None) -> Values:
    values, matching = _matching(scope, values, condition)
    return values.take(scope.sheet.latest(matching))


def _changes(scope: Scope, values: Values) -> Values:
    now = _comparable(values)
    before = _shifted(1, scope, _latest(scope, now))
    return _computed(scope, now.data.notna() & (now.data != before.data), now, before)


def _running(scope: Scope, values: Values) -> Values:
    values = scope.sheet.numbers(values)
    total = values.data.fillna(0).groupby(scope.sheet.run).cumsum()
    return _computed(scope, total, values).failing(values.take(scope.sheet.latest(values.faulty)).faults)


def _pick(end: str, scope: Scope, values: Values, condition: Values | None = None) -> Values:
    values, places = scope.within_trials(values, condition)
    taken = places.groupby(level=0).agg(end)
    # Asking for a trial's first row passes over nothing that was wanted.
    if not (taken == taken.index).all():
        key = f"the {end} {values.name}" + (f" where {condition.name}" if condition else "")
        scope.passed_over[key] = np.setdiff1d(places, taken)
    return values.take(scope.spread(taken))


def only(scope: Scope, values: Values, condition: Values | None = None) -> Values:
    matching, places = scope.within_trials(values, condition)
    first = _pick("first", scope, values, condition)
    ours, theirs = (_comparable(one).data.fillna("") for one in (matching, first))
    differing = np.isin(scope.sheet.places, places) & (ours != theirs).to_numpy() & ~matching.faulty & ~first.faulty
    remedy = "Check `start` under [rows], say which row counts with first() or last(), or exclude the row."
    clashes = scope.sheet.fault(matching, differing, "but an earlier row of its trial has another value.", remedy)
    faults = pd.Series(matching.failing(clashes).faults[places], places.index)
    return first.failing(scope.spread(faults.groupby(level=0).max()))


def _count(scope: Scope, condition: Values) -> Values:
    values, places = scope.within_trials(condition, condition)
    faults = pd.Series(values.faults[places], places.index).groupby(level=0).max()
    return scope.sheet.values("", scope.spread(places.groupby(level=0).size(), 0)).failing(scope.spread(faults))


class Function(NamedTuple):
    least: int  # arguments
    most: int
    apply: Callable[..., Values]


EVENT_FUNCTIONS = {
    "if": Function(3, 3, _if),
    "otherwise": Function(2, 100, _otherwise),
    "one_of": Function(2, 100, _one_of),
    "number": Function(1, 1, lambda scope, values: scope.sheet.lenient_numbers(values)),
    "contains": Function(2, 2, _contains),
    "part": Function(3, 3, _part),
    "letters": Function(3, 3, _letters),
    "join": Function(2, 100, _join),
    "has": Function(1, 1, lambda scope, values: scope.sheet.values("", ~scope.sheet.absent(values))),
    "entity": Function(1, 1, _entity),
    "previous": Function(1, 1, partial(_shifted, 1)),
    "next": Function(1, 1, partial(_shifted, -1)),
    "latest": Function(1, 2, _latest),
    "changes": Function(1, 1, _changes),
    "running": Function(1, 1, _running),
    "first": Function(1, 2, partial(_pick, "first")),
    "last": Function(1, 2, partial(_pick, "last")),
    "only": Function(1, 2, only),
    "count": Function(1, 1, _count),
}
