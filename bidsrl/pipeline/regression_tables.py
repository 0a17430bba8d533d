"""The tables that regressions run on, each joined to the participants' measures."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.problems import check_columns, listing, refusal
from bidsrl.core.records import Note
from bidsrl.inputs.inheritance import entities
from bidsrl.inputs.phenotype import column_values, match_ids, match_sessions, session_heading
from bidsrl.inputs.table import Table, read_table, to_numbers
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.regression_plan import MEASURES, REGIONS, SESSIONS, TRIALS, Member
from bidsrl.pipeline.regression_sessions import in_sessions, session_columns
from bidsrl.pipeline.trial_history import DERIVED, LAG, History
from bidsrl.regression.specification import PARTICIPANT

REGION_LABELS = ["region", "glm", "contrast", "signal", "condition"]
EVENTS_FIRST = ("better", "run", "row")  # where the events have such a column, it is the one meant
SESSION_OF_ROW = "the session of the row"  # a column that no formula would name
SUMMARIES = {"eigenvariate": "", "mean": "_mean"}


class Tables:
    """`signals` are the trials with the model's signals."""

    def __init__(self, plan: Plan, measures: pd.DataFrame, signals: pd.DataFrame, regions: pd.DataFrame) -> None:
        self.plan, self.measures, self.region_columns = plan, measures, regions
        self.trials = plan.behaviour.trials.assign(
            **{name: signals[name] for name in plan.behaviour.model.signals if name != "outcome"}
        )
        self.notes: list[Note] = []
        self.by_session = session_columns(measures, self.trials["session"].unique() if "session" in self.trials else [])
        self._files: dict[str, tuple[Table, list[str | None]]] = {}
        self._trial_columns: dict[str, pd.Series] = {}

    def get(self, name: str, columns: list[str]) -> pd.DataFrame:
        """Indexed by participant, and with `columns`. The table's own column comes before a measure of its name."""
        makers: dict[str, Callable[[list[str]], tuple[pd.DataFrame, list[str]]]] = {
            MEASURES: lambda _: (pd.DataFrame(index=self.measures.index), []),
            SESSIONS: self._sessions,
            REGIONS: self._regions,
            TRIALS: self._trials,
        }
        columns = [column for column in columns if column != PARTICIPANT]
        own, offered = makers[name](columns) if name in makers else self._file(name, columns)
        lacking = [column for column in columns if column not in own]
        if (sessions := self._session_of_rows(name, own)) is not None:
            own = own.assign(**self._of_sessions(name, lacking, sessions))
        elif "session" in self.trials:
            self._refuse_sessions(name, lacking)
        check_columns(columns, [*own, *offered, *self.measures, *(self.by_session if sessions is not None else [])])
        if sessions is not None:
            own[SESSION_OF_ROW] = sessions
        for column in own.columns.intersection(self.measures.columns).intersection(columns):
            self.notes.append(Note(f"In regressions on {name}, {column} is that table's column, not the measure."))
        own = own[own.index.isin(self.measures.index)]
        joined = {column: self.measures[column].reindex(own.index) for column in columns if column not in own}
        return own.assign(**joined, **{PARTICIPANT: own.index}).rename_axis(None)

    def with_sessions(self, columns: Iterable[str]) -> list[str]:
        """These columns, and those that hold them session by session."""
        return [name for column in columns for name in (column, *self.by_session.get(column, {}).values())]

    def behind(self, member: Member, rows: pd.DataFrame) -> list[str]:
        """A member's columns, and the measures that were stacked to make them."""
        table, columns = member.settings.table, member.columns
        if table != REGIONS:
            return columns if table == MEASURES else self.with_sessions(columns)
        used = self.region_columns.merge(rows[["region", "glm", "contrast"]].drop_duplicates())["measure"]
        return columns + [name + end for summary, end in SUMMARIES.items() if summary in columns for name in used]

    def _sessions(self, columns: list[str]) -> tuple[pd.DataFrame, list[str]]:
        if "session" not in self.trials:
            raise refusal("The table of sessions is empty.", "It needs trials in ses-* folders.")
        return self._history.answered[[PARTICIPANT, "session"]].drop_duplicates().set_index(PARTICIPANT), []

    def _session_of_rows(self, name: str, own: pd.DataFrame) -> pd.Series | None:
        if name == SESSIONS:
            return own["session"]
        if name == TRIALS and "session" in self.trials:
            return self._history.answered["session"].set_axis(own.index)
        known = set(self.trials["session"].dropna()) if "session" in self.trials else set()
        if name in self._files and (heading := session_heading(table := self._files[name][0], known)):
            return pd.Series(match_sessions(table.text(heading), known), own.index, dtype="str")
        return None

    def _of_sessions(self, name: str, columns: list[str], sessions: pd.Series) -> dict[str, pd.Series]:
        if sessions.groupby(level=0).nunique().max() > 1:
            self.notes += [
                Note(f"In regressions on {name}, {column} has one value for all of a participant's sessions.")
                for column in columns
                if column in self.measures and column not in self.by_session
            ]
        wide = [column for column in columns if column in self.by_session]
        return {column: in_sessions(self.measures, self.by_session[column], sessions) for column in wide}

    def _refuse_sessions(self, name: str, columns: list[str]) -> None:
        if found := [one for one in columns if one in ("session", *self.by_session) and one not in self.measures]:
            example = next(
                (f", or name one such as {one}" for one in self.with_sessions(found) if one not in found), ""
            )
            cause = f"There is a {listing(found)} for each session, and the rows of {name} are not sessions."
            raise refusal(cause, f'Give table = "{SESSIONS}"{example}.')

    def _regions(self, columns: list[str]) -> tuple[pd.DataFrame, list[str]]:
        described = self.region_columns
        if described.empty:
            raise refusal("The table of regions is empty.", "It needs images, and at least one region.")
        people = self.measures.index
        long = described.loc[described.index.repeat(len(people)), REGION_LABELS].astype("str")
        for summary, ending in SUMMARIES.items():
            long[summary] = self.measures.reindex(columns=described["measure"] + ending).to_numpy(float).T.ravel()
        return long.set_axis(np.tile(people, len(described))), []

    def _file(self, name: str, columns: list[str]) -> tuple[pd.DataFrame, list[str]]:
        if name not in self._files:
            table = read_table((self.plan.study_file or Path()).parent / name, [PARTICIPANT, *columns])
            people = match_ids(table, list(self.plan.behaviour.sessions(self.plan.options.bids_dir)))
            self._files[name] = table, people
            for cell, person in dict.fromkeys(zip(table.text(PARTICIPANT), people, strict=True)):
                if person not in self.measures.index:
                    text = f"{table.file.name} has rows for them, but they are not among the participants analysed."
                    self.notes.append(Note(text, person or cell, f"regressions on {table.file.name}"))
        table, people = self._files[name]
        ours = pd.Index(people).isin(self.measures.index)
        own = {column: column_values(table, column, ours, strict=True) for column in columns if table.has(column)}
        return pd.DataFrame(own, range(len(people))).set_axis(people), table.header

    def _trials(self, columns: list[str]) -> tuple[pd.DataFrame, list[str]]:
        own = {name: self._trial_column(name) for name in columns if self._is_of_trials(name)}
        answered = self._history.answered
        table = pd.DataFrame(own, answered.index).set_axis(answered[PARTICIPANT].to_numpy())
        known = [*self.trials, *DERIVED, *next(iter(self.plan.behaviour.tables.values())).header]
        return table, [*known, *(f"{name}_lag1" for name in known)]

    @cached_property
    def _history(self) -> History:
        return History(self.trials)

    def _is_of_trials(self, name: str) -> bool:
        if name in self.trials or name in DERIVED or self.plan.behaviour.has_column(name):
            return True
        return bool((lag := LAG.fullmatch(name)) and self._is_of_trials(lag[1]))

    def _trial_column(self, name: str) -> pd.Series:
        if name not in self._trial_columns:
            self._trial_columns[name] = self._make_trial_column(name)
        return self._trial_columns[name]

    def _make_trial_column(self, name: str) -> pd.Series:
        behaviour = self.plan.behaviour
        in_events = behaviour.has_column(name)
        if name == "run" and not in_events:
            return _numbered(self.trials["run"].map({run: entities(run).get("run") for run in behaviour.runs}))
        if name == "block" and name in self.trials:
            return _numbered(self.trials[name])
        if name in (*behaviour.roles.trials, *behaviour.roles.onsets, "onset", "duration") and name in self.trials:
            return self.trials[name]
        if (name in self.trials or name in DERIVED) and not (in_events and name in EVENTS_FIRST):
            if in_events:
                self.notes.append(Note(f"In regressions on trials, {name} is bidsrl's, not the events' column."))
            if name == "surprise":
                return self._history.surprise(self._trial_column("better"))
            return self.trials[name] if name in self.trials else getattr(self._history, name)()
        if not in_events and (lag := LAG.fullmatch(name)):
            return self._history.lag(self._trial_column(lag[1]), int(lag[2]))
        labels = behaviour.column(name, numeric=False)
        # One mistyped number is refused, rather than turning the column into categories.
        mostly_numbers = 2 * np.isfinite(to_numbers(labels.dropna().tolist())).sum() >= labels.count()
        values = behaviour.column(name, numeric=True) if mostly_numbers or name == "better" else labels
        if name == "better" and not values.dropna().isin([0, 1]).all():
            raise refusal("The events' column `better` is not 1 and 0.", "Recode or rename it.")
        return values


def _numbered(labels: pd.Series) -> pd.Series:
    """As numbers, if all of them are."""
    numbers = pd.to_numeric(labels, errors="coerce").astype(float)
    return numbers if numbers.count() == labels.count() else labels
