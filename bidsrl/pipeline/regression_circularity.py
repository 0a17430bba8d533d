"""Recognise the regressions whose predictors were fitted to their own outcome, and which so cannot be tested."""

import pandas as pd

from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.regression_plan import TRIALS, Member
from bidsrl.pipeline.regression_tables import Tables
from bidsrl.pipeline.trial_history import unlagged

# The columns of the trials that hold what the model was fitted to, or follow from it.
OF_CHOICES = {"choice", "switch", "outcome", "better", "surprise"}


def why_untestable(tables: Tables, terms: ParameterTerms, member: Member, rows: pd.DataFrame) -> str | None:
    """Give the reason, if there is one, why an analysis gets no p-values or intervals."""
    if _rests_on_groups(tables, member):
        return "its signals were fitted group by group"
    if _predicts_fitted_behaviour(tables, _signals(tables), member, rows):
        return "its signals were fitted to the same behaviour. Learning models are compared in comparison.tsv"
    if _predicts_fitted_behaviour(tables, {*terms.names, *terms.by_session}, member, rows):
        return "its parameters were fitted to the same behaviour"
    return None


def _signals(tables: Tables) -> set[str]:
    return set(tables.plan.behaviour.model.signals) - {"outcome"}


def _rests_on_groups(tables: Tables, member: Member) -> bool:
    """Whether it compares people in signals that come from parameters fitted group by group."""
    columns = set(tables.with_sessions(map(unlagged, member.modelled)))
    signals = member.settings.table == TRIALS and columns & _signals(tables)
    return bool(tables.plan.study.model.groups and signals and columns.intersection(tables.measures))


def _predicts_fitted_behaviour(tables: Tables, fitted: set[str], member: Member, rows: pd.DataFrame) -> bool:
    """Whether it sets some of the `fitted` columns against the choices or responses that they were fitted to."""
    if member.settings.table != TRIALS:
        return False
    outcome = member.formulas[0].outcome.column
    others = {unlagged(column) for column in member.columns if column != outcome}
    roles = tables.plan.behaviour.roles
    role = "choice" if "choice" in roles.needs else "response"
    behaviour = {role, roles.trials.get(role), *(OF_CHOICES if role == "choice" else ())}
    if unlagged(outcome) in fitted:
        return bool(others & behaviour)
    # The events may code a choice under any name, such as `correct` or `stay`.
    is_choice = role == "choice" and rows[outcome].nunique() == 2
    return bool(others & fitted) and (is_choice or unlagged(outcome) in behaviour)
