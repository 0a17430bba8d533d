"""Parse formulas in R's notation. They are data: nothing in them is run."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.problems import InputError, suggest
from bidsrl.core.syntax import Reader

MOST_TERMS = 500

TRANSFORMS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "factor": lambda values: values.astype("category"),
    "log": np.log,
    "rank": pd.Series.rank,
    "scale": lambda values: (values - values.mean()) / values.std(),
    "sqrt": np.sqrt,
}


class Variable(NamedTuple):
    column: str
    transform: str | None = None

    def __str__(self) -> str:
        return f"{self.transform}({self.column})" if self.transform else self.column


Term = tuple[Variable, ...]  # their product; the empty term is the intercept


@dataclass(frozen=True)
class Formula:
    outcome: Variable
    terms: tuple[Term, ...]

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys([self.outcome, *(variable for term in self.terms for variable in term)]))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(variable.column for variable in self.variables))


def parse(text: str) -> Formula:
    return _Parser(text).formula()


def variable_named(name: str) -> Variable:
    """A column, or a transform of one such as `factor(site)`."""
    call = re.fullmatch(r"(\w+)\((.+)\)", name)
    return Variable(call[2].strip(" `"), call[1]) if call and call[1] in TRANSFORMS else Variable(name)


class _Parser(Reader):
    """Recursive descent: `:` binds tighter than `*`, and that tighter than `+` and `-`."""

    kind, example = "formula", "y ~ a * b + c"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.seen: dict[Variable, int] = {}

    def unexpected(self) -> InputError:
        if self.tokens[-1] == "|":
            return self.error("has a random effect", "Only fixed effects are supported.")
        return super().unexpected()

    def formula(self) -> Formula:
        outcome = self.variable()
        self.expect("~")
        terms = self.sum([()], depth=0)
        self.expect("")
        if not terms or any(outcome in term for term in terms):
            raise self.error("has the outcome on both sides" if terms else "has no terms")
        return Formula(outcome, tuple(sorted(terms, key=len)))

    def sum(self, terms: list[Term], depth: int) -> list[Term]:
        self.check_depth(depth)
        sign: str | None = self.take("-") or "+"
        while sign:
            if depth == 0 and (constant := self.take("0", "1")):
                sign, operand = "+" if (sign == "+") == (constant == "1") else "-", list[Term]([()])
            else:
                operand = self.product(depth)
            terms = self.join(terms + operand) if sign == "+" else [t for t in terms if t not in operand]
            sign = self.take("+", "-")
        return terms

    def product(self, depth: int) -> list[Term]:
        terms = self.interaction(depth)
        while self.take("*"):
            other = self.interaction(depth)
            terms = self.join(terms + other + [a + b for a in terms for b in other])
        return terms

    def interaction(self, depth: int) -> list[Term]:
        terms = self.atom(depth)
        while self.take(":"):
            other = self.atom(depth)
            terms = self.join([a + b for a in terms for b in other])
        return terms

    def atom(self, depth: int) -> list[Term]:
        if not self.take("("):
            return [(self.variable(),)]
        if self.tokens[-1] in ("0", "1") and "|" in self.tokens:
            self.tokens.append("|")
            raise self.unexpected()
        terms = self.sum([], depth + 1)
        self.expect(")")
        return terms

    def variable(self) -> Variable:
        variable = Variable(self.name())
        if self.take("("):
            if variable.column not in TRANSFORMS:
                raise self.error(f"has no transform {variable.column!r}", suggest(variable.column, TRANSFORMS))
            variable = Variable(self.name(), variable.column)
            self.expect(")")
        self.seen.setdefault(variable, len(self.seen))
        return variable

    def join(self, terms: list[Term]) -> list[Term]:
        """Without repeats, and with variables in order of first mention, as R names them."""
        unique = list(dict.fromkeys(tuple(sorted(set(term), key=self.seen.__getitem__)) for term in terms))
        if len(unique) > MOST_TERMS:
            raise self.error(f"has more than {MOST_TERMS} terms", "Use fewer interactions.")
        return unique
