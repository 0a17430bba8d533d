"""Pair each run's events with its fMRIPrep outputs, and check that they match."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsrl.core.grid import Grid
from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal
from bidsrl.core.records import Run
from bidsrl.design.convolve import Timing
from bidsrl.inputs.confounds import Confounds, read_confounds
from bidsrl.inputs.images import open_image
from bidsrl.inputs.layout import entities, index, is_named

SPATIAL = ("space", "cohort", "res")
NATIVE_SPACES = {None, "T1w", "T2w", "anat", "func", "boldref", "sbref", "run", "orig", "fsnative"}
BOLD = r"_desc-preproc_bold\.nii(?:\.gz)?"
FILES = (
    r"(?![^/]*_(?:echo-|part-phase))[^/]*task-{task}_(?:[^/]*_)?"
    r"(?:desc-(?:preproc_bold|brain_mask)\.nii(?:\.gz)?|desc-confounds_(?:timeseries|regressors)\.tsv|bold\.json)"
)


@dataclass(frozen=True, eq=False)
class Scan:
    run: Run
    bold: Path
    mask: Path
    confounds_file: Path
    grid: Grid
    timing: Timing
    confounds: Confounds

    @property
    def space(self) -> str | None:
        return entities(self.bold.name).get("space")

    @property
    def native(self) -> bool:
        """Whether it is in the participant's own space, where voxels do not correspond between people."""
        return self.space in NATIVE_SPACES

    @property
    def space_entities(self) -> str:
        """For the names of outputs."""
        return "space-" + _space_name(self.bold).replace(":", "_")


def find_scans(
    root: Path, task: str, runs: list[Run], space: str | None, confounds: Iterable[str], excluded: list[str]
) -> list[Scan]:
    """A scan for each of the runs. Only their participants' folders are indexed."""
    if not root.is_dir() or not any(root.glob("sub-*")):
        cause = "It has no sub-* folders." if root.is_dir() else "There is no such folder."
        raise refusal(cause, "Give fMRIPrep's output folder with --derivatives.", root, code=Exit.MISSING_INPUT)
    if not runs:
        return []
    participants = "|".join(sorted({re.escape(run.participant) for run in runs}))
    layout = index(root, participants, FILES.format(task=re.escape(task)), metadata=True)
    files = defaultdict(list)
    for name in layout.get(return_type="filename"):
        file = root / Path(name).relative_to(layout.root)
        if not is_named(file.name, excluded):
            files[file.name.partition("_")[0]].append(file)
    images = [file for own in files.values() for file in own if re.search(f"{BOLD}$", file.name)]
    unpaired = set(_in_one_space(images, space, root))
    usable = set(unpaired)
    problems, scans = Problems(), []
    for run in runs:
        own = files[run.participant]
        with problems.collect():
            matching = [file for file in own if file in usable and is_named(file.name, [run.name])]
            unpaired -= set(matching)
            bold = _only(matching, "preprocessed image", run, root)
            metadata = layout.get_metadata(str(Path(layout.root) / bold.relative_to(root)))
            scans.append(_open_scan(run, bold, own, metadata, confounds, root))
    for file in sorted(unpaired):
        remedy = "Add its events file, or list the run under `images` in the study file's [exclude]."
        problems.append(Problem("No events file matches this image.", remedy, file))
    problems.raise_any()
    return scans


def _space_name(file: Path) -> str:
    found = entities(file.name)
    return ":".join([found.get("space", "func"), *(f"{key}-{found[key]}" for key in SPATIAL[1:] if key in found)])


def _in_one_space(images: list[Path], wanted: str | None, root: Path) -> list[Path]:
    spaces = sorted({_space_name(file) for file in images})
    if wanted is None:
        chosen = [name for name in spaces if name.partition(":")[0] not in NATIVE_SPACES] or spaces
    else:
        chosen = [wanted] if wanted in spaces else [name for name in spaces if name.startswith(f"{wanted}:")]
    if spaces and len(chosen) != 1:
        cause = "The images are in several spaces." if chosen else f"No image is in the space {wanted}."
        code = Exit.USAGE if chosen else Exit.NOTHING_MATCHED
        raise refusal(cause, f"Choose with --space from: {listing(chosen or spaces)}.", root, code=code)
    return [file for file in images if _space_name(file) in chosen]


def _only(files: list[Path], kind: str, run: Run, root: Path) -> Path:
    leave_out = "under `images` in the study file's [exclude]"
    if not files:
        remedy = f"Run fMRIPrep on it, or list the run or the participant {leave_out}."
        raise refusal(f"{root} has no {kind} for this run.", remedy, run.file, code=Exit.MISSING_INPUT)
    if len(files) > 1:
        cause = f"More than one {kind} matches this run: {listing(file.name for file in files)}."
        raise refusal(cause, f"Give each its own events file, or list the unwanted {leave_out}.", run.file)
    return files[0]


def _open_scan(
    run: Run, bold: Path, files: list[Path], metadata: dict[str, Any], confounds: Iterable[str], root: Path
) -> Scan:
    def beside(desc: str, ignored: tuple[str, ...]) -> list[Path]:
        wanted = {key: value for key, value in entities(bold.name).items() if key not in ignored}
        return [file for file in files if entities(file.name) == wanted | {"desc": desc}]

    image = open_image(bold)
    if image.ndim != 4:
        raise refusal("It is not a time series.", "Run fMRIPrep again.", bold)
    mask = _only(beside("brain", ()), "brain mask", run, root)
    grid, mask_grid = Grid.of(image), Grid.of(open_image(mask))
    if not grid.matches(mask_grid):
        raise refusal(f"The mask has {mask_grid}, but its image {grid}.", "Run fMRIPrep again.", mask)
    table = _only(beside("confounds", SPATIAL), "confounds table", run, root)
    timing = _timing(bold, image.shape[3], metadata)
    return Scan(run, bold, mask, table, grid, timing, read_confounds(table, confounds, timing.volumes))


def _timing(bold: Path, volumes: int, metadata: dict[str, Any]) -> Timing:
    repetition, start = metadata.get("RepetitionTime"), metadata.get("StartTime")
    if not isinstance(repetition, int | float) or not 0.05 <= repetition <= 20:
        cause = f"Its sidecar's RepetitionTime is {'missing' if repetition is None else repr(repetition)}."
        raise refusal(cause, "Give it there as a number of seconds.", bold)
    if start is not None and not (isinstance(start, int | float) and 0 <= start <= repetition):
        raise refusal(f"Its sidecar's StartTime is {start!r}.", "Give seconds within the first volume.", bold)
    return Timing(volumes, float(repetition), start)
