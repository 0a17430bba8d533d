"""What a regression on regions' values may claim.

A difference between people counts only if it is left over once the size of their signals is taken out. And values
that leave each of a region's definers out depend on one another, so nothing that rests on their mean is tested.
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd

from bidsrl.core.problems import InputError, listing
from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.pipeline.effects import MEAN, design_for, under
from bidsrl.pipeline.region_rows import Cell, RegionRows
from bidsrl.pipeline.regression_plan import Member
from bidsrl.pipeline.regression_rows import checked_models
from bidsrl.pipeline.regression_runs import Results, run_member
from bidsrl.regression.correction import LOWER_ENDS, P_VALUES, UPPER_ENDS, weaker
from bidsrl.regression.formula import Formula, Term, Variable, term_name
from bidsrl.regression.specification import Specification

ALPHA = 0.05  # only for the note


def qualified(
    member: Member, rows: pd.DataFrame, model: Specification, results: Results, regions: RegionRows, seed: int
) -> tuple[Results, list[Note]]:
    """Weaken or remove the p-values and intervals that a region's values cannot support."""
    notes: list[Note] = []
    if regions.adjust_for_signal_sd:
        results, notes = _hold_to_signal_sizes(member, rows, model, results, regions, seed)
    results, circular = _withhold_circular(member, rows, model, results, regions)
    return results, notes + circular


def _hold_to_signal_sizes(
    member: Member, rows: pd.DataFrame, model: Specification, results: Results, regions: RegionRows, seed: int
) -> tuple[Results, list[Note]]:
    """Give each test between people the weakest of its results as it is, and under each account of the sizes."""
    held, notes = results, []
    for accounts in regions.accounts(member, rows):
        for effect, terms in _by_terms_under(model.formula, [cell for cell, _ in accounts], rows).items():
            try:
                left = regions.less(accounts, rows, _columns_of(effect, rows))
                accounted = run_member(member, left, checked_models(member, left), seed)[0]
            except InputError as error:
                text = f"Regression {member.name} has no p-values between people: it fails without the signals' size."
                notes.append(Note(f"{text} {error.problems[0].cause}"))
                held = _withheld(held, model, terms)
                continue
            held = _weakened(held, _with_reversals(results, accounted, member, model), model, terms)
    tests = [(table["p"], held[output]["p"]) for output, table in results.items() if "p" in table]
    if any(((before < ALPHA) & (after >= ALPHA)).any() for before, after in tests):
        notes.append(Note(f"Regression {member.name} has an effect that the size of people's signals could explain."))
    return held, notes


def _by_terms_under(formula: Formula, cells: list[Cell], rows: pd.DataFrame) -> dict[str, list[Term]]:
    """Group the terms that the sizes could explain by what a region's response may depend on while they are tested."""
    of_outcome = [cell for cell in cells if cell.column == formula.outcome.column]
    predictors = {cell.column for cell in cells}
    groups = defaultdict(list)
    for term in formula.terms:
        # Each cell has a response of its own, so a variable that only tells cells apart is allowed for already.
        varying = tuple(one for one in term if any(rows[one.column][cell.rows].nunique() > 1 for cell in of_outcome))
        if varying:
            groups[under([varying])].append(term)
        elif predictors.intersection(one.column for one in term):
            groups[MEAN].append(term)
    return groups


def _with_reversals(plain: Results, accounted: Results, member: Member, model: Specification) -> Results:
    """Give p = 1 to an F test or a comparison whose coefficients point against those of the plain one."""
    if Output.REGRESSIONS not in plain:
        return accounted
    before, after = (results[Output.REGRESSIONS].set_index("term")["standardized"] for results in (plain, accounted))
    agreement = {term: (before * after).reindex(model.fixed.columns_of[term]).sum() for term in model.formula.terms}
    compared = [term for term in agreement if any(term not in rival.terms for rival in member.formulas[1:])]
    against = {term_name(term) for term, total in agreement.items() if total < 0}
    marked = dict(accounted)
    for output, table in accounted.items():
        if output is Output.ANOVA:
            marked[output] = table.assign(p=table["p"].mask(table["term"].isin(against), 1.0))
        elif (
            output in (Output.REGRESSION_COMPARISONS, Output.JACKKNIFE)
            and sum(agreement[term] for term in compared) < 0
        ):
            marked[output] = table.assign(**dict.fromkeys(table.columns.intersection(P_VALUES), 1.0))
    return marked


