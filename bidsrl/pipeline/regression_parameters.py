"""Give an analysis of [regressions] its rows, with unmixed values for the fitted parameters."""

from copy import copy

import pandas as pd

from bidsrl.core.problems import refusal
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.regression_plan import Member
from bidsrl.pipeline.regression_tables import Tables
from bidsrl.regression.formula import Variable, variable_named


def split_variables(member: Member, terms: ParameterTerms) -> tuple[list[Variable], list[Variable]]:
    """Return the predictors and the outcomes of an analysis and its rivals."""
    outcome, *predictors = dict.fromkeys(variable for formula in member.formulas for variable in formula.variables)
    if not member.settings.mediation:
        return predictors, [outcome]
    cause, mediator, _ = map(variable_named, member.settings.mediation)
    # A mediator is the outcome of one path and a predictor in the other, and can be unmixed from only one end.
    if not terms.among([outcome.column]):
        return [variable for variable in predictors if variable != mediator], [outcome, mediator]
    if terms.among([cause.column]) and terms.among([mediator.column]):
        raise refusal("All three steps of the mediation are fitted parameters.", "Test each path as a regression.")
    return predictors, [outcome]


def unmixed_table(member: Member, tables: Tables, terms: ParameterTerms) -> pd.DataFrame:
    """Return the rows that `tables` has for the analysis, in the same order."""
    _check_rivals(member, terms)
    unmixed = copy(tables)
    unmixed.measures = terms.substitute(tables.measures, *split_variables(member, terms))
    return unmixed.get(member.settings.table, member.columns)


def _check_rivals(member: Member, terms: ParameterTerms) -> None:
    """A parameter's values depend on which others are predictors, so they suit the formula only if it has them all."""
    formula, *rivals = member.formulas
    for added in (variable for rival in rivals for variable in rival.variables if variable not in formula.variables):
        if any(terms.trade_off(added, variable) for variable in formula.variables):
            remedy = "Put both in the formula, and name each under `without` in turn."
            raise refusal(f"A rival adds {added}, which is estimated together with a parameter of the formula.", remedy)
