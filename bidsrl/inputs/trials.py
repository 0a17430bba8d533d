"""From everyone's events files to one table with a row per trial."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problems, listing, refusal
from bidsrl.core.records import Note, Run
from bidsrl.inputs.columns import Roles, add_columns, assign_roles, check_present, expected_names
from bidsrl.inputs.physio import score_responses
from bidsrl.inputs.screening import check_labels, doubts, screen_switching, unify_spellings
from bidsrl.inputs.table import Table, read_table
from bidsrl.models.model import CHOICE, GO_NOGO, PAVLOVIAN, Model
from bidsrl.models.registry import MODELS
from bidsrl.study import Study

NUMBERS = ("outcome", "response", "response_time", "forgone_outcome")
DEFAULT_MODELS = {CHOICE: "rw", PAVLOVIAN: "pavlovian_rw", GO_NOGO: "go_nogo"}


@dataclass(frozen=True)
class Behaviour:
    runs: dict[str, Run]
    roles: Roles
    model: Model
    # The roles, each event's onset, and participant_id, run, row, missed, onset and duration.
    trials: pd.DataFrame
    tables: dict[str, Table]  # by run, with all of the file's columns
    notes: list[Note]

    def has_column(self, name: str) -> bool:
        return any(table.has(name) for table in self.tables.values())

    def column(self, name: str, numeric: bool) -> pd.Series:
        """Any column of the events files, for each trial. It is missing in the runs that lack it."""
        problems, parts = Problems(), {}
        for run, table in self.tables.items():
            if table.has(name):
                with problems.collect():
                    cells = table.numbers(name) if numeric else pd.array(table.labels(name), "str")
                    parts[run] = pd.Series(cells, table.rows)
        problems.raise_any()
        values = pd.concat(parts).reindex(pd.MultiIndex.from_frame(self.trials[["run", "row"]]))
        return values.set_axis(self.trials.index)

    @property
    def participants(self) -> list[str]:
        return list(self.trials["participant_id"].unique())

    def sessions(self, root: Path) -> dict[str, set[str | None]]:
        """Everyone who has a folder in the dataset, and the sessions of their trials."""
        found: dict[str, set[str | None]] = {folder.name: set() for folder in sorted(root.glob("sub-*/"))}
        for run in self.runs.values():
            found[run.participant].add(run.session)
        return found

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
    roles, notes = assign_roles(study, list(tables.values()), model.needs if model else None)
    model = model or MODELS[DEFAULT_MODELS[roles.needs]]
    for run, table in tables.items():
        with problems.collect():
            needs_onsets = bool(study.skin_conductance) or (timed and run.scanned)
            parts.append(_read_run(run, table, roles, model.stimulus, needs_onsets, notes))
    problems.raise_any()
    if not sum(map(len, parts)):
        raise refusal("There is no trial to analyse.", "Check the events files and [exclude].")

    by_name = {run.name: run for run in runs}
    trials = unify_spellings(pd.concat(parts, ignore_index=True))
    check_labels(trials, model, by_name)
    notes += doubts(trials)
    if study.skin_conductance:
        cue, shock = (f"onset_{event}" if event in roles.events else "onset" for event in ("cue", "outcome"))
        trials["response"], lost = score_responses(runs[0].dataset, by_name, trials, study.skin_conductance, cue, shock)
        notes += lost
    if not model.pavlovian:
        trials, unvaried = screen_switching(trials, study.exclude.switching_below)
        notes += unvaried
    elif not (study.trials and study.trials.response_precedes_outcome):
        # Such a response may hold the reaction to the shock itself.
        trials.loc[trials["outcome"] > 0, "response"] = np.nan
    observed = ~trials["missed"] & (trials["response"].notna() if model.pavlovian else True)
    if not observed.any():
        raise refusal("No trial has a choice or a response to fit.", f"Check the columns: {roles}.")
    trials = trials[trials["participant_id"].isin(trials.loc[observed, "participant_id"])]
    if all(run.session is None for run in runs):
        trials = trials.drop(columns="session")
    used = {name: by_name[name] for name in trials["run"].unique()}
    return Behaviour(
        used, roles, model, trials.reset_index(drop=True), {name: tables[run] for name, run in used.items()}, notes
    )


def _read_run(run: Run, table: Table, roles: Roles, stimulus: str, timed: bool, notes: list[Note]) -> pd.DataFrame:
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
    for role in ("block", "condition", "cue", "stage"):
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
