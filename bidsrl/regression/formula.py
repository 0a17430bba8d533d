"""Parse formulas in R's notation. They are data: nothing in them is run."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.problems import InputError, refusal, suggest

LONGEST, DEEPEST, MOST_TERMS = 10_000, 20, 500

TRANSFORMS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "factor": lambda values: values.astype("category"),
    "log": np.log,
    "rank": pd.Series.rank,
    "scale": lambda values: (values - values.mean()) / values.std(),
    "sqrt": np.sqrt,
}
TOKEN = re.compile(r"`[^`]+`|[\w.]+|\S")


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


class _Parser:
    """Recursive descent: `:` binds tighter than `*`, and that tighter than `+` and `-`."""

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > LONGEST:
            raise self.error(f"is longer than {LONGEST} characters", "Shorten it.")
        self.tokens = ["", *reversed(TOKEN.findall(text))]
        self.seen: dict[Variable, int] = {}

    def error(self, cause: str, remedy: str = "Write it like 'y ~ a * b + c'.") -> InputError:
        return refusal(f"The formula {self.text[:200]!r} {cause}.", remedy)

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def expect(self, wanted: str) -> None:
        if self.take(wanted) is None:
            raise self.unexpected()

    def unexpected(self) -> InputError:
        if self.tokens[-1] == "|":
            return self.error("has a random effect", "Only fixed effects are supported.")
        return self.error(f"has an unexpected {self.tokens[-1]!r}" if self.tokens[-1] else "ends too soon")

    def formula(self) -> Formula:
        outcome = self.variable()
        self.expect("~")
        terms = self.sum([()], depth=0)
        self.expect("")
        if not terms or any(outcome in term for term in terms):
            raise self.error("has the outcome on both sides" if terms else "has no terms")
        return Formula(outcome, tuple(sorted(terms, key=len)))

    def sum(self, terms: list[Term], depth: int) -> list[Term]:
        if depth > DEEPEST:
            raise self.error(f"nests deeper than {DEEPEST} brackets", "Simplify it.")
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

    def name(self) -> str:
        if not re.fullmatch(r"`.+`|[^\W\d][\w.]*", self.tokens[-1]):
            raise self.unexpected()
        return self.tokens.pop().strip("`")

    def join(self, terms: list[Term]) -> list[Term]:
        """Without repeats, and with variables in order of first mention, as R names them."""
        unique = list(dict.fromkeys(tuple(sorted(set(term), key=self.seen.__getitem__)) for term in terms))
        if len(unique) > MOST_TERMS:
            raise self.error(f"has more than {MOST_TERMS} terms", "Use fewer interactions.")
        return unique
