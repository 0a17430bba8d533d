"""What a regression on regions' values may claim.

A difference between people counts only if it also holds with the size of their signals as a covariate. And values
that leave each of a region's definers out depend on one another, so nothing that rests on their mean is tested.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bidsrl.core.algebra import residuals
from bidsrl.core.problems import InputError, listing
from bidsrl.core.records import Note
from bidsrl.pipeline.region_rows import RegionRows
from bidsrl.pipeline.regression_plan import Member
from bidsrl.pipeline.regression_rows import checked_models
from bidsrl.pipeline.regression_runs import Results, run_member
from bidsrl.pipeline.regression_tables import REGION_LABELS, SUMMARIES
from bidsrl.regression.formula import Formula, Term, Variable, term_name
from bidsrl.regression.specification import Specification

P_VALUES = ["p", "jackknife_p_max"]
LOWER_ENDS = ["low", "standardized_low"]
UPPER_ENDS = ["high", "standardized_high"]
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
    """Give each test between people the larger of its p with and without the sizes, and span both intervals."""
    sizes = {column: table for column, table in regions.sizes(member, rows).items() if len(table.columns)}
    terms = _terms_between_people(model.formula, sizes, rows)
    if not terms:
        return results, []
    wider, wider_rows = _with_sizes(member, rows, sizes)
    try:
        adjusted = run_member(wider, wider_rows, checked_models(wider, wider_rows), seed)[0]
    except InputError as error:
        text = f"Regression {member.name} has no p-values between people: it fails with the signals' SDs added."
        return _withheld(results, model, terms), [Note(f"{text} {error.problems[0].cause}")]
    weaker = dict(results)
    for output, table in results.items():
        if "p" in table:
            other = adjusted[output].set_index("term").reindex(table["term"]) if "term" in table else adjusted[output]
            weaker[output] = _weaker(table, other.set_axis(table.index), _rows_of(table, model, terms))
    tests = [(table["p"], weaker[output]["p"]) for output, table in results.items() if "p" in table]
    if any(((before < ALPHA) & ~(after < ALPHA)).any() for before, after in tests):
        return weaker, [Note(f"Regression {member.name} has an effect that does not hold with the signals' SDs added.")]
    return weaker, []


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
    """List the variables of a term whose effect could be that of the size of the column's signal."""
    if column != formula.outcome.column:
        return [variable for variable in term if variable.column == column]
    return [variable for variable in term if rows[variable.column].groupby(level=0).nunique().max() < 2]


def _with_sizes(member: Member, rows: pd.DataFrame, sizes: Mapping[str, pd.DataFrame]) -> tuple[Member, pd.DataFrame]:
    """Make the same analysis, adjusted for the sizes."""
    settings = member.settings
    covariates = {name: values.to_numpy() for table in sizes.values() for name, values in table.items()}
    if settings.correlate:
        rows = rows.assign(**covariates).dropna(subset=member.modelled)
        design = np.column_stack([np.ones(len(rows)), rows[list(covariates)]])
        return member, rows.assign(**{column: residuals(rows[column].to_numpy(float), design) for column in sizes})
    if settings.mediation:
        changes: dict[str, object] = {"covariates": [*settings.covariates, *covariates]}
    else:
        added = _size_terms(member.formulas[0], sizes, rows)
        model, *rivals = (str(replace(formula, terms=(*formula.terms, *added))) for formula in member.formulas)
        changes = {"formula": model, "against": rivals, "without": [], "covariates": []}
    return replace(member, settings=settings.model_copy(update=changes)), rows.assign(**covariates)


def _size_terms(formula: Formula, sizes: Mapping[str, pd.DataFrame], rows: pd.DataFrame) -> list[Term]:
    """Repeat each term with a size in the place of what it could pass for."""
    terms = []
    for column, table in sizes.items():
        for term in formula.terms:
            for replaced in _stand_ins(formula, term, column, rows):
                rest = [variable for variable in term if variable != replaced]
                if column in SUMMARIES:  # each region and contrast of that table has a covariate of its own
                    rest = [variable for variable in rest if variable.column not in REGION_LABELS]
                terms += [(*rest, Variable(name)) for name in table]
    return list(dict.fromkeys(terms))


def _rows_of(table: pd.DataFrame, model: Specification, terms: list[Term]) -> pd.Series:
    """Mark the rows that test these terms. In a table that names none, all do."""
    if "term" not in table:
        return pd.Series(True, table.index)
    coefficients = [name for term in terms for name in model.fixed.columns_of.get(term, ())]
    return table["term"].isin([*coefficients, *map(term_name, terms)])


def _weaker(table: pd.DataFrame, other: pd.DataFrame, chosen: pd.Series) -> pd.DataFrame:
    weaker = table.copy()
    for names, outer in ((P_VALUES, np.maximum), (LOWER_ENDS, np.minimum), (UPPER_ENDS, np.maximum)):
        for name in table.columns.intersection(names):
            weaker[name] = table[name].mask(chosen, outer(table[name], other[name]))
    if "estimate" in table:
        reversed_sign = chosen & (table["estimate"] * other["estimate"] < 0) & weaker["p"].notna()
        weaker["p"] = weaker["p"].mask(reversed_sign, 1.0)
    return weaker


def _withheld(results: Results, model: Specification, terms: list[Term]) -> Results:
    withheld = {}
    for output, table in results.items():
        names = table.columns.intersection([*P_VALUES, *LOWER_ENDS, *UPPER_ENDS])
        withheld[output] = table.assign(**{name: table[name].mask(_rows_of(table, model, terms)) for name in names})
    return withheld
