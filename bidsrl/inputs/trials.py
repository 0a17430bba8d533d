"""From everyone's events files to one table with a row per trial."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problems, check_columns, refusal
from bidsrl.core.records import Note, Run
from bidsrl.inputs.physio import score_responses
from bidsrl.inputs.roles import Roles, assign_roles, expected_names
from bidsrl.inputs.rows import TrialRows, find_trials, passed_over
from bidsrl.inputs.screening import check_labels, check_repeats, check_sizes, doubts, screen_switching, unify_spellings
from bidsrl.inputs.sheet import Sheet
from bidsrl.inputs.table import Table, read_table
from bidsrl.inputs.trial_table import odd_outcomes, tabulate
from bidsrl.inputs.variation import check_variation
from bidsrl.models.model import CHOICE, GO_NOGO, PAVLOVIAN, Model
from bidsrl.models.registry import MODELS
from bidsrl.study import Study

DEFAULT_MODELS = {CHOICE: "rw", PAVLOVIAN: "pavlovian_rw", GO_NOGO: "go_nogo"}


@dataclass(frozen=True)
class Behaviour:
    runs: dict[str, Run]
    roles: Roles
    model: Model
    # The roles, each event's onset, and participant_id, run, row, missed, onset and duration.
    trials: pd.DataFrame
    notes: list[Note]
    rows: TrialRows

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By run, with all of the file's rows and columns, and the computed ones."""
        columns = self.rows.columns
        return {run.name: table for run, table in zip(columns.sheet.runs, columns.tables(), strict=True)}

    @property
    def left_out(self) -> set[Run]:
        """The runs that have rows, none of which is used."""
        sheet = self.rows.columns.sheet
        return {run for run, table in zip(sheet.runs, sheet.tables, strict=True) if table.rows} - {*self.runs.values()}

    def has_column(self, name: str) -> bool:
        return self.rows.columns.has(name)

    def column(self, name: str, numeric: bool) -> pd.Series:
        """Any column of the events files or of [columns], for each trial. It is missing in the runs that lack it."""
        columns, sheet = self.rows.columns, self.rows.columns.sheet
        if not columns.has(name):
            check_columns([name], columns.names)
        places = sheet.locate(self.trials["run"], self.trials["row"])
        values = columns.of_trials(name, self.rows.places)
        values = sheet.numbers(values) if numeric else values.labels()
        matters = ~sheet.absent(values)[places] & ~self.trials["missed"].to_numpy()
        sheet.explain(values.faults[places[matters]]).raise_any()
        return values.data[places].set_axis(self.trials.index)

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
    return ready_to_fit(read_trials(runs, study, model, timed), study)


def read_trials(runs: list[Run], study: Study, model: Model | None, timed: bool) -> Behaviour:
    """The trials as the files give them."""
    problems, tables, expected = Problems(), {}, expected_names(study)
    for run in runs:
        with problems.collect():
            tables[run] = read_table(run.file, expected)
    nothing = refusal("There is no trial to analyse.", "Check the events files, [rows] and [exclude].")
    sheet = Sheet(tables)
    if not len(sheet.places):
        problems.raise_any()
        raise nothing
    with problems.collect():
        rows = find_trials(sheet, study, problems)
        roles, notes = assign_roles(study, rows.columns, model.needs if model else None)
        model = model or MODELS[DEFAULT_MODELS[roles.needs]]
        need_onsets = np.array([bool(study.skin_conductance) or (timed and run.scanned) for run in tables])
        missed = study.trials.missed if study.trials else None
        trials = unify_spellings(tabulate(rows, roles, model, missed, need_onsets, problems))
        check_sizes(trials)
        by_name = {run.name: run for run in tables}
        with problems.collect():
            notes += check_repeats(trials, by_name)
        check_labels(trials, model, by_name)
        if not problems:  # which leave trials out
            notes += check_variation(trials, rows, roles)
    problems.raise_any()
    if trials.empty:
        raise nothing
    assert model
    notes += [Note(f"{run.file.name} has no rows.", run.participant, run.name) for run in runs if not tables[run].rows]
    notes += rows.columns.notes + rows.notes + passed_over(rows) + odd_outcomes(trials, sheet, model.stimulus)
    if all(run.session is None for run in runs):
        trials = trials.drop(columns="session")
    used = {name: by_name[name] for name in trials["run"].unique()}
    return Behaviour(used, roles, model, trials.reset_index(drop=True), notes + doubts(trials), rows)


def ready_to_fit(behaviour: Behaviour, study: Study) -> Behaviour:
    """With skin conductance scored, and without those who have nothing to fit."""
    trials, notes, runs, model = behaviour.trials.copy(), list(behaviour.notes), behaviour.runs, behaviour.model
    if study.skin_conductance:
        events, root = behaviour.roles.events, next(iter(runs.values())).dataset
        cue, shock = (f"onset_{event}" if event in events else "onset" for event in ("cue", "outcome"))
        trials["response"], lost = score_responses(root, runs, trials, study.skin_conductance, cue, shock)
        notes += lost
    if not model.pavlovian:
        trials, unvaried = screen_switching(trials, study.exclude.switching_below)
        notes += unvaried
    elif "response" not in trials:
        remedy = "Name its column as `response` under [trials], or score it from recordings with [skin_conductance]."
        raise refusal("The trials have cues and outcomes, but no response to fit a model to.", remedy)
    elif not (study.trials and study.trials.response_precedes_outcome):
        # Such a response may hold the reaction to the shock itself.
        trials.loc[trials["outcome"] > 0, "response"] = np.nan
    observed = ~trials["missed"] & (trials["response"].notna() if model.pavlovian else True)
    if not observed.any():
        raise refusal("No trial has a choice or a response to fit.", f"Check the columns: {behaviour.roles}.")
    kept = trials["participant_id"].isin(trials.loc[observed, "participant_id"].unique())
    return replace(
        behaviour,
        runs={name: runs[name] for name in trials.loc[kept, "run"].unique()},
        trials=trials[kept].reset_index(drop=True),
        notes=notes,
    )