def _columns_of(effect: str, rows: pd.DataFrame) -> np.ndarray:
    """Give an effect's design, with 0 in a row that is incomplete."""
    numbered = rows.reset_index(drop=True)
    return design_for(effect, [], numbered).table.reindex(numbered.index, fill_value=0).to_numpy()


def _withhold_circular(
    member: Member, rows: pd.DataFrame, model: Specification, results: Results, regions: RegionRows
) -> tuple[Results, list[Note]]:
    """Remove the tests of the mean of a region's definers, against 0 or against other people."""
    formula = model.formula
    shares = regions.defining_shares(member, rows)
    mixed = [column for column, values in shares.items() if any(0 < share < 1 for share in values)]
    terms = _terms_between_people(formula, mixed, rows)
    notes = []
    if terms:
        text = f"Regression {member.name} has no p-values for {listing(mixed)}: only some of its participants define"
        notes.append(Note(f"{text} the region. Choose those who do, or those who do not, with a `subset`."))
        results = _withheld(results, model, terms)
    if any(share > 0 for share in shares.get(formula.outcome.column, ())):
        differences = _terms_between_people(formula, [formula.outcome.column], rows) if () in formula.terms else []
        means = [term for term in formula.terms if term not in differences]
        # A table with no terms tests differences, unless it compares formulas that differ in a mean.
        compares_means = any(term not in rival.terms for rival in member.formulas[1:] for term in means)
        testing = {output: table for output, table in results.items() if compares_means or "term" in table}
        results = results | _withheld(testing, model, means)
        if testing:
            text = f"Regression {member.name} has no p-value for its intercept or any difference within people"
            notes.append(Note(f"{text}: its participants' own maps define the region."))
    return results, notes


def _terms_between_people(formula: Formula, columns: Collection[str], rows: pd.DataFrame) -> list[Term]:
    """List the terms that relate these columns to differences between people."""
    return [term for term in formula.terms if any(_stand_ins(formula, term, column, rows) for column in columns)]


def _stand_ins(formula: Formula, term: Term, column: str, rows: pd.DataFrame) -> list[Variable]:
    """List the variables by which a term relates the column to differences between people."""
    if column != formula.outcome.column:
        return [variable for variable in term if variable.column == column]
    return [variable for variable in term if rows[variable.column].groupby(level=0).nunique().max() < 2]


def _rows_of(table: pd.DataFrame, model: Specification, terms: list[Term]) -> pd.Series:
    """Mark the rows that test these terms. In a table that names none, all do."""
    if "term" not in table:
        return pd.Series(True, table.index)
    coefficients = [name for term in terms for name in model.fixed.columns_of.get(term, ())]
    return table["term"].isin([*coefficients, *map(term_name, terms)])


def _weakened(results: Results, others: Results, model: Specification, terms: list[Term]) -> Results:
    weakened = dict(results)
    for output, table in results.items():
        if "p" in table:
            other = others[output].set_axis(table.index)
            weakened[output] = table.mask(_rows_of(table, model, terms), weaker(table, other), axis=0)
    return weakened


def _withheld(results: Results, model: Specification, terms: list[Term]) -> Results:
    withheld = {}
    for output, table in results.items():
        names = table.columns.intersection([*P_VALUES, *LOWER_ENDS, *UPPER_ENDS])
        withheld[output] = table.assign(**{name: table[name].mask(_rows_of(table, model, terms)) for name in names})
    return withheld
