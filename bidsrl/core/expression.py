"""Arithmetic and conditions over named columns: subsets, computed columns and contrasts."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from bidsrl.core.operations import FUNCTIONS, OPERATORS, truth
from bidsrl.core.problems import InputError, check_columns, listing, refusal, suggest
from bidsrl.core.syntax import NUMBER, TEXT, Reader

# From the loosest to the tightest, as in R.
BINARY = (("|",), ("&",), ("==", "!=", "<", "<=", ">", ">="), ("+", "-"), ("*", "/", "%"))
COMPARISONS = 2
ARITIES = {name: range(function.operands, function.operands + 1) for name, function in FUNCTIONS.items()}


class Instruction(NamedTuple):
    """A column or a constant, or else an operation on the last `operands` results."""

    column: str | None = None
    constant: float | str | None = None
    operation: str | None = None
    operands: int = 0


@dataclass(frozen=True)
class Expression:
    text: str
    program: tuple[Instruction, ...]  # in postfix order, so that a long sum needs no deep recursion

    @staticmethod
    def parse(text: str, functions: Mapping[str, range] = ARITIES) -> "Expression":
        """`functions` are those that may be called, and how many arguments each takes."""
        parser = _Parser(text, functions)
        program = tuple(parser.binary(0, depth=0))
        parser.expect("")
        return Expression(text, program)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(step.column for step in self.program if step.column))

    def evaluate(self, table: pd.DataFrame) -> pd.Series:
        """Numbers or text. A condition is 1 or 0, and what depends on a missing value is missing."""
        check_columns(self.columns, list(table))

        def perform(step: Instruction, operands: list[pd.Series]) -> pd.Series:
            if step.operation:
                return (OPERATORS | FUNCTIONS)[step.operation].apply(*operands)
            values = table[step.column] if step.column else pd.Series(step.constant, table.index)
            return values.astype(float if pd.api.types.is_numeric_dtype(values) else "str")

        return self.run(perform)

    def selects(self, table: pd.DataFrame) -> pd.Series:
        """Where the condition holds. A label that no row has is refused, because `!=` would hide the slip."""
        holds = self.evaluate(table)
        texts = table[self.columns].select_dtypes(exclude="number")
        labels = {str(label) for name in texts for label in texts[name].dropna().unique()}
        for step in self.program:
            if isinstance(step.constant, str) and step.constant.casefold() not in map(str.casefold, labels):
                cause = f"In {self.text!r}, no row of {listing(texts)} is {step.constant!r}."
                raise refusal(cause, suggest(step.constant, sorted(labels)))
        return self._explaining(truth, holds) == 1

    def weights(self) -> dict[str, float]:
        """The weight of each name in a weighted sum such as `(a + b) / 2 - c`."""
        nonlinear = refusal(f"{self.text!r} is not a weighted sum of names.", "Write it like '(a + b) / 2 - c'.")

        def perform(step: Instruction, operands: list[Any]) -> Any:
            """Sums are series by name, and plain factors are floats."""
            if step.column or isinstance(step.constant, float):
                return pd.Series({step.column: 1.0}) if step.column else step.constant
            parts: tuple[Any, ...] = step.operation, *operands
            match parts:
                case "negate", value:
                    return -value
                case "+" | "-", pd.Series() as left, pd.Series() as right:
                    names = list(dict.fromkeys([*left.index, *right.index]))
                    return left.add(right if step.operation == "+" else -right, fill_value=0)[names]
                case ("*", float() as factor, value) | ("*", value, float() as factor):
                    return factor * value
                case "/", value, float() as divisor if divisor:
                    return value / divisor
            raise nonlinear

        weights = self.run(perform)
        if not isinstance(weights, pd.Series) or not weights.any() or not weights.abs().max(skipna=False) < 1e100:
            raise nonlinear
        return weights[weights != 0].to_dict()

    def run(self, perform: Callable[[Instruction, list[Any]], Any]) -> Any:
        """The last result of `perform`, which is given each instruction with the results that it operates on."""
        results: list[Any] = []
        for step in self.program:
            first = len(results) - step.operands
            results[first:] = [self._explaining(perform, step, results[first:])]
        return results[0]

    def _explaining(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except InputError as error:
            if (problem := error.problems[0]).cause.startswith(repr(self.text)):
                raise
            raise refusal(f"In {self.text[:200]!r}: {problem.cause}", problem.remedy) from None


class _Parser(Reader):
    kind, example = "expression", "age >= 18 & gender == 'female'"

    def __init__(self, text: str, functions: Mapping[str, range]) -> None:
        super().__init__(text)
        self.functions = functions

    def binary(self, level: int, depth: int) -> Iterator[Instruction]:
        self.check_depth(depth)
        if level == COMPARISONS and self.take("!"):
            yield from self.binary(level, depth + 1)
            yield Instruction(operation="!", operands=1)
        elif level == len(BINARY):
            yield from self.atom(depth)
        else:
            yield from self.binary(level + 1, depth)
            while operator := self.take(*BINARY[level]):
                yield from self.binary(level + 1, depth)
                yield Instruction(operation=operator, operands=2)
                if level == COMPARISONS:
                    break  # `1 < a < 3` would compare 3 with a truth value

    def atom(self, depth: int) -> Iterator[Instruction]:
        if self.take("-"):
            yield from self.binary(len(BINARY), depth + 1)
            yield Instruction(operation="negate", operands=1)
        elif self.take("("):
            yield from self.binary(0, depth + 1)
            self.expect(")")
        elif number := self.take_matching(NUMBER):
            if math.isinf(float(number)):
                raise self.error(f"has the number {number[:20]}, which is too large", "Correct it.")
            yield Instruction(constant=float(number))
        elif text := self.take_matching(TEXT):
            yield Instruction(constant=text[1:-1])
        else:
            name = self.name()
            yield from self.call(name, depth) if self.take("(") else [Instruction(column=name)]

    def call(self, name: str, depth: int) -> Iterator[Instruction]:
        if name not in self.functions:
            raise self.error(f"has no function {name!r}", suggest(name, self.functions))
        given, allowed = 0, self.functions[name]
        while not given or self.take(","):
            yield from self.binary(0, depth + 1)
            given += 1
        self.expect(")")
        if given not in allowed:
            counts = " to ".join(map(str, sorted({allowed[0], allowed[-1]})))
            raise self.error(f"gives {name} {given} argument(s)", f"Give it {counts}.")
        yield Instruction(operation=name, operands=given)
