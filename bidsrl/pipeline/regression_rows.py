"""Choose the rows of one analysis, check that it can be fitted to them, and record what was left out."""

from dataclasses import replace

import pandas as pd

from bidsrl.core.problems import listing, refusal
from bidsrl.core.records import Note
from bidsrl.pipeline.regression_plan import MEASURES, REGIONS, Member
from bidsrl.pipeline.regression_tables import REGION_LABELS
from bidsrl.regression.correlation import single_column
from bidsrl.regression.formula import variable_named
from bidsrl.regression.imputation import prepare_imputation
from bidsrl.regression.per_participant import own_coefficients
from bidsrl.regression.specification import (
    PARTICIPANT,
    Specification,
    check_independent,
    check_labels,
    specify,
    varies_within,
)


def in_subset(member: Member, table: pd.DataFrame, values: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the rows of `table` that are in the subset, or the same rows of `values`."""
    values = table if values is None else values
    if not member.subset:
        return values
    chosen = values[member.subset.selects(table.reset_index(drop=True)).to_numpy()]
    if chosen.empty:
        raise refusal(f"No row meets the subset {member.subset.text!r}.", "Check its values and their units.")
    return chosen


def checked_models(member: Member, rows: pd.DataFrame) -> list[Specification]:
    settings = member.settings
    if settings.table == REGIONS:
        _check_one_contrast(member, rows)
    if settings.imputations:
        models = [prepare_imputation(member.formulas[0], rows, settings.family, settings.errors)[1]]
    else:
        models = specify(member.formulas, rows, settings.family, settings.errors)
    if not settings.correlate:
        for model in models:
            check_labels(model)
    if settings.correlate or settings.mediation:
        single_column(models[0], models[0].formula.terms[1][0])
    if settings.per_participant:
        models = [_within_participants(models[0], settings.covariates)]
        own_coefficients(models[0])
    else:
        check_independent(models[0])
    return models


def _within_participants(model: Specification, covariates: list[str]) -> Specification:
    """Without the covariates that each participant's own intercept already holds."""
    constant = [(variable,) for variable in map(variable_named, covariates) if not varies_within(model, variable)]
    terms = tuple(term for term in model.formula.terms if term not in constant)
    return model.with_formula(replace(model.formula, terms=terms))


def _check_one_contrast(member: Member, rows: pd.DataFrame) -> None:
    """Different contrasts or regions are not repeats of one measurement."""
    named = rows.columns.intersection(REGION_LABELS).intersection(member.modelled)
    regions, rows = rows["region"], rows.dropna(subset=member.modelled)
    if len(rows) and len(empty := regions[~regions.isin(rows["region"])].unique()):
        remedy = "Those who define a region have no eigenvariate in it. Use `mean`, or leave it out with a subset."
        raise refusal(f"Nobody has a complete row for {listing(empty)}, so it would drop out of the test.", remedy)
    counts = rows.groupby([PARTICIPANT, *named])[rows.columns.intersection(REGION_LABELS)].nunique(dropna=False).max()
    if len(mixed := counts.index[counts > 1]):
        remedy = "Put them in the formula, or choose one with a subset such as \"signal == 'value'\"."
        raise refusal(f"Rows that differ in {listing(mixed)} would be pooled.", remedy)


def dropped_rows(
    name: str, member: Member, needed: list[str], table: pd.DataFrame, rows: pd.DataFrame, everyone: pd.Index
) -> list[Note]:
    """An exclusion for each participant with no row left, and a count of a long table's lost rows."""
    settings, scope = member.settings, f"the regression {name}"
    missing = rows[needed].isna()
    used = rows[~missing.any(axis=1).to_numpy()]
    notes = []
    for person in everyone.difference(used.index):
        if person in rows.index:
            gaps = missing.loc[[person]]
            lacking = gaps.all() if gaps.all().any() else gaps.any()
            reason = f"There is no value for {listing(gaps.columns[lacking])}."
        elif person in table.index:
            reason = f"No row meets the subset {settings.subset}."
        else:
            reason = f"They have no row in {settings.table}."
        notes.append(Note(reason, person, scope, topic=f"Left out of {scope}. {reason[:-1]}"))
    if settings.table != MEASURES and len(used) < len(table):
        causes = {
            f"are outside the subset {settings.subset}": len(table) - len(rows),
            f"lack {listing(missing.columns[missing.any()])}": len(rows) - len(used),
        }
        counts = "; ".join(f"{count} {cause}" for cause, count in causes.items() if count)
        notes.append(Note(f"Regression {name} uses {len(used)} of {len(table)} rows: {counts}."))
    if settings.imputations and len(gaps := used[member.modelled].isna().sum().loc[lambda count: count > 0]):
        counts = listing(f"{column} ({count})" for column, count in gaps.items())
        notes.append(Note(f"Regression {name}: missing values were imputed for {counts}."))
    return notes
