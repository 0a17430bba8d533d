"""From everyone's events files to one table with a row per trial."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problem, Problems, listing, refusal
from bidsrl.core.records import Note, Run
from bidsrl.inputs.columns import Roles, add_columns, assign_roles, check_present, expected_names
from bidsrl.inputs.table import Table, read_table, usual_spellings
from bidsrl.models.model import Model
from bidsrl.models.registry import MODELS
from bidsrl.study import Study

NUMBERS = ("outcome", "response", "response_time")
MANY_MISSED = 0.2


@dataclass(frozen=True)
class Behaviour:
    runs: dict[str, Run]
    roles: Roles
    model: Model
    # The roles, each event's onset, and participant_id, run, row, missed, onset and duration.
    trials: pd.DataFrame
    notes: list[Note]

    @property
    def participants(self) -> list[str]:
        return list(self.trials["participant_id"].unique())

    @property
    def conditions(self) -> list[str | None]:
        if "condition" not in self.trials:
            return [None]
        return sorted(self.trials.loc[~self.trials["missed"], "condition"].unique())


def read_behaviour(runs: list[Run], study: Study, model: Model | None, timed: bool) -> Behaviour:
    """With no `model`, the columns choose one. `timed` says that scanned runs need every event's onset."""
    problems, tables, parts = Problems(), {}, []
    for run in runs:
        with problems.collect():
            tables[run] = add_columns(read_table(run.file, expected_names(study)), study.columns)
    roles, notes = assign_roles(study, list(tables.values()), model.pavlovian if model else None)
    for run, table in tables.items():
        with problems.collect():
            parts.append(_read_run(run, table, roles, timed and run.scanned, notes))
    problems.raise_any()
    if not sum(map(len, parts)):
        raise refusal("There is no trial to analyse.", "Check the events files and [exclude].")

    by_name = {run.name: run for run in runs}
    trials = _unify_spellings(pd.concat(parts, ignore_index=True), by_name)
    if roles.pavlovian and not (study.trials and study.trials.response_precedes_outcome):
        # Such a response may hold the reaction to the shock itself.
        trials.loc[trials["outcome"].fillna(0).ne(0), "response"] = np.nan
    observed = ~trials["missed"] & (trials["response"].notna() if roles.pavlovian else True)
    if not observed.any():
        raise refusal("No trial has a choice or a response to fit.", f"Check the columns: {roles}.")
    trials = trials[trials["participant_id"].isin(trials.loc[observed, "participant_id"])]
    for participant, share in trials.groupby("participant_id")["missed"].mean().items():
        if share > MANY_MISSED:
            notes.append(Note(f"{share:.0%} of trials are missed.", participant))
    if all(run.session is None for run in runs):
        trials = trials.drop(columns="session")
    model = model or MODELS["pavlovian_rw" if roles.pavlovian else "rw"]
    used = {name: by_name[name] for name in trials["run"].unique()}
    return Behaviour(used, roles, model, trials.reset_index(drop=True), notes)


def _read_run(run: Run, table: Table, roles: Roles, timed: bool, notes: list[Note]) -> pd.DataFrame:
    problems = Problems()
    for section, needed in (("trials", roles.trials), ("events", roles.events if timed else {})):
        with problems.collect():
            check_present(table, needed, section)
    times = {"onset": "onset", "duration": "duration"} | roles.onsets
    values: dict[str, object] = dict.fromkeys(times, np.nan)
    for role, column in (roles.trials | times).items():
        if table.has(column):
            with problems.collect():
                numeric = role in NUMBERS or role in times
                values[role] = table.numbers(column) if numeric else pd.array(table.labels(column), "str")
    problems.raise_any()
    identity = {"participant_id": run.participant, "session": run.session or "", "run": run.name}
    trials = pd.DataFrame(identity | {"row": np.array(table.rows, int)} | values)
    stimulus = "cue" if roles.pavlovian else "choice"
    trials["missed"] = trials[stimulus].isna()
    _check_rows(trials, table, roles)
    if trials.empty:
        notes.append(Note(f"{run.file.name} has no rows.", run.participant, run.name))
    if len(silent := trials["row"][~trials["missed"] & trials["outcome"].isna()]):
        text = f"{run.file.name}: rows {listing(silent)} have a {stimulus} but no outcome, so teach nothing."
        notes.append(Note(text, run.participant))
    # BIDS only recommends sorting. A row with no onset stays after the one before it.
    order = trials["onset"].ffill().bfill()
    if order.notna().any() and not order.is_monotonic_increasing:
        notes.append(Note(f"{run.file.name} is not in order of onset, and was sorted.", run.participant))
    return trials.iloc[np.argsort(order.to_numpy(), kind="stable")]


def _check_rows(trials: pd.DataFrame, table: Table, roles: Roles) -> None:
    problems = Problems()
    answered = ~trials["missed"]
    for role in ("block", "condition"):
        if role in trials:
            with problems.collect():
                table.refuse(answered & trials[role].isna(), f"The trial has no {role}.", "Fill it in.")
    with problems.collect():
        repeated = answered & trials["onset"].notna() & trials.duplicated(["onset", "missed"])
        table.refuse(repeated, "An earlier trial has the same onset.", "Give each trial one row.")
    options = trials.filter(regex=r"^option_\d+$").to_numpy(object, na_value=None).tolist()
    if "option_1" in trials:
        pairs = list(zip(trials["choice"], options, strict=True))
        with problems.collect():
            table.refuse(
                [pd.notna(choice) and choice not in offered for choice, offered in pairs],
                [f"The choice {choice!r} is not one of the options {offered}." for choice, offered in pairs],
                "Name them alike, with n/a for a missed trial; [columns] in the study file can recode them.",
            )
    problems.raise_any()


def _unify_spellings(trials: pd.DataFrame, runs: dict[str, Run]) -> pd.DataFrame:
    """`Loss` is `loss`. But `a` and `A` may be two stimuli, so within a participant they are refused."""
    for role in {"block", "condition"}.intersection(trials):
        trials[role] = trials[role].map(usual_spellings(trials[role].dropna()))
    role = "cue" if "cue" in trials else "choice"
    problems = Problems()
    for _, own in trials.dropna(subset=role).groupby("participant_id"):
        usual = own[role].map(usual_spellings(own[role]))
        for place in own.index[own[role] != usual][:1]:
            cause = f"The {role} is {own[role][place]!r} here and {usual[place]!r} elsewhere."
            remedy = "Spell it one way or, if they are two stimuli, recode one under [columns]."
            problems.append(Problem(cause, remedy, runs[own["run"][place]].file, int(own["row"][place])))
    problems.raise_any()
    return trials
