"""Find a dataset's runs and their files of trials."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, permutations
from pathlib import Path

from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal, suggest
from bidsrl.core.records import Note, Run
from bidsrl.inputs.inheritance import Inheritance, entities
from bidsrl.study import Exclude

DATA_FOLDERS = "func|beh|eeg|meg|ieeg|nirs"
FOLDER = rf"sub-[^/_]+(?:/ses-[^/]+)?(?:/(?:{DATA_FOLDERS}))?"
PAIR = "_[a-z]+-[A-Za-z0-9+]+"
RUN = rf"sub-[^/]+/(?:ses-[^/]+/)?(?:{DATA_FOLDERS})/sub-[A-Za-z0-9+]+(?:{PAIR})+"
OWN_TRIALS = re.compile(rf"{RUN}_(?:events|beh)\.tsv")
RECORDING = re.compile(rf"{RUN}_(?:bold\.(?:nii|nii\.gz|json)|physio\.tsv\.gz|(?:eeg|meg|ieeg|nirs)\.\w+)")
LIKE_TRIALS = re.compile(r".*(?:events|beh)\.(?!json)[^/]+")
SERIES = ("echo", "part", "recording", "split")  # entities that tell apart the files of one run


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


def natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def is_named(name: str, named: Iterable[str]) -> bool:
    """Whether a run or participant has all the entities of one of the names, such as `sub-01_run-2`."""
    own = entities(name).items()
    return any((wanted := entities(other)) and wanted.items() <= own for other in named)


def index(root: Path, participants: str, files: str) -> list[Path]:
    """The files that pybids finds in the participants' folders; both arguments are patterns for whole names."""
    from bids import BIDSLayout, BIDSLayoutIndexer

    folders = rf"(?:{participants})(?:/ses-[^/]+)?(?:/(?:{DATA_FOLDERS}))?"
    everything_else = re.compile(rf"^(?!/{folders}(?:/(?!\.)(?:{files}))?$)")
    indexer = BIDSLayoutIndexer(ignore=[everything_else], index_metadata=False)
    try:
        layout = BIDSLayout(root, validate=False, config=["bids", "derivatives"], indexer=indexer)
    except (OSError, ValueError, TypeError) as error:
        cause = f"It cannot be indexed: {error.__cause__ or ''} {error}."
        raise refusal(cause, "Correct that file.", root, code=Exit.INVALID_DATASET) from None
    return sorted(root / Path(name).relative_to(layout.root) for name in layout.get(return_type="filename"))


def _task_files(root: Path, folder: str = "") -> Iterator[str]:
    """Everyone's, relative to the root. Every job needs them, and pybids takes 10 ms a participant."""
    for entry in list(os.scandir(root / folder)):
        name = folder + entry.name
        if re.fullmatch(FOLDER, name) and entry.is_dir():
            yield from _task_files(root, f"{name}/")
        elif "task" in entities(entry.name) and not entry.name.startswith("."):
            yield name


def find_runs(root: Path, task: str | None) -> tuple[str, list[Run], list[Note]]:
    """The task, and its runs in the order that they are learned from."""
    if not root.is_dir():
        raise refusal("There is no such folder.", "Give the BIDS dataset's folder.", root, code=Exit.MISSING_INPUT)
    task_of = {name: entities(name.rpartition("/")[2])["task"] for name in sorted(_task_files(root))}
    tasks = sorted({own for name, own in task_of.items() if name.endswith(("_events.tsv", "_beh.tsv"))})
    if task is None and len(tasks) > 1:
        raise refusal(f"It has several tasks: {listing(tasks)}.", "Choose one with --task.", root, code=Exit.USAGE)
    task = (task or "".join(tasks)).removeprefix("task-")
    if tasks and task not in tasks:
        raise refusal(f"It has no task {task!r}.", suggest(task, tasks), root, code=Exit.NOTHING_MATCHED)
    names = [name for name, own in task_of.items() if own == task]
    runs, notes = _own_runs(root, list(filter(OWN_TRIALS.fullmatch, names)))
    seen = {run.file for run in runs}
    runs += _inheriting_runs(root, list(filter(RECORDING.fullmatch, names)), runs)
    if not runs:
        cause = "It has no sub-*/func/*_events.tsv or sub-*/beh/*_beh.tsv, nor a recording that inherits events."
        raise refusal(cause, "Give the top folder of a raw BIDS dataset.", root, code=Exit.INVALID_DATASET)
    seen.update(run.file for run in runs)
    notes += [
        Note(f"{name} was not read: it is not named or placed as BIDS asks, or no run inherits it.")
        for name in names
        if LIKE_TRIALS.fullmatch(name) and not OWN_TRIALS.fullmatch(name) and root / name not in seen
    ]
    ordered = sorted(runs, key=lambda run: (*map(natural_order, _position(run)), run.name))
    _refuse_overlaps(ordered)
    return task, ordered, notes + _doubtful_orders(ordered)


