"""From the paths of a task's files to its runs, each with the file of its trials."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from bidsrl.core.problems import refusal
from bidsrl.core.records import Note, Run
from bidsrl.inputs.inheritance import Inheritance, entities, is_named

SERIES = ("echo", "part", "recording", "split")  # entities that tell apart the files of one run
DERIVED = ("space", "cohort", "res", "desc")


@dataclass(frozen=True)
class InheritingRun(Run):
    """A run whose events file lies above its own folder."""

    root: Path
    home: Path

    @property
    def folder(self) -> str:
        return self.home.relative_to(self.root).as_posix()

    @property
    def dataset(self) -> Path:
        return self.root

    @property
    def scanned(self) -> bool:
        return self.home.name == "func"


def _identity(root: Path, path: str) -> tuple[str, str, str | None]:
    """The name, participant and session of a file's run."""
    *folders, name = path.split("/")
    found = entities(name)
    participant, session = f"sub-{found['sub']}", found.get("ses")
    if folders[:-1] != [participant, *([f"ses-{session}"] if session else [])]:
        cause = "Its name and its folder give different participants or sessions."
        raise refusal(cause, "Correct one of them.", root / path)
    return name.rpartition("_")[0], participant, session


def kind_of(path: Path) -> str:
    """As `files` under [rows] gives it."""
    return f"{path.parent.name}/*_{path.name.rpartition('_')[2]}"


def own_runs(root: Path, paths: list[str]) -> tuple[list[Run], list[Note]]:
    runs, notes = dict[str, Run](), []
    for path in sorted(paths, key=lambda path: (path.endswith("_beh.tsv"), "/func/" not in path)):
        run = Run(*_identity(root, path), root / path)
        if run.name in runs:
            advice = f'files = "{kind_of(run.file)}" under [rows] chooses it'
            text = f"{path} was not read: {runs[run.name].file.name} has that run. {advice}."
            topic = f"A second file of trials for a run was not read ({advice})"
            notes.append(Note(text, run.participant, topic=topic))
        runs.setdefault(run.name, run)
    return list(runs.values()), notes


def inheriting_runs(root: Path, recordings: list[str], own: list[Run]) -> tuple[list[Run], list[Note]]:
    """Those that are known by a recording, and have no file of trials beside it."""
    known, events, runs, notes = defaultdict(list), Inheritance(root, "events.tsv"), list[Run](), []
    for run in own:
        known[run.participant].append(run.name)
    paths = {re.sub(rf"_(?:{'|'.join(SERIES + DERIVED)})-[^_]+", "", path) for path in recordings}
    # The most specific first: a file such as a shared sidecar names several runs, and is none itself.
    for path in sorted(paths, key=lambda path: (-path.count("_"), "/func/" not in path, path)):
        recording, others = root / path, known[path.partition("/")[0]]
        if is_named(recording.name, others) or any(is_named(other, [recording.name]) for other in others):
            continue
        name, participant, session = _identity(root, path)
        others.append(name)
        if file := events.nearest(recording):
            runs.append(InheritingRun(name, participant, session, file, root, recording.parent))
        else:
            topic = "A recorded run has no events, so nothing is learned from it"
            notes.append(Note(f"{topic}: {name}.", participant, topic=topic))
    return runs, notes
