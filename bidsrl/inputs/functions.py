"""The functions of the study file's expressions over events."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.operations import FUNCTIONS, OPERATORS
from bidsrl.core.problems import refusal
from bidsrl.inputs.inheritance import entities
from bidsrl.inputs.scope import Scope, count, meeting, only, pick
from bidsrl.inputs.sheet import NONE, Values
from bidsrl.inputs.table import clean

LONGEST_TEXT = 1000


def _computed(scope: Scope, data: Any, *operands: Values, dtype: type | str = float) -> Values:
    result = replace(scope.sheet.values("", data, dtype), sources=operands[0].sources)
    return result.failing(reduce(np.maximum, [operand.faults for operand in operands]))


def operate(scope: Scope, name: str, *operands: Values) -> Values:
    """An operator or function that every expression has."""
    sheet, apply = scope.sheet, (OPERATORS | FUNCTIONS)[name].apply
    if name in ("==", "!=") and not any(operand.numeric for operand in operands):
        operands = tuple(map(Values.comparable, operands))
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


def _without(scope: Scope, values: Values, piece: Values) -> Values:
    unwanted = _constant(piece, str)
    return values.text().convert(lambda cell: clean(cell.replace(unwanted, "")))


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
    run = scope.sheet.run
    shifted = pd.Series(scope.sheet.places).mask(scope.hidden).groupby(run).shift(step).groupby(run)
    return values.take((shifted.ffill() if step > 0 else shifted.bfill()).fillna(NONE).to_numpy(int))


def _latest(scope: Scope, values: Values, condition: Values | None = None) -> Values:
    values, matching = meeting(scope, values, condition)
    return values.take(scope.sheet.latest(matching & ~scope.hidden))


def _changes(scope: Scope, values: Values) -> Values:
    now = values.comparable()
    before = _shifted(1, scope, _latest(scope, now))
    return _computed(scope, now.data.notna() & (now.data != before.data), now, before)


def _running(scope: Scope, values: Values) -> Values:
    values = scope.sheet.numbers(values).take(np.where(scope.hidden, NONE, scope.sheet.places))
    total = values.data.fillna(0).groupby(scope.sheet.run).cumsum()
    return _computed(scope, total, values).failing(values.take(scope.sheet.latest(values.faulty)).faults)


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
    "without": Function(2, 2, _without),
    "join": Function(2, 100, _join),
    "has": Function(1, 1, lambda scope, values: scope.sheet.values("", ~scope.sheet.absent(values))),
    "entity": Function(1, 1, _entity),
    "previous": Function(1, 1, partial(_shifted, 1)),
    "next": Function(1, 1, partial(_shifted, -1)),
    "latest": Function(1, 2, _latest),
    "changes": Function(1, 1, _changes),
    "running": Function(1, 1, _running),
    "first": Function(1, 2, partial(pick, "first")),
    "last": Function(1, 2, partial(pick, "last")),
    "only": Function(1, 2, only),
    "count": Function(1, 1, count),
}