def _identity(root: Path, path: str) -> tuple[str, str, str | None]:
    """The name, participant and session of a file's run."""
    *folders, name = path.split("/")
    found = entities(name)
    participant, session = f"sub-{found['sub']}", found.get("ses")
    if folders[:-1] != [participant, *([f"ses-{session}"] if session else [])]:
        cause = "Its name and its folder give different participants or sessions."
        raise refusal(cause, "Correct one of them.", root / path)
    return name.rpartition("_")[0], participant, session


def _own_runs(root: Path, paths: list[str]) -> tuple[list[Run], list[Note]]:
    runs, notes = dict[str, Run](), []
    for path in sorted(paths, key=lambda path: (path.endswith("_beh.tsv"), "/func/" not in path)):
        run = Run(*_identity(root, path), root / path)
        if run.name in runs:
            text = f"{path} was not read: {runs[run.name].file.name} has that run."
            notes.append(Note(text, run.participant, topic="A second file of trials for a run was not read"))
        runs.setdefault(run.name, run)
    return list(runs.values()), notes


def _inheriting_runs(root: Path, recordings: list[str], own: list[Run]) -> list[Run]:
    """Those that are known by a recording, and have no file of trials beside it."""
    events, runs = Inheritance(root, "events.tsv"), dict[str, Run]()
    beside = {person: [run.name for run in runs] for person, runs in groupby(sorted(own, key=_person), _person)}
    for path in sorted(recordings, key=lambda path: "/func/" not in path):
        recording = root / path
        if not is_named(recording.name, beside.get(path.partition("/")[0], [])) and (file := events.nearest(recording)):
            name, participant, session = _identity(root, path)
            name = re.sub(rf"_(?:{'|'.join(SERIES)})-[^_]+", "", name)
            runs.setdefault(name, InheritingRun(name, participant, session, file, root, recording.parent))
    return list(runs.values())


def _person(run: Run) -> str:
    return run.participant


def _refuse_overlaps(runs: list[Run]) -> None:
    """A file with no run number, beside numbered runs, may be a copy of them."""
    problems = Problems()
    for _, own in groupby(runs, key=_person):
        for whole, part in permutations(own, 2):
            if is_named(part.name, [whole.name]):
                remedy = "Move it out of the dataset if it is a copy; else give it a run number of its own."
                problems.append(Problem(f"Its name also covers {part.file.name}.", remedy, whole.file))
                break
    problems.raise_any()


def _position(run: Run) -> tuple[str, str, str]:
    return run.participant, run.session or "", entities(run.name).get("run", "")


def _doubtful_orders(runs: list[Run]) -> list[Note]:
    together: dict[tuple[str, str, str], list[str]] = {}
    for run in runs:
        together.setdefault(_position(run), []).append(run.name)
    topic = "No run number orders some runs, so learning takes them in the order of their names"
    return [
        Note(
            f"No run number orders these, so learning takes them in this order: {listing(names)}.",
            position[0],
            topic=topic,
        )
        for position, names in together.items()
        if len(names) > 1
    ]


def without_excluded(runs: list[Run], exclude: Exclude, derivatives: Path | None) -> tuple[list[Run], list[Note]]:
    def names(name: str, also: Path | None) -> Iterator[str]:
        """An image may have no events."""
        yield from (run.name for run in runs)
        person = entities(name).get("sub", "*")
        yield from (file.name for file in also.glob(f"sub-{person}/**/*_bold*.nii*")) if also else ()

    entries: list[tuple[str, Path | None]] = [(name, None) for name in [*exclude.behaviour, *exclude.rows]]
    entries += [(name, derivatives) for name in exclude.images]
    unknown = [name for name, also in entries if not any(is_named(other, [name]) for other in names(name, also))]
    remedy = "Name a participant or a run, like sub-01 or sub-01_run-2."
    Problems(Problem(f"[exclude] names {name!r}, which matches no run.", remedy) for name in unknown).raise_any()
    kept, notes = [], []
    for run in runs:
        if is_named(run.name, exclude.behaviour):
            notes.append(Note("The study file excludes it.", run.participant, run.name, "The study file excludes runs"))
            continue
        if is_named(run.name, exclude.images):
            notes.append(Note("The study file excludes them.", run.participant, f"the images of {run.name}"))
        kept.append(run)
    return kept, notes
