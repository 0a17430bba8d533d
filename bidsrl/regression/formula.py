"""Parse formulas in R's notation. They are data: nothing in them is run."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.problems import refusal, suggest
from bidsrl.core.syntax import NAME, Reader

MOST_TERMS = 500

TRANSFORMS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "factor": lambda values: values.astype("category"),
    "log": np.log,
    "numeric": lambda values: values,  # says that a few whole numbers are amounts, and not labels
    "rank": pd.Series.rank,
    "scale": lambda values: (values - values.mean()) / values.std(),
    "sqrt": np.sqrt,
}


class Variable(NamedTuple):
    column: str
    transform: str | None = None

    def __str__(self) -> str:
        return f"{self.transform}({self.column})" if self.transform else self.column

    @property
    def quoted(self) -> str:
        """As a formula spells it."""
        return str(self if re.fullmatch(NAME, self.column) else self._replace(column=f"`{self.column}`"))


Term = tuple[Variable, ...]  # their product; the empty term is the intercept
Terms = tuple[Term, ...]


@dataclass(frozen=True)
class Formula:
    outcome: Variable
    terms: Terms
    random: tuple[Terms, ...] = ()  # effects are correlated within each, and independent between them
    group: str | None = None

    @property
    def variables(self) -> list[Variable]:
        predictors = [variable for terms in (self.terms, *self.random) for term in terms for variable in term]
        groups = [Variable(self.group, "factor")] if self.group else []
        return list(dict.fromkeys([self.outcome, *predictors, *groups]))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(variable.column for variable in self.variables))

    def without(self, text: str) -> "Formula":
        """Less every fixed term that contains one of the terms in `text`, transformed or not."""
        kept = self.terms
        for dropped in filter(None, parse(f"{self.outcome.quoted} ~ {text}").terms):
            columns = {variable.column for variable in dropped}
            holding = [term for term in self.terms if columns <= {variable.column for variable in term}]
            if not holding:
                known = map(term_name, filter(None, self.terms))
                raise refusal(f"{str(self)!r} has no term {term_name(dropped)!r}.", suggest(term_name(dropped), known))
            kept = tuple(term for term in kept if term not in holding)
        return replace(self, terms=kept)

    def __str__(self) -> str:
        random = [f"({_spell(terms)} | {Variable(str(self.group)).quoted})" for terms in self.random]
        return " + ".join([f"{self.outcome.quoted} ~ {_spell(self.terms)}", *random])


def term_name(term: Term) -> str:
    return ":".join(map(str, term))


def _spell(terms: Terms) -> str:
    products = [":".join(variable.quoted for variable in term) for term in terms if term]
    return " + ".join(["1" if () in terms else "0", *products])


def parse(text: str) -> Formula:
    return _Parser(text).formula()


def variable_named(name: str) -> Variable:
    """A column, or a transform of one such as `factor(site)`."""
    call = re.fullmatch(r"(\w+)\((.+)\)", name)
    return Variable(call[2].strip(" `"), call[1]) if call and call[1] in TRANSFORMS else Variable(name)


class _Parser(Reader):
    """Recursive descent: from the tightest, `^`, `:`, `*`, and then `+` and `-`."""

    kind, example = "formula", "y ~ a * b + c + (1 + a | participant_id)"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.seen: dict[Variable, int] = {}
        self.random: list[Terms] = []
        self.group: str | None = None

    def formula(self) -> Formula:
        outcome = self.variable()
        self.expect("~")
        terms = self.sum([()], depth=0)
        self.expect("")
        if not terms:
            raise self.error("has no terms")
        if any(outcome in term for own in (terms, *self.random) for term in own):
            raise self.error("has the outcome on both sides")
        return Formula(outcome, tuple(sorted(terms, key=len)), tuple(self.random), self.group)

    def sum(self, terms: list[Term], depth: int) -> list[Term]:
        """Only a sum that starts with the intercept may remove it."""
        self.check_depth(depth)
        takes_constants = bool(terms)
        sign: str | None = self.take("-") or "+"
        while sign:
            if takes_constants and (constant := self.take("0", "1")):
                sign, operand = "+" if (sign == "+") == (constant == "1") else "-", list[Term]([()])
            elif depth == 0 and sign == "+" and self.at_random_effects():
                self.random_effects()
                operand = []
            else:
                operand = self.product(depth)
            terms = self.join(terms + operand) if sign == "+" else [t for t in terms if t not in operand]
            sign = self.take("+", "-")
        return terms

    def at_random_effects(self) -> bool:
        depth = 0
        for token in reversed(self.tokens):
            depth += (token == "(") - (token == ")")
            if depth <= 0 or token == "|":
                break
        return depth == 1 and token == "|"

    def random_effects(self) -> None:
        self.expect("(")
        terms = tuple(sorted(self.sum([()], depth=1), key=len))
        self.expect("|")
        independent, group = self.take("|"), self.name()
        if self.take("/", ":") or self.group not in (None, group):
            raise self.error("has nested or crossed random effects", "Group by one column; make others fixed effects.")
        if not terms:
            raise self.error("has empty random effects")
        self.expect(")")
        self.group = group
        self.random += [(term,) for term in terms] if independent else [terms]

    def product(self, depth: int) -> list[Term]:
        terms = self.interaction(depth)
        while self.take("*"):
            other = self.interaction(depth)
            terms = self.join(terms + other + [a + b for a in terms for b in other])
        return terms

    def interaction(self, depth: int) -> list[Term]:
        terms = self.power(depth)
        while self.take(":"):
            other = self.power(depth)
            terms = self.join([a + b for a in terms for b in other])
        return terms

    def power(self, depth: int) -> list[Term]:
        terms = base = self.atom(depth)
        if self.take("^"):
            if not (order := self.take_matching("[2-9]")) or len(base) < 2:
                raise self.error("has a power that is not like (a + b + c)^2", "Supply a square as a column.")
            for _ in range(int(order) - 1):
                terms = self.join([a + b for a in terms for b in base])
        return terms

    def atom(self, depth: int) -> list[Term]:
        if not self.take("("):
            return [(self.variable(),)]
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
