"""Find a dataset's files with pybids, indexing only what is needed."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, permutations
from pathlib import Path

from bids import BIDSLayout, BIDSLayoutIndexer

from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal, suggest
from bidsrl.core.records import Note, Run
from bidsrl.study import Exclude

DATA_FOLDERS = "func|beh|eeg|meg|ieeg|nirs"
PAIR = "_[a-z]+-[A-Za-z0-9+]+"
RUN_FILE = (
    rf"sub-[^/]+/(ses-[^/]+/)?({DATA_FOLDERS})/sub-[A-Za-z0-9+]+({PAIR})*_task-[A-Za-z0-9+]+({PAIR})*_(events|beh)\.tsv"
)


def entities(name: str) -> dict[str, str]:
    """From a file's name alone: pybids would also take entities from the folders above the dataset."""
    found = dict(re.findall(r"(?:^|_)([a-z]+)-([A-Za-z0-9+]+)", name))
    return found | ({"run": str(int(found["run"]))} if found.get("run", "").isdecimal() else {})


def natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def is_named(name: str, named: Iterable[str]) -> bool:
    """Whether a run or participant has all the entities of one of the names, such as `sub-01_run-2`."""
    return any((wanted := entities(other)) and wanted.items() <= entities(name).items() for other in named)


def index(root: Path, participants: str, files: str, metadata: bool) -> BIDSLayout:
    """Index the top level and the participants' folders; both arguments are patterns for whole names."""
    folders = rf"(?:{participants})(?:/ses-[^/]+)?(?:/(?:{DATA_FOLDERS}))?"
    everything_else = re.compile(rf"^(?!/(?:{folders}|(?:{folders}/)?(?!\.)(?:{files}))$)")
    indexer = BIDSLayoutIndexer(ignore=[everything_else], index_metadata=metadata)
    try:
        return BIDSLayout(root, validate=False, config=["bids", "derivatives"], indexer=indexer)
    except (OSError, ValueError, TypeError) as error:
        cause = f"It cannot be indexed: {error.__cause__ or ''} {error}."
        raise refusal(cause, "Correct that file.", root, code=Exit.INVALID_DATASET) from None


def find_runs(root: Path, task: str | None) -> tuple[str, list[Run], list[Note]]:
    """The task, and its files of trials in the order that they are learned from."""
    if not root.is_dir():
        raise refusal("There is no such folder.", "Give the BIDS dataset's folder.", root, code=Exit.MISSING_INPUT)
    layout = index(root, r"sub-[^/_]+", r"[^/]*task-[^/]*(?:events|beh)\.(?!json)[^/]+", metadata=False)
    seen = sorted(root / Path(file).relative_to(layout.root) for file in layout.get(return_type="filename"))
    files = [file for file in seen if re.fullmatch(RUN_FILE, file.relative_to(root).as_posix())]
    tasks = sorted({entities(file.name)["task"] for file in files})
    if not tasks:
        cause = "It has no sub-*/func/*_events.tsv or sub-*/beh/*_beh.tsv."
        raise refusal(cause, "Give the top folder of a raw BIDS dataset.", root, code=Exit.INVALID_DATASET)
    if task is None and len(tasks) > 1:
        raise refusal(f"It has several tasks: {listing(tasks)}.", "Choose one with --task.", root, code=Exit.USAGE)
    task = (task or tasks[0]).removeprefix("task-")
    if task not in tasks:
        raise refusal(f"It has no task {task!r}.", suggest(task, tasks), root, code=Exit.NOTHING_MATCHED)

    runs: dict[str, Run] = {}
    notes = [
        Note(f"{file.relative_to(root)} was not read: it is not named or placed as BIDS asks.")
        for file in sorted(set(seen).difference(files))
        if entities(file.name).get("task") == task
    ]
    for file in sorted(files, key=lambda file: (file.name.endswith("_beh.tsv"), file.parent.name != "func")):
        found, name = entities(file.name), file.name.rpartition("_")[0]
        if found["task"] != task:
            continue
        participant = f"sub-{found['sub']}"
        if file.relative_to(root).parts[0] != participant:
            raise refusal("Its name and its folder give different participants.", "Correct one of them.", file)
        if name in runs:
            notes.append(Note(f"{file.name} was not read: {runs[name].file.name} has that run.", participant))
        runs.setdefault(name, Run(name, participant, found.get("ses"), file))
    ordered = sorted(runs.values(), key=lambda run: (*map(natural_order, _position(run)), run.name))
    _refuse_overlaps(ordered)
    return task, ordered, notes + _doubtful_orders(ordered)


def without_excluded(runs: list[Run], exclude: Exclude, derivatives: Path | None) -> tuple[list[Run], list[Note]]:
    def names(name: str, also: Path | None) -> Iterator[str]:
        """An image may have no events."""
        yield from (run.name for run in runs)
        yield from (file.name for file in also.glob(f"{name.partition('_')[0]}/**/*_bold.nii*")) if also else ()

    entries = [(name, None) for name in exclude.behaviour] + [(name, derivatives) for name in exclude.images]
    unknown = [name for name, also in entries if not any(is_named(other, [name]) for other in names(name, also))]
    remedy = "Name a participant or a run, like sub-01 or sub-01_run-2."
    Problems(Problem(f"[exclude] names {name!r}, which matches no run.", remedy) for name in unknown).raise_any()
    kept, notes = [], []
    for run in runs:
        if is_named(run.name, exclude.behaviour):
            notes.append(Note("The study file excludes it.", run.participant, run.name))
            continue
        if is_named(run.name, exclude.images):
            notes.append(Note("The study file excludes them.", run.participant, f"the images of {run.name}"))
        kept.append(run)
    return kept, notes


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
    return [
        Note(f"No run number orders these, so learning takes them in this order: {listing(names)}.", position[0])
        for position, names in together.items()
        if len(names) > 1
    ]
