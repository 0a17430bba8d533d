"""Measures that have a column for each session, such as `caps_ses_pre`, read as one column."""

import re
from collections.abc import Iterable

import pandas as pd

from bidsrl.core.names import snake_case


def session_columns(names: Iterable[str], sessions: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each name without its session, the column of each session."""
    found: dict[str, dict[str, str]] = {}
    marks = {session: re.compile(rf"_ses_{snake_case(session)}(?=_|$)") for session in sessions}
    for name in names:
        for session, mark in marks.items():
            if mark.search(name):
                found.setdefault(mark.sub("", name), {})[session] = name
    return found


def in_sessions(measures: pd.DataFrame, columns: dict[str, str], sessions: pd.Series) -> pd.Series:
    """For each row of `sessions`, which is indexed by participant, their value in that session."""
    long = pd.concat({session: measures[column] for session, column in columns.items()}).infer_objects()
    return long.reindex(pd.MultiIndex.from_arrays([sessions, sessions.index])).set_axis(sessions.index)
