"""Pair each run's events with its fMRIPrep outputs."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal
from bidsrl.core.records import Note, Run
from bidsrl.inputs.filters import Filter
from bidsrl.inputs.inheritance import Inheritance, entities, is_named
from bidsrl.inputs.layout import index
from bidsrl.inputs.runs import SERIES
from bidsrl.inputs.scan import NATIVE_SPACES, SPATIAL, Scan, open_scan, space_name

__all__ = ["Pairing", "Scan", "find_derivatives", "find_scans"]

# How the names end: since version 1.2, and before.
IMAGE = r"desc-preproc_bold\.nii(?:\.gz)?|bold_space-[A-Za-z0-9]+_preproc\.nii(?:\.gz)?"
MASK = r"desc-brain_mask\.nii(?:\.gz)?|bold_space-[A-Za-z0-9]+_brainmask\.nii(?:\.gz)?"
TABLE = r"desc-confounds_(?:timeseries|regressors)\.tsv|bold_confounds\.tsv"
LEAVE_OUT = "under `images` in the study file's [exclude]"


@dataclass(frozen=True)
class Pairing:
    scans: list[Scan] = field(default_factory=list)
    failures: dict[str, list[Problem]] = field(default_factory=dict)  # by participant; they have no scans
    notes: list[Note] = field(default_factory=list)

    @property
    def problems(self) -> list[Problem]:
        return [problem for own in self.failures.values() for problem in own]


def find_derivatives(root: Path, given: Path | None) -> Path | None:
    """Before version 21, the output folder held fmriprep/ and freesurfer/."""
    folder = given or root / "derivatives/fmriprep"
    if (folder / "fmriprep").is_dir() and not any(folder.glob("sub-*/")):
        return folder / "fmriprep"
    return folder if given or folder.exists() else None


def find_scans(
    root: Path,
    task: str,
    runs: list[Run],
    space: str | None,
    confounds: set[str],
    excluded: list[str],
    wanted: Filter,
    unused: set[Run],
) -> Pairing:
    """A scan for each of the runs but the `unused`. Only their participants' folders are indexed."""
    if not root.is_dir() or not any(root.glob("sub-*")):
        cause = "It has no sub-* folders." if root.is_dir() else "There is no such folder."
        raise refusal(cause, "Give fMRIPrep's output folder with --derivatives.", root, code=Exit.MISSING_INPUT)
    if not runs:
        return Pairing()
    files = _list_files(root, task, runs, excluded)
    found = {person: [file for file in own if _is(IMAGE, file)] for person, own in files.items()}
    chosen = [file for own in found.values() for file in own if wanted.keeps(file.name)]
    if not chosen and any(found[run.participant] and wanted.keeps(run.name, whole=False) for run in runs):
        raise wanted.matches_nothing()
    usable = set(_in_one_space(chosen, space, root))
    unpaired, notes, sidecars = set(usable), [], Inheritance(root, "bold.json")
    scans, failures = defaultdict[str, list[Scan]](list), defaultdict[str, Problems](Problems)
    for run in runs:
        person, identity = run.participant, _without(entities(run.name), SERIES).items()
        own = [file for file in found[person] if identity <= entities(file.name).items()]
        unpaired -= set(own)
        if run in unused:
            notes.append(Note("None of the run's trials is kept.", person, f"the images of {run.name}"))
            continue
        if not wanted.keeps(run.name, whole=False) or (own and not any(wanted.keeps(file.name) for file in own)):
            why = "The filter file leaves them out. The run's behaviour stays in the fit."
            notes.append(Note(why, person, f"the images of {run.name}", "The filter file leaves out images"))
            continue
        with failures[person].collect():
            bold = _only([file for file in own if file in usable], "preprocessed image", run, root)
            mask = _only(_beside(bold, MASK, files[person], ()), "brain mask", run, root)
            table = _only(_beside(bold, TABLE, files[person], (*SPATIAL, *SERIES)), "confounds table", run, root)
            metadata = _metadata(bold, run, sidecars)
            scans[person].append(open_scan(run, bold, mask, table, metadata, confounds))
            _check_grid(scans[person])
            notes += _doubtful_timing(scans[person][-1], metadata)
    # The missing events would change the fit, so this stops everyone.
    remedy = f"Add its events file, or list the run {LEAVE_OUT}."
    orphans = [Problem("No events file matches this image.", remedy, file) for file in sorted(unpaired)]
    failed = {person: list(problems) for person, problems in failures.items() if problems}
    pairing = Pairing([scan for person, own in scans.items() if person not in failed for scan in own], failed, notes)
    if orphans:
        Problems(orphans + pairing.problems).raise_any()
    return pairing


