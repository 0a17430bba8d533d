"""A formula applied to a table: its matrices, checked, but not yet fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.problems import listing, refusal
from bidsrl.regression.centring import centred_design
from bidsrl.regression.formula import Formula, Term, Variable
from bidsrl.regression.matrix import INTERCEPT, Matrix, complete_values, design_matrix

PARTICIPANT = "participant_id"
GAUSSIAN, BINOMIAL = "gaussian", "binomial"
ROBUST, CLASSICAL = "robust", "classical"
MOST_LABELS, WIDEST_LABELS = 6, 9  # whole numbers that may be labels: how many, and from the first to the last


@dataclass(frozen=True)
class Specification:
    """Everything has a row for each complete row of the table."""

    formula: Formula
    family: str
    errors: str
    values: dict[Variable, pd.Series]
    outcome: pd.Series
    fixed: Matrix
    centres: dict[Variable, float]  # what was subtracted from numbers to make `fixed`
    random: list[pd.DataFrame]
    groups: np.ndarray  # codes of the independent units: the groups, or else the participants, or else the rows
    participants: pd.Index  # failing that column, the groups, or else the table's index

    @property
    def modelled_level(self) -> str | None:
        """The label that counts as 1, if the outcome is one of two labels."""
        values = self.values[self.formula.outcome]
        return str(values.cat.categories[1]) if values.dtype == "category" else None

    def with_formula(self, formula: Formula) -> "Specification":
        """Another model of the same variables and rows."""
        return _specify(formula, self.family, self.errors, self.values, self.participants)


def specify(
    formulas: Sequence[Formula], table: pd.DataFrame, family: str = GAUSSIAN, errors: str = ROBUST
) -> list[Specification]:
    """All on the same rows, so that they can be compared."""
    if errors not in (ROBUST, CLASSICAL):
        raise refusal(f"Unknown errors {errors!r}.", f"Use {ROBUST!r} or {CLASSICAL!r}.")
    if family not in (GAUSSIAN, BINOMIAL):
        raise refusal(f"Unknown family {family!r}.", f"Use {GAUSSIAN!r} or {BINOMIAL!r}.")
    if len(outcomes := dict.fromkeys(formula.outcome for formula in formulas)) > 1:
        raise refusal(f"Models of {listing(outcomes)} cannot be compared.", "Give them the same outcome.")
    if table.index.name == PARTICIPANT and PARTICIPANT not in table:
        table = table.assign(**{PARTICIPANT: table.index})
    variables = [variable for formula in formulas for variable in formula.variables]
    values = complete_values(variables, table)
    rows = table[table[[variable.column for variable in variables]].notna().all(axis=1).to_numpy()]
    unit = PARTICIPANT if PARTICIPANT in rows else next((one.group for one in formulas if one.group), None)
    participants = pd.Index(rows[unit]) if unit else rows.index
    return [_specify(formula, family, errors, values, participants) for formula in formulas]


def _specify(
    formula: Formula, family: str, errors: str, values: dict[Variable, pd.Series], participants: pd.Index
) -> Specification:
    outcome = _outcome(formula.outcome, values[formula.outcome], family)
    random = [design_matrix(terms, values).table for terms in formula.random]
    if formula.group:
        groups = values[Variable(formula.group, "factor")].cat.codes.to_numpy()
    elif participants.name == PARTICIPANT:
        groups = pd.factorize(participants, use_na_sentinel=False)[0]
    else:
        groups = np.arange(len(outcome))
    if errors == ROBUST:
        fixed, centres = centred_design(formula.terms, values)
    else:
        fixed, centres = design_matrix(formula.terms, values), {}
    found = Specification(formula, family, errors, values, outcome, fixed, centres, random, groups, participants)
    if random:
        _check_random(found)
    return found


def _outcome(name: Variable, values: pd.Series, family: str) -> pd.Series:
    if family == BINOMIAL and values.dtype == "category":
        values = values.cat.codes.astype(float)
    if values.dtype == "category" or values.nunique() < 2:
        raise refusal(f"The outcome {name} must be a number that varies.", "Check the column.")
    if family == BINOMIAL and not values.isin([0, 1]).all():
        raise refusal(f"The outcome {name} is not binary.", "Code it 0 and 1, or with two labels.")
    return values.rename(str(name))


def _check_random(model: Specification) -> None:
    group, effects = model.formula.group, pd.concat(model.random, axis=1)
    if len(repeated := effects.columns[effects.columns.duplicated()]):
        raise refusal(f"The random effects have {listing(repeated)} twice.", "Start all but one with `0 +`.")
    if model.outcome.groupby(model.groups).nunique().max() < 2:
        cause = f"The outcome {model.outcome.name} is the same in all rows of each {group}."
        raise refusal(cause, "Make it a predictor, or use a table with one row for each.")
    varies = effects.groupby(model.groups).nunique().max() > 1
    if len(constant := varies.index[~varies].drop(INTERCEPT, errors="ignore")):
        raise refusal(f"{listing(constant)} never varies within a {group}.", "Give it no random slope.")
    count = len(set(model.groups)) * max(len(block.columns) for block in model.random)
    if model.family == GAUSSIAN and count >= len(effects):
        cause = f"{count} random effects cannot be told from the noise in {len(effects)} rows."
        raise refusal(cause, f"Use fewer slopes, as in (1 | {group}).")


def check_independent(model: Specification) -> None:
    """Refuse to count a participant's rows as if they came from different people."""
    people = model.participants
    if people.name == PARTICIPANT and people.has_duplicates and model.formula.group != PARTICIPANT:
        raise refusal(
            f"{len(people)} rows come from {people.nunique()} participants, so they are not independent.",
            f"Use a formula with (1 | {PARTICIPANT}), or a subset that leaves one row each.",
        )


def check_labels(model: Specification) -> None:
    """Refuse to guess whether a predictor of a few whole numbers, such as sites 1 to 3, is labels or an amount."""
    for variable in dict.fromkeys(variable for term in model.formula.terms for variable in term):
        values = model.values[variable]
        if variable.transform or values.dtype == "category":
            continue
        levels = np.unique(values)
        few = 2 < len(levels) <= min(MOST_LABELS, len(values) / 2)
        if few and (levels % 1 == 0).all() and levels[0] >= 0 and np.ptp(levels) <= WIDEST_LABELS:
            raise refusal(
                f"{variable} holds only {listing(levels.astype(int))}, which may be labels.",
                f"Write factor({variable.quoted}) to compare them, or numeric({variable.quoted}) for a slope.",
            )


def without_slopes(model: Specification) -> list[Term]:
    """The terms of a mixed model that vary within a group, and whose varying part has no random slope."""
    if not model.random:
        return []
    within = {variable for variable in model.formula.variables if varies_within(model, variable)}
    slopes = [set(term) for terms in model.formula.random for term in terms]
    return [term for term in model.formula.terms if within & set(term) and within & set(term) not in slopes]


def varies_within(model: Specification, variable: Variable) -> bool:
    """Whether it has more than one value in some group."""
    return bool(model.values[variable].groupby(model.groups).nunique().max() > 1)
