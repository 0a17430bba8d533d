"""A table with a row per trial, from the rows that begin trials and the columns that have roles."""

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problem, Problems
from bidsrl.core.records import Note
from bidsrl.inputs.roles import Roles
from bidsrl.inputs.rows import LACKING_RUN, TrialRows, condition, rows_by_run, undecided
from bidsrl.inputs.sheet import NONE, Sheet, Values
from bidsrl.models.model import Model
from bidsrl.models.options import option_columns

NUMBERS = ("outcome", "response", "response_time", "forgone_outcome")


def tabulate(
    rows: TrialRows, roles: Roles, model: Model, missed: str | None, timed: np.ndarray, problems: Problems
) -> pd.DataFrame:
    """Indexed by place in the sheet, and without the trials that have faults.

    `timed` marks the runs that need every event's onset.
    """
    sheet, places = rows.columns.sheet, rows.places
    times = {"onset": "onset", "duration": "duration"} | roles.onsets
    values = _evaluate(rows, roles.trials | times, [*NUMBERS, *times])
    is_trial = np.isin(sheet.places, places)
    answer = "response" if model.pavlovian else "choice"
    declared = _declared_missed(rows, missed, values.get(answer), problems) if missed else np.zeros_like(is_trial)
    if answer in values:
        values[answer] = values[answer].take(np.where(declared, NONE, sheet.places))
    unanswered = ~values[model.stimulus].filled
    sound = is_trial.copy()
    for role, own in values.items():
        absent = sheet.absent(own)
        # A missed trial's cells often hold a word for that, and a file without images needs no onsets.
        matters = ~unanswered | absent if role in NUMBERS else np.ones_like(absent)
        if role in times:
            matters = ~absent | (timed[sheet.run] & (role in roles.onsets))
        problems += sheet.explain(own.faults[is_trial & matters], _advice(role, rows.columns.has(own.name)))
        sound &= ~(own.faulty & matters)

    runs = pd.DataFrame(
        [(run.participant, run.session or "", run.name) for run in sheet.runs],
        columns=["participant_id", "session", "run"],
    )
    trials = runs.take(sheet.run[places]).set_axis(places).assign(row=sheet.row[places])
    trials = trials.assign(**{role: values[role].data[places] for role in times | roles.trials})
    trials["missed"] = unanswered[places]
    _check_rows(trials[sound[places]], sheet, problems)
    blank = trials[[*roles.trials, *roles.onsets, "onset"]].isna().all(axis=1) & (sound & ~declared)[places]
    blank &= trials["onset"].notna().groupby(trials["run"]).transform("any")
    remedy = "Exclude it under [exclude] rows; or, if it is a missed trial, mark it with `missed` under [trials]."
    problems += sheet.problems(places[blank], "The row has no onset, and none of a trial's values.", remedy)
    return trials[sound[places]]


def _declared_missed(rows: TrialRows, text: str, answers: Values | None, problems: Problems) -> np.ndarray:
    sheet, trial, key = rows.columns.sheet, rows.columns.scope.trial, "[trials] missed"
    marks = condition(rows.columns, text, key)
    if answers:
        problems += undecided(sheet, marks, np.isin(sheet.places, rows.places) & answers.filled, key)
    if trial is not None and marks.true[np.isin(trial, rows.places)].any() and not marks.true[rows.places].any():
        cause = f"{key} holds on no trial's first row, which is the one that counts."
        problems.append(Problem(cause, f'To look at all its rows, write "count({text}) > 0".'))
    return marks.true


def _evaluate(rows: TrialRows, named: dict[str, str], numeric: list[str]) -> dict[str, Values]:
    problems, values = Problems(), {}
    for role, text in named.items():
        with problems.collect():
            found = rows.columns.of_trials(text, rows.places)
            values[role] = rows.columns.sheet.numbers(found) if role in numeric else found.labels()
    problems.raise_any()
    return values


def _advice(role: str, elsewhere: bool) -> str:
    """For a file that lacks a role's column. `elsewhere` says that other files have it."""
    section, key = ("events", role.removeprefix("onset_")) if role.startswith("onset") else ("trials", role)
    key = "options" if role.startswith("option_") else key
    return f"Name the right column in the study file, as `{key}` under [{section}]. {LACKING_RUN * elsewhere}".strip()


def _check_rows(trials: pd.DataFrame, sheet: Sheet, problems: Problems) -> None:
    answered, places = ~trials["missed"], trials.index.to_numpy()
    for role in trials.filter(["block", "condition", "cue", "stage"]):
        problems += sheet.problems(places[answered & trials[role].isna()], f"The trial has no {role}.", "Fill it in.")
    repeated = answered & trials["onset"].notna() & trials.duplicated(["run", "onset", "missed"])
    remedy = "Exclude a doubled row; or, if a trial has several rows, give `start` under [rows]."
    problems += sheet.problems(places[repeated], "An earlier trial has the same onset.", remedy)
    if options := option_columns(trials):
        problems += sheet.problems(
            places[answered & ~trials[options].eq(trials["choice"], axis=0).any(axis=1)],
            lambda place: (
                f"The choice {trials.at[place, 'choice']!r} is not one of the options "
                f"{trials.loc[place, options].tolist()}."
            ),
            "Name them alike, with n/a for a missed trial; [columns] in the study file can recode them.",
        )


def odd_outcomes(trials: pd.DataFrame, sheet: Sheet, stimulus: str) -> list[Note]:
    notes, missed, outcome = [], trials["missed"], trials["outcome"]
    for where, fact in (
        (~missed & outcome.isna(), f"have a {stimulus} but no outcome, so teach nothing"),
        (missed & (outcome.fillna(0) != 0), "are missed, so their outcomes teach nothing"),
    ):
        topic = f"{where.sum()} trials {fact},"
        for number, rows in rows_by_run(sheet, trials.index[where].to_numpy()).items():
            run = sheet.runs[number]
            notes.append(Note(f"{run.file.name}: rows {rows} {fact}.", run.participant, topic=topic))
    return notes
