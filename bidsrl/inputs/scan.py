"""One run's image with its mask, timing and confounds, checked against each other."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsrl.core.grid import Grid
from bidsrl.core.problems import refusal
from bidsrl.core.records import Run
from bidsrl.design.convolve import Timing
from bidsrl.inputs.confounds import Confounds, read_confounds
from bidsrl.inputs.images import open_image
from bidsrl.inputs.inheritance import entities

SPATIAL = ("space", "cohort", "res")
NATIVE_SPACES = {None, "T1w", "T2w", "anat", "func", "boldref", "sbref", "run", "orig", "fsnative"}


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
        return "space-" + space_name(self.bold).replace(":", "_")


def space_name(file: Path) -> str:
    found = entities(file.name)
    return ":".join([found.get("space", "func"), *(f"{key}-{found[key]}" for key in SPATIAL[1:] if key in found)])


def open_scan(
    run: Run, bold: Path, mask: Path, table: Path, metadata: dict[str, Any], confounds: Iterable[str]
) -> Scan:
    image = open_image(bold)
    if image.ndim != 4:
        raise refusal("It is not a time series.", "Run fMRIPrep again.", bold)
    grid, mask_grid = Grid.of(image), Grid.of(open_image(mask))
    if not grid.matches(mask_grid):
        raise refusal(f"The mask has {mask_grid}, but its image {grid}.", "Run fMRIPrep again.", mask)
    timing = _timing(bold, image.shape[3], metadata)
    return Scan(run, bold, mask, table, grid, timing, read_confounds(table, confounds, timing.volumes))


def _timing(bold: Path, volumes: int, metadata: dict[str, Any]) -> Timing:
    repetition, start = metadata.get("RepetitionTime"), metadata.get("StartTime")
    if "VolumeTiming" in metadata:
        cause = "Its sidecar has VolumeTiming, and the noise model needs evenly spaced volumes."
        raise refusal(cause, "If they are evenly spaced, give RepetitionTime there instead.", bold)
    if isinstance(repetition, bool) or not isinstance(repetition, int | float) or not 0.05 <= repetition <= 20:
        cause = f"Its sidecar's RepetitionTime is {'missing' if repetition is None else repr(repetition)}."
        raise refusal(cause, "Give it there as a number of seconds.", bold)
    if start is not None and not (isinstance(start, int | float) and 0 <= start <= repetition):
        raise refusal(f"Its sidecar's StartTime is {start!r}.", "Give seconds within the first volume.", bold)
    return Timing(volumes, float(repetition), start)


def find_anatomical(scan: Scan) -> Path | None:
    """fMRIPrep's T1-weighted image in the scan's space; of its own session, if there is one."""
    own = entities(scan.bold.name)
    wanted = None if scan.space == "T1w" else scan.space, own.get("cohort")
    folder = scan.bold.parents[scan.run.folder.count("/")]
    found = {
        file: entities(file.name)
        for place in ("anat", "ses-*/anat")
        for file in sorted(folder.glob(f"{place}/*_desc-preproc_T1w.nii*"))
    }
    files = [
        file for file, named in found.items() if scan.space and (named.get("space"), named.get("cohort")) == wanted
    ]
    return min(files, key=lambda file: found[file].get("ses") != scan.run.session, default=None)
