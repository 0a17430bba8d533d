"""Leave out the images of those who moved too much."""

from collections.abc import Iterator

import numpy as np

from bidsrl.core.records import Note
from bidsrl.inputs.confounds import MOTION, Confounds
from bidsrl.inputs.fmriprep import Scan
from bidsrl.study.imaging import MotionLimits


def screen_motion(scans: dict[str, list[Scan]], limits: MotionLimits) -> tuple[dict[str, list[Scan]], list[Note]]:
    kept, notes = {}, []
    for participant, own in scans.items():
        excesses = {scan: "; ".join(_excesses(scan.confounds, limits)) for scan in own}
        for scan in filter(excesses.get, own):
            scope = f"the images of {scan.run.name}" if limits.by == "run" else "all maps"
            notes.append(Note(f"In {scan.run.name}, {excesses[scan]}.", participant, scope))
        still = [scan for scan in own if not excesses[scan]]
        if still and (limits.by == "run" or still == own):
            kept[participant] = still
    return kept, notes


def _excesses(confounds: Confounds, limits: MotionLimits) -> Iterator[str]:
    """Movement is along or about any one axis, from where the head was in the first steady volume."""
    positions = confounds.columns[list(MOTION)].to_numpy()[~confounds.unsteady]
    moved = np.abs(positions - positions[:1]).max(axis=0, initial=0)
    for name, value, limit, unit in (
        ("the head moved", moved[:3].max(), limits.translation, "mm"),
        ("the head turned", moved[3:].max(), limits.rotation, "rad"),
        ("the mean displacement is", np.nanmean(confounds.displacement), limits.mean_displacement, "mm"),
    ):
        if limit and value > limit:
            yield f"{name} {value:.3g} {unit}, and the limit is {limit:g}"
