"""Recognise the regressions whose predictors were fitted to their own outcome, and which so cannot be tested."""

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.pipeline.measures import column_names
from bidsrl.pipeline.regression_plan import TRIALS, Member
from bidsrl.pipeline.regression_tables import Tables
from bidsrl.pipeline.trial_history import unlagged

# The columns of the trials that hold what the model was fitted to, or follow from it.
OF_CHOICES = {"choice", "switch", "outcome", "better", "surprise"}


def why_untestable(tables: Tables, fit: Fit, member: Member, rows: pd.DataFrame) -> str | None:
    """Give the reason, if there is one, why an analysis gets no p-values or intervals."""
    if _rests_on_groups(tables, fit, member):
        return "its parameters were fitted group by group"
    if _predicts_fitted_behaviour(tables, member, rows):
        return "its signals were fitted to the same behaviour. Learning models are compared in comparison.tsv"
    return None


def _signals(tables: Tables) -> set[str]:
    return set(tables.plan.behaviour.model.signals) - {"outcome"}


def _rests_on_groups(tables: Tables, fit: Fit, member: Member) -> bool:
    """Whether it uses parameters that were fitted group by group, or compares people in the signals that they give."""
    columns = set(tables.with_sessions(map(unlagged, member.modelled)))
    signals = member.settings.table == TRIALS and columns & _signals(tables)
    biased = columns.intersection(column_names(fit.parameters)) or (signals and columns.intersection(tables.measures))
    return bool(tables.plan.study.model.groups and biased)


def _predicts_fitted_behaviour(tables: Tables, member: Member, rows: pd.DataFrame) -> bool:
    """Whether it sets the model's signals against the choices or responses that they were fitted to."""
    if member.settings.table != TRIALS:
        return False
    outcome = member.formulas[0].outcome.column
    others = {unlagged(column) for column in member.columns if column != outcome}
    signals = _signals(tables)
    roles = tables.plan.behaviour.roles
    role = "choice" if "choice" in roles.needs else "response"
    behaviour = {role, roles.trials.get(role), *(OF_CHOICES if role == "choice" else ())}
    if unlagged(outcome) in signals:
        return bool(others & behaviour)
    # The events may code a choice under any name, such as `correct` or `stay`.
    is_choice = role == "choice" and rows[outcome].nunique() == 2
    return bool(others & signals) and (is_choice or unlagged(outcome) in behaviour)
