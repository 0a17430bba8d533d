"""Tables of measures by participant, joined on ID."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.names import snake_case
from bidsrl.core.problems import Problem, Problems, refusal
from bidsrl.inputs.table import Cells, Table, fold, read_table, to_numbers, usual_spellings

ID, SESSION = "participant_id", "session_id"


@dataclass(frozen=True)
class Source:
    origin: Path
    table: pd.DataFrame  # indexed by participant
    descriptions: dict[str, str]
    strangers: tuple[str, ...] = ()  # IDs that match no participant


def phenotype_files(root: Path) -> list[Path]:
    files = [*root.glob("participants.tsv"), *sorted(root.glob("phenotype/*.tsv"))]
    return [file for file in files if not file.name.startswith(".")]


def read_phenotype(file: Path, participants: Mapping[str, Collection[str | None]], used: Collection[str]) -> Source:
    """The rows of the `participants`, each of whom has the sessions of their trials.

    Columns that the study has `used` must be clean, and take its spelling.
    """
    table = read_table(file, [ID, *used])
    people = match_ids(table, list(participants))
    ours = np.array([person is not None for person in people], bool)
    known = {session for own in participants.values() for session in own if session}
    heading = session_heading(table, known)
    sessions = match_sessions(table.text(heading), known) if heading else [None] * len(people)
    spelled = {fold(name): name for name in used if name not in table.header}
    problems, columns = Problems(), {}
    for name in filter(None, table.header):
        if fold(name) not in (ID, heading):
            with problems.collect():
                key = name if name in used else spelled.get(fold(name), name)
                columns[key] = column_values(
                    table, name, ours, strict=any(use == key or use.startswith(f"{key}_ses_") for use in used)
                )
    problems.raise_any()
    rows = pd.DataFrame({ID: people, SESSION: sessions} | columns)
    repeated = rows.duplicated([ID, SESSION]) & ~rows.duplicated() & ours
    table.refuse(repeated, [f"{person} already has a different row." for person in people], "Keep one of them.")
    rows = rows[ours].drop_duplicates()
    # One column may hold different sessions only if each is the one in which that person did the task.
    own = all(str(session) in participants[person] for person, session in rows[[ID, SESSION]].to_numpy())
    if rows[ID].is_unique and (own or rows[SESSION].nunique() < 2):
        wide = rows.drop(columns=SESSION).set_index(ID)
    else:
        table.refuse(ours & pd.isna(np.array(sessions)), f"The row has no {heading}.", "Fill it in.")
        wide = rows.pivot(index=ID, columns=SESSION).infer_objects()
        wide.columns = [f"{name}_ses_{snake_case(session)}" for name, session in wide]
    strangers = [str(cell) for cell, person in zip(table.text(ID), people, strict=True) if person is None]
    return Source(file, wide, dict.fromkeys(wide, f"From {file.name}."), tuple(strangers))


def session_heading(table: Table, known: Collection[str]) -> str | None:
    """BIDS's name for the column; or the plain one, in a study that has sessions."""
    return next(filter(table.has, [SESSION, *["session"] * bool(known)]), None)


def match_sessions(cells: Cells, known: Collection[str]) -> Cells:
    """Labels without `ses-`. As with IDs, 1 is still the session 01."""

    def loose(label: str) -> str:
        return label.casefold().removeprefix("ses-").lstrip("0")

    counts = Counter(map(loose, known))
    near = {loose(label): label for label in known if counts[loose(label)] == 1}
    return [cell and near.get(loose(cell), cell.removeprefix("ses-")) for cell in cells]


def match_ids(table: Table, participants: list[str]) -> Cells:
    """A spreadsheet turns sub-007 into 7. That is still sub-007, unless someone else could be meant."""

    def loose(name: str) -> str:
        return re.sub(r"^(sub[-_])?0*|\.0+$", "", name.casefold())

    cells = table.text(ID)
    table.refuse([cell is None for cell in cells], f"The row has no {ID}.", "Fill it in, or delete the row.")
    exact = {name: person for person in participants for name in (person.removeprefix("sub-"), person)}
    claimed = {exact.get(str(cell)) for cell in cells}
    counts = Counter(map(loose, participants))
    near = {loose(person): person for person in participants if counts[loose(person)] == 1 and person not in claimed}
    people = [exact.get(str(cell)) or near.get(loose(str(cell))) for cell in cells]
    if cells and not any(people):
        cause = f"No {ID} here is a participant of the study: the first is {cells[0]!r}."
        raise refusal(cause, f"Write them like {participants[0]}.", table.file)
    return people


def column_values(table: Table, name: str, ours: np.ndarray, strict: bool) -> pd.Series:
    """Numbers, or else text. One mistyped score must not turn a whole column into categories."""
    cells = [cell if kept else None for cell, kept in zip(table.text(name), ours, strict=True)]
    numbers, present = to_numbers(cells), [cell for cell in cells if cell]
    if np.isfinite(numbers).sum() == len(present):
        return pd.Series(numbers, dtype=float)
    number_like = sum(bool(re.fullmatch(r"\W*[\d.,'\s]*\d\W*", cell[:40])) for cell in present)
    if strict and 2 * number_like >= len(present):
        table.with_column(name, [cell or "" for cell in cells]).numbers(name)
    return pd.Series(cells, dtype="str").map(usual_spellings(present))


def set_apart(sources: list[Source], meant: Collection[str]) -> list[Source]:
    """Two questionnaires may each have a `date`. Unless it is `meant` as one measure, each keeps its own."""
    counts = Counter(name for source in sources for name in source.table)
    apart = []
    for source in sources:
        repeated = [name for name in source.table if counts[name] > 1 and name not in meant]
        names = {name: f"{snake_case(source.origin.stem)}_{name}" for name in repeated}
        descriptions = {names.get(name, name): text for name, text in source.descriptions.items()}
        apart.append(replace(source, table=source.table.rename(columns=names), descriptions=descriptions))
    return apart


def join(sources: list[Source], participants: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """One table, and its columns' descriptions. A later source fills gaps, and may not disagree."""
    problems = Problems()
    columns: dict[str, pd.Series] = {}
    first: dict[str, Source] = {}
    for source in sources:
        for name, new in source.table.reindex(participants).items():
            old = columns.setdefault(name, new)
            first.setdefault(name, source)
            both = old.notna() & new.notna()
            if pd.api.types.is_numeric_dtype(old) and pd.api.types.is_numeric_dtype(new):
                agree = np.isclose(old, new, rtol=1e-4, atol=0)  # a supplied copy may be rounded
            else:
                agree = old.astype(str).str.casefold() == new.astype(str).str.casefold()
            for person in old.index[both & ~agree][:1]:
                cause = f"{name} of {person} is {new[person]} here, but {old[person]} in {first[name].origin}."
                problems.append(Problem(cause, "Correct one, or rename one of the columns.", source.origin))
            columns[name] = old.combine_first(new).infer_objects()
    problems.raise_any()
    table = pd.DataFrame(columns, pd.Index(participants, name=ID))
    return table, {name: source.descriptions[name] for name, source in first.items()}
