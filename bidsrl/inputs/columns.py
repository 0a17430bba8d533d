"""The columns of everyone's events: those of the files, and those that the study file computes from them."""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bidsrl.core.expression import ARITIES, Expression, Instruction
from bidsrl.core.problems import refusal, suggest
from bidsrl.core.records import Note
from bidsrl.inputs.functions import EVENT_FUNCTIONS, operate
from bidsrl.inputs.scope import Scope, only
from bidsrl.inputs.sheet import Values
from bidsrl.inputs.table import Table, clean, fold, label
from bidsrl.study.behaviour import Column

FUNCTIONS = ARITIES | {name: range(one.least, one.most + 1) for name, one in EVENT_FUNCTIONS.items()}
COMPARING = ("==", "!=", "one_of", "contains")
EXPRESSION_SIGNS = r"""[-+*/%()<>=!&|'"`]|^[\d.]+$"""


class Comparison(NamedTuple):
    """A label that the study file looks for."""

    values: Values
    label: str
    matches: np.ndarray


class Columns:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.sheet = scope, scope.sheet
        self.names = list(self.sheet.names)
        self.notes: list[Note] = []
        self._made: dict[str, Values] = {}
        self._read: dict[str, Values] = {}
        self._evaluated: dict[str, Values] = {}  # the expressions that have roles, by their text
        self._compared: dict[str, list[Comparison]] = {}  # what each expression rests on, by its text
        self._compared_in: dict[str, list[Comparison]] = {}  # the same for each computed column

    def has(self, name: str) -> bool:
        return name in self._evaluated or fold(name) in self._made or self.sheet.has(name)

    def tables(self) -> list[Table]:
        """Each run's file, with the columns that could be computed for it."""
        tables, sheet = list(self.sheet.tables), self.sheet
        in_file_order = np.lexsort((sheet.row, sheet.run))
        ends = np.cumsum([len(table.rows) for table in tables])[:-1]
        for values in [*self._made.values(), *self._evaluated.values()]:
            lacking = set(sheet.run[sheet.absent(values)].tolist())
            for run, cells in enumerate(np.split(values.text().data.fillna("").to_numpy()[in_file_order], ends)):
                tables[run] = tables[run] if run in lacking else tables[run].with_column(values.name, cells.tolist())
        return tables

    def add(self, name: str, column: Column) -> None:
        values = self.evaluate(column.source)
        if column.recode is not None:
            values = self._recoded(name, values, column.recode, column.other)
        elif column.other is not None:
            raise refusal("`other` is for the values that a recode table does not list.", "Give `recode` too.")
        self._made[fold(name)] = replace(values, name=name)
        self._compared_in[fold(name)] = self._compared[column.source]
        self.names.append(name)

    def parse(self, text: str) -> Expression:
        """A column's name may hold any character. It must then be spelled out: `a-b` is not the column `a_b`."""
        if not re.search(EXPRESSION_SIGNS, text) or text.casefold() in map(str.casefold, self.names):
            return Expression(text, (Instruction(column=text),))
        return Expression.parse(text, FUNCTIONS)

    def evaluate(self, text: str) -> Values:
        expression = self.parse(text)
        if unknown := [name for name in expression.columns if not self.has(name)]:
            raise refusal(f"No file of trials has a column {unknown[0]!r}.", suggest(unknown[0], self.names))
        inherited = {id(one): one for name in expression.columns for one in self._compared_in.get(fold(name), [])}
        compared = self._compared[text] = list(inherited.values())
        return replace(expression.run(partial(self._perform, compared)), name=text)

    def comparisons(self, text: str) -> list[Comparison]:
        """The labels that a column or an evaluated expression rests on."""
        return self._compared_in.get(fold(text)) or self._compared.get(text, [])

    def column(self, name: str) -> Values:
        if name not in self._read and fold(name) not in self._made:
            self._read[name] = self.sheet.column(name)
        return self._made.get(fold(name)) or self._read[name]

    def of_trials(self, text: str, places: np.ndarray) -> Values:
        """A trial has its first row's value. A column that no first row has is looked for in the others."""
        # A column that no file has is reported for each of them.
        if self.parse(text).columns == [text]:
            values = self.column(text)
        else:
            values = self._evaluated[text] = self._evaluated.get(text) or self.evaluate(text)
        if self.scope.trial is None or text in ("onset", "duration"):
            return values
        own = (values.filled & ~self.sheet.absent(values))[places]
        if not own.any():
            return only(self.scope, values)
        later = np.isin(places[~own], self.scope.trial[values.data.notna().to_numpy() & ~self.scope.hidden]).sum()
        if later >= max(own.sum(), 2):
            cause = f"{text[:200]} has a value on this trial's first row, but in {later} trials only on a later row."
            remedy = "Correct the cell, or say which row counts, as in only(reward, trial_type == 'feedback')."
            self.sheet.problems(places[own], cause, remedy).raise_any()
        return values

    def _perform(self, compared: list[Comparison], step: Instruction, operands: list[Values]) -> Values:
        if step.column:
            return self.column(step.column)
        if isinstance(step.constant, float):
            return self.sheet.values(f"{step.constant:g}", step.constant)
        if step.operation is None:
            return self.sheet.values(repr(step.constant), None if step.constant == "n/a" else step.constant, "str")
        if step.operation in COMPARING:
            compared += self._check_labels(step.operation, operands)
        if step.operation in ("previous", "next") and self.scope.hidden.any():
            advice = "If one is a real trial, a difference of scores then spans two: leave it out with `keep` instead."
            self.notes.append(Note(f"{step.operation}() passes over the rows under [exclude]. {advice}"))
        result = self._apply(step.operation, *operands)
        names = [operand.name[:100] for operand in operands]
        infix = len(names) == 2 and step.operation not in FUNCTIONS
        return replace(
            result, name=f" {step.operation} ".join(names) if infix else f"{step.operation}({', '.join(names)})"
        )

    def _apply(self, operation: str, *operands: Values) -> Values:
        if operation in EVENT_FUNCTIONS:
            return EVENT_FUNCTIONS[operation].apply(self.scope, *operands)
        return operate(self.scope, operation, *operands)

    def _check_labels(self, operation: str, operands: list[Values]) -> list[Comparison]:
        """A mistyped label matches nothing, which would otherwise pass unseen."""
        values, *others = sorted(operands, key=_is_quoted)
        found = []
        for quoted in filter(_is_quoted, others):
            if not quoted.filled.any() or (operation != "contains" and not clean(quoted.data[0])):
                raise refusal(f"Nothing can be compared with {quoted.name}.", f"Write missing({values.name}).")
            matches = self._apply("contains" if operation == "contains" else "==", values, quoted).true
            found.append(Comparison(values, quoted.name, matches))
            if not matches.any():
                nearest = suggest(quoted.data[0], values.text().data.dropna().unique()[:1000])
                self.notes.append(Note(f"The study file looks for {quoted.name} in {values.name}, in vain. {nearest}"))
        return found

    def _recoded(self, name: str, values: Values, recode: dict[str, str | float], other: str | float | None) -> Values:
        codes = {(clean(old) and label(old.strip())): str(new) for old, new in recode.items()}
        if len(codes) < len(recode):
            raise refusal("Its recode table lists one value twice, in two spellings.", "Keep one.")
        folded = {old and old.casefold(): new for old, new in codes.items()}
        lookup = (folded if len(folded) == len(codes) else {}) | codes
        default = None if other is None else str(other)
        labels = values.labels()
        found = labels.convert(lambda cell: lookup.get(cell, lookup.get(cell.casefold(), default)))
        remedy = "Add that value to its recode table, or give `other`."
        faults = self.sheet.fault(
            labels, labels.filled & ~found.filled, f"which [columns] {name} does not recode.", remedy
        )
        filled = found.data.mask(~labels.filled, codes.get(None, np.nan))
        return replace(found, data=filled).convert(clean).failing(faults)


def _is_quoted(values: Values) -> bool:
    return re.fullmatch(r"'[^']*'|\"[^\"]*\"", values.name) is not None
