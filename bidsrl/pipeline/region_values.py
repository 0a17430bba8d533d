"""A participant's effects inside each region."""

import numpy as np

from bidsrl.core.records import Note
from bidsrl.outputs.step import Step
from bidsrl.pipeline.job import Job, read_map, read_mean_image
from bidsrl.regions.masks import with_signal

POOR_COVERAGE = 0.5

Key = tuple[str, str, str]  # region, GLM, contrast


def region_values(job: Job, maps: Step, regions: dict[str, np.ndarray]) -> dict[Key, np.ndarray]:
    """The effect in each of a region's voxels; NaN in those where the participant has no signal."""
    values = {}
    for glm in job.glms if regions else ():
        usable = None
        for contrast in glm.contrasts:
            if (effect := read_map(maps, glm.name, contrast.label)) is not None:
                usable = with_signal(read_mean_image(maps, glm.name)) if usable is None else usable
                for name, mask in regions.items():
                    values[name, glm.name, contrast.label] = np.where(usable[mask], effect[mask], np.nan)
    return values


def region_mean(values: np.ndarray) -> float:
    return float(np.nanmean(values, dtype=float)) if np.isfinite(values).any() else np.nan


def coverage_notes(participant: str, values: dict[Key, np.ndarray]) -> list[Note]:
    coverage = {region: np.isfinite(voxels).mean() for (region, _, _), voxels in values.items()}
    return [
        Note(f"Only {share:.0%} of the region {region} has signal.", participant)
        if share
        else Note("None of its voxels has signal.", participant, f"the region {region}")
        for region, share in coverage.items()
        if share < POOR_COVERAGE
    ]
