"""Find a dataset's runs and their files of trials."""

import os
import re
from collections.abc import Iterator
from itertools import groupby, permutations
from pathlib import Path

from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal, suggest
from bidsrl.core.records import Note, Run
from bidsrl.inputs.inheritance import entities, is_named
from bidsrl.inputs.runs import inheriting_runs, kind_of, own_runs
from bidsrl.study import Exclude

DATA_FOLDERS = "func|beh|eeg|meg|ieeg|nirs"
FOLDER = rf"sub-[^/_]+(?:/ses-[^/]+)?(?:/(?:{DATA_FOLDERS}))?"
PAIR = "_[a-z]+-[A-Za-z0-9+]+"
RUN = rf"sub-[^/]+/(?:ses-[^/]+/)?(?:{DATA_FOLDERS})/sub-[A-Za-z0-9+]+(?:{PAIR})+"
OWN_TRIALS = re.compile(rf"{RUN}_(?:events|beh)\.tsv")
RECORDING = re.compile(rf"{RUN}_(?:bold\.(?:nii|nii\.gz|json)|physio\.tsv\.gz|(?:eeg|meg|ieeg|nirs)\.\w+)")
LIKE_TRIALS = re.compile(r".*(?:events|beh)\.(?!json)[^/]+")


def natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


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
    """Everyone's, relative to the root. Every job needs them, and pybids takes seconds for a thousand."""
    for entry in list(os.scandir(root / folder)):
        name = folder + entry.name
        if re.fullmatch(FOLDER, name) and entry.is_dir():
            yield from _task_files(root, f"{name}/")
        elif "task" in entities(entry.name) and not entry.name.startswith("."):
            yield name


def kinds_of_file(root: Path, task: str) -> dict[str, Path]:
    """The first file of each kind that holds the task's trials."""
    names = sorted(filter(OWN_TRIALS.fullmatch, _task_files(root)), reverse=True)
    return {kind_of(root / name): root / name for name in names if entities(Path(name).name)["task"] == task}


def find_runs(
    root: Path, task: str | None, derivatives: Path | None = None, files: str | None = None
) -> tuple[str, list[Run], list[Note]]:
    """The task, and its runs in the order that they are learned from.

    A run that inherits its events is known by its recording, or by its image in the `derivatives`. `files` is the only
    kind of file to read.
    """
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
    runs, notes = own_runs(root, _of_kind(list(filter(OWN_TRIALS.fullmatch, names)), files))
    recordings = list(filter(RECORDING.fullmatch, names))
    others = [name for name in names if LIKE_TRIALS.fullmatch(name) and not OWN_TRIALS.fullmatch(name)]
    if others and derivatives and derivatives.is_dir():
        images = (name for name in _task_files(derivatives) if re.fullmatch(rf"{RUN}_bold\.nii(?:\.gz)?", name))
        recordings += [name for name in images if entities(name)["task"] == task and "_desc-preproc" in name]
    inheriting, eventless = inheriting_runs(root, [] if files else recordings, runs)
    notes += _not_chosen(root, names, runs) if files else []
    runs += inheriting
    if not runs:
        cause = "It has no sub-*/func/*_events.tsv or sub-*/beh/*_beh.tsv, nor a recording that inherits events."
        raise refusal(cause, "Give the top folder of a raw BIDS dataset.", root, code=Exit.INVALID_DATASET)
    inherited = {run.file for run in inheriting}
    notes += eventless + [
        Note(f"{name} was not read: it is not named or placed as BIDS asks, or no run inherits it.")
        for name in others
        if root / name not in inherited
    ]
    ordered = sorted(runs, key=lambda run: (*map(natural_order, _position(run)), run.name))
    _refuse_overlaps(ordered)
    return task, ordered, notes + _doubtful_orders(ordered)


def _of_kind(names: list[str], files: str | None) -> list[str]:
    kinds = {name: kind_of(Path(name)) for name in names}
    if files and files not in kinds.values():
        raise refusal(f"[rows] files is {files!r}, and the task has none.", suggest(files, kinds.values()))
    return [name for name in names if files in (None, kinds[name])]


def _not_chosen(root: Path, names: list[str], runs: list[Run]) -> list[Note]:
    """The runs that have only another kind of file."""
    read, topic = {run.name for run in runs}, "A run has no file that [rows] files names, so it was not read"
    every, _ = own_runs(root, list(filter(OWN_TRIALS.fullmatch, names)))
    return [Note(f"{topic}: {run.name}.", run.participant, topic=topic) for run in every if run.name not in read]


def _refuse_overlaps(runs: list[Run]) -> None:
    """A file with no run number, beside numbered runs, may be a copy of them."""
    problems = Problems()
    for _, own in groupby(runs, key=lambda run: run.participant):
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
