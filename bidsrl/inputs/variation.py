"""Outcomes and answers that do not vary as they should, which usually means that an expression misreads the rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problem, Problems, listing
from bidsrl.core.records import Note
from bidsrl.inputs.columns import Comparison
from bidsrl.inputs.roles import Roles
from bidsrl.inputs.rows import TrialRows

ENOUGH = 12  # trials, from which it is hardly chance that all are alike
FIRST_ROW = (
    "It is read on each trial's first row. To look at the others, use only() or count(), as in "
    "only(reward, trial_type == 'feedback') or if(count(!missing(key)) > 0, 'go', 'nogo')."
)


def check_variation(trials: pd.DataFrame, rows: TrialRows, roles: Roles) -> list[Note]:
    """What is constant in the whole study is refused, and what is so in a participant is noted."""
    played, problems, notes = trials[~trials["missed"]], Problems(), []
    remedy = "Check its column and labels." if rows.columns.scope.trial is None else FIRST_ROW
    for role in played.filter(["choice", "response", "outcome"]):
        text, by_person = roles.trials[role], played.groupby("participant_id")[role]
        if len(played) >= ENOUGH and played[role].nunique() < 2:
            cause = f"The {role}, {text[:200]}, is {_shown(played[role])} on all {len(played)} answered trials."
            problems.append(Problem(cause, remedy))
            continue
        constant = by_person.size().index[(by_person.nunique() < 2) & (by_person.size() >= ENOUGH)]
        problems += _other_labels(role, rows, rows.columns.comparisons(text), constant)
        topic = f"The {role} never varies"
        notes += [Note(f"{topic}: it is {_shown(by_person.get_group(one))}.", one, topic=topic) for one in constant]
    problems.raise_any()
    return notes


def _shown(constant: pd.Series) -> str:
    return next((f"{value:g}" if isinstance(value, float) else repr(value) for value in constant.dropna()), "n/a")


def _other_labels(role: str, rows: TrialRows, compared: list[Comparison], constant: pd.Index) -> Iterator[Problem]:
    """Someone never has a label that is looked for, and has words that those with the label never have."""
    sheet, scope = rows.columns.sheet, rows.columns.scope
    used = np.isin(sheet.places if scope.trial is None else scope.trial, rows.places) & ~scope.hidden
    people = pd.Series([run.participant for run in sheet.runs]).take(sheet.run).reset_index(drop=True)
    for values, label, matches in compared:
        holds = people.isin(people[matches & used].unique())
        if not holds.any() or holds[used].all():
            continue
        words = values.comparable().data.where(used & sheet.lenient_numbers(values).data.isna())
        # The study file may provide for another spelling, and a rare label may just not have come up.
        known = np.any([one.matches for one in compared if one.values.name == values.name], axis=0)
        provided = people.isin(people[known & used & ~words.isin(words[holds].unique())].unique())
        usual = 2 * people[holds].nunique() >= people[used].nunique()
        strange = words.notna() & ~words.isin(words[holds | provided].unique()) & (usual | people.isin(constant))
        for person, own in values.text().data[strange].groupby(people):
            cause = f"The {role} looks for {label} in {values.name}. {person} never has it, but has "
            cause += f"{listing(map(repr, own.unique()), 5)}, which those with {label} never have."
            remedy = "Look for each spelling, with one_of(); recode it under [columns]; or exclude a stray row."
            yield sheet.problem(values.sources[own.index[0]], cause, remedy)
