"""The study's effects and covariates as the terms of a design."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd

from bidsrl.core.expression import Expression
from bidsrl.core.names import camel_case, snake_case
from bidsrl.core.problems import listing
from bidsrl.core.records import Note
from bidsrl.regression.formula import Term, Variable, parse, variable_named
from bidsrl.regression.matrix import INTERCEPT, check_estimable, complete_values, design_matrix

MEAN = "mean"


def terms_of(effect: str) -> list[Term]:
    """The terms that an effect tests: a column, an interaction such as `a:b`, or several such as `a + b`."""
    if effect == MEAN:
        return []
    if not set(effect) & set("+*:`"):
        return [(variable_named(effect),)]
    terms = [term for term in parse(f"`the maps` ~ {effect}").terms if term]
    return [term for term in terms if "*" not in effect or not any(set(term) < set(other) for other in terms)]


def variables_of(effects: Iterable[str]) -> list[Variable]:
    return list(dict.fromkeys(variable for effect in effects for term in terms_of(effect) for variable in term))


def columns_of(effects: Iterable[str], subset: str | None = None) -> list[str]:
    in_subset = Expression.parse(subset).columns if subset else []
    return list(dict.fromkeys([*(variable.column for variable in variables_of(effects)), *in_subset]))


def label_of(effect: str) -> str:
    """For file names. Empty if it has no letter or digit."""
    spelled = re.sub("[:*]", " by ", effect)
    return snake_case(spelled) and camel_case(spelled)


def in_subset(table: pd.DataFrame, subset: str | None, scope: str) -> tuple[pd.DataFrame, list[Note]]:
    if not subset:
        return table, []
    chosen = Expression.parse(subset).selects(table)
    text, topic = f"They are not in the subset {subset}.", f"Left out of {scope}, for not being in the subset {subset},"
    return table[chosen], [Note(text, str(name), scope, topic) for name in table.index[~chosen]]


@dataclass(frozen=True)
class EffectDesign:
    table: pd.DataFrame  # by participant
    tested: list[str]  # its columns
    meaning: str  # of a positive t, or of F
    products: list[str]  # its columns that are interactions

    @property
    def weights(self) -> np.ndarray:
        return np.array([self.table.columns == name for name in self.tested], float)


def under(terms: Sequence[Term]) -> str:
    """Give the terms under these interactions as an effect, which is the mean if there are none."""
    parts = [part for term in terms for part in combinations(term, len(term) - 1) if part and part not in terms]
    return " + ".join(":".join(variable.quoted for variable in part) for part in parts) or MEAN


def design_for(effect: str, covariates: Sequence[str], table: pd.DataFrame) -> EffectDesign:
    """The design that tests an effect, over the complete rows. All but the intercept is centred.

    The mean has no covariates: they would not change its estimate, but would take their variance out of its error.
    """
    covariates = () if effect == MEAN else covariates
    tested, variables = terms_of(effect), variables_of([effect, *covariates])
    columns_of_term: dict[frozenset[Variable], dict[str, np.ndarray]] = {}
    design, products = pd.DataFrame(index=table.index), []
    if variables:
        values = complete_values(variables, table)
        matrix = design_matrix(((), *((variable,) for variable in variables)), values)
        centred = matrix.table - matrix.table.mean()
        # An interaction brings the terms under it. Made of centred columns, it leaves them averages over the sample.
        wanted = [term for own in (effect, *covariates) for term in terms_of(own)]
        under = [part for term in wanted for n in range(len(term)) for part in combinations(term, n + 1)]
        for term in [*tested, *under]:
            factors = product(*(matrix.columns_of[variable,] for variable in term))
            own = {":".join(names): centred[list(names)].to_numpy().prod(axis=1) for names in factors}
            columns_of_term.setdefault(frozenset(term), own)
        design = pd.DataFrame({name: own[name] for own in columns_of_term.values() for name in own}, centred.index)
        design -= design.mean()
        products = [name for term, own in columns_of_term.items() if len(term) > 1 for name in own]
    check_estimable(design := design.assign(**{INTERCEPT: 1.0}))
    if not tested:
        return EffectDesign(design, [INTERCEPT], "the mean effect is above 0", products)
    columns = [column for term in tested for column in columns_of_term[frozenset(term)]]
    if len(columns) > 1:
        return EffectDesign(design, columns, f"the effect depends on some of {listing(columns)}", products)
    phrases = []
    for variable in tested[0]:
        levels = values[variable].cat.categories if values[variable].dtype == "category" else None
        phrases.append(f"rises with {variable}" if levels is None else f"is larger in {levels[1]} than in {levels[0]}")
    return EffectDesign(design, columns, "the effect " + ", to a degree that ".join(phrases), products)
