"""Records of what a study holds, and of what happened to it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bidsrl.core.problems import listing


@dataclass(frozen=True)
class Run:
    """One file of trials."""

    name: str  # the file's entities: sub-01_task-learning_run-1
    participant: str
    session: str | None
    file: Path

    @property
    def folder(self) -> str:
        """Within a dataset: sub-01/ses-1/func."""
        session = f"/ses-{self.session}" if self.session else ""
        return f"{self.participant}{session}/{self.file.parent.name}"

    @property
    def dataset(self) -> Path:
        return self.file.parents[self.folder.count("/") + 1]

    @property
    def scanned(self) -> bool:
        return self.file.parent.name == "func"


@dataclass(frozen=True)
class Note:
    """Something that the researcher must know. An exclusion also goes into exclusions.tsv."""

    text: str
    participant: str | None = None
    excluded_from: str | None = None
    topic: str | None = None  # what it has in common with other participants' notes, for summaries
    whole: bool = False  # the exclusion is of a whole participant or condition

    def __str__(self) -> str:
        who = f"{self.participant}: " if self.participant else ""
        return f"{who}left out of {self.excluded_from}. {self.text}" if self.excluded_from else who + self.text


def summarise(notes: Iterable[Note]) -> list[str]:
    """A line per note, or one for all the notes on a topic, so that the rare ones are not drowned."""
    alike = defaultdict(list)
    for note in dict.fromkeys(notes):
        alike[note.topic or note].append(note)
    lines = []
    for topic, own in alike.items():
        people = sorted({str(note.participant) for note in own})
        lines.append(f"{topic} in {len(people)} participant(s): {listing(people, 4)}." if own[1:] else str(own[0]))
    return lines


def incomplete_rows(table: pd.DataFrame, scope: str) -> list[Note]:
    missing = table.isna()
    return [
        Note(f"There is no value for {names}.", str(participant), scope, f"Left out of {scope}, for lack of {names},")
        for participant, row in missing[missing.any(axis=1)].iterrows()
        for names in [listing(table.columns[row])]
    ]