def _list_files(root: Path, task: str, runs: list[Run], excluded: list[str]) -> dict[str, list[Path]]:
    participants = "|".join(sorted({re.escape(run.participant) for run in runs}))
    layout = index(root, participants, rf"[^/]*_task-{re.escape(task)}_(?:[^/]*_)?(?:{IMAGE}|{MASK}|{TABLE})")
    files = defaultdict(list)
    for file in layout:
        named = entities(file.name)
        # An echo with no space is one of those that --me-output-echos adds; early versions named the combination so.
        single_echo = "echo" in named and "space" not in named and _is(IMAGE, file)
        if not single_echo and named.get("part", "mag") == "mag" and not is_named(file.name, excluded):
            files[file.name.partition("_")[0]].append(file)
    return files


def _is(ending: str, file: Path) -> bool:
    return re.search(f"_(?:{ending})$", file.name) is not None


def _without(named: dict[str, str], keys: Collection[str]) -> dict[str, str]:
    return {key: value for key, value in named.items() if key not in keys}


def _beside(bold: Path, ending: str, files: list[Path], ignored: tuple[str, ...]) -> list[Path]:
    wanted = _without(entities(bold.name), ("desc", *ignored))
    return [file for file in files if _is(ending, file) and _without(entities(file.name), ("desc", *ignored)) == wanted]


def _in_one_space(images: list[Path], wanted: str | None, root: Path) -> list[Path]:
    spaces = sorted({space_name(file) for file in images})
    if wanted is None:
        chosen = [name for name in spaces if name.partition(":")[0] not in NATIVE_SPACES] or spaces
    else:
        chosen = [wanted] if wanted in spaces else [name for name in spaces if name.startswith(f"{wanted}:")]
    if spaces and len(chosen) != 1:
        cause = "The images are in several spaces." if chosen else f"No image is in the space {wanted}."
        code = Exit.USAGE if chosen else Exit.NOTHING_MATCHED
        raise refusal(cause, f"Choose with --space from: {listing(chosen or spaces)}.", root, code=code)
    return [file for file in images if space_name(file) in chosen]


def _only(files: list[Path], kind: str, run: Run, root: Path) -> Path:
    if not files:
        remedy = f"Run fMRIPrep on it, without --level minimal, or list the run or the participant {LEAVE_OUT}."
        raise refusal(f"{root} has no {kind} for {run.name}.", remedy, run.file, code=Exit.MISSING_INPUT)
    if len(files) > 1:
        cause = f"More than one {kind} matches this run: {listing(file.name for file in files)}."
        remedy = f"Give each its own events file, choose with --bids-filter-file, or list the unwanted {LEAVE_OUT}."
        raise refusal(cause, remedy, run.file)
    return files[0]


def _metadata(bold: Path, run: Run, sidecars: Inheritance) -> dict[str, Any]:
    """Before version 1.2 there were no sidecars, so the raw run's gives the timing."""
    if "desc" in entities(bold.name):
        return sidecars.merged(bold)
    raw = Inheritance(run.dataset, "bold.json").merged(run.dataset / run.folder / bold.name)
    return {key: raw[key] for key in ("RepetitionTime", "VolumeTiming") if key in raw}


def _check_grid(scans: list[Scan]) -> None:
    first, last = scans[0], scans[-1]
    if not last.grid.matches(first.grid):
        cause = f"It has {last.grid}, but {first.bold.name} has {first.grid}."
        raise refusal(cause, "Have fMRIPrep resample the runs to one resolution.", last.bold)


def _doubtful_timing(scan: Scan, metadata: dict[str, Any]) -> list[Note]:
    if scan.timing.start_time is not None or metadata.get("SliceTimingCorrected") is False:
        return []
    topic = (
        "No sidecar gives StartTime (fMRIPrep before 20.2.4 corrected slice times to the middle of a volume "
        "without saying so), so volumes are timed at their middle"
    )
    return [Note(f"{topic}. If that is wrong, add it beside {scan.bold.name}.", scan.run.participant, topic=topic)]
