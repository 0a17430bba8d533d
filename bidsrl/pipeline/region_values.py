"""A participant's effects and signal quality inside each region."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.pipeline.job import Job
from bidsrl.regions.definitions import Voxels
from bidsrl.regions.masks import with_signal

POOR_COVERAGE = 0.5
COLUMNS = ["region", "glm", "contrast", "mean", "voxels", "coverage", "tsnr", "relative_intensity"]

Key = tuple[str, str, str]  # region, GLM, contrast


@dataclass(frozen=True)
class RegionValues:
    table: pd.DataFrame  # of COLUMNS
    voxels: dict[Key, np.ndarray]  # the effects in the `common` voxels; NaN where there is no signal


def region_values(job: Job, own: Voxels, common: Voxels | None = None) -> RegionValues:
    rows, voxels = [], dict[Key, np.ndarray]()
    for glm in job.glms if own or common else ():
        if not (labels := [contrast.label for contrast in glm.effects if job.has_map(glm.name, contrast.label)]):
            continue
        mean, tsnr = (job.read_image(glm.name, output) for output in (Output.MEAN_IMAGE, Output.TSNR))
        usable, relative = with_signal(mean) & np.isfinite(tsnr), mean / np.nanmedian(mean)

        def within(volume: np.ndarray, places: np.ndarray, usable: np.ndarray = usable) -> np.ndarray:
            return np.where(usable.flat[places], volume.flat[places], np.nan)

        quality = {}
        for name, places in own.items():
            count = usable.flat[places].sum()
            # The intensity is of all the region's voxels in the brain, because it is there to show dropout.
            quality[name] = (
                count,
                count / max(len(places), 1),
                _mean(within(tsnr, places)),
                _mean(relative.flat[places]),
            )
        for label in labels:
            effect = job.read_map(glm.name, label)
            rows += [(name, glm.name, label, _mean(within(effect, own[name])), *quality[name]) for name in own]
            voxels |= {(name, glm.name, label): within(effect, places) for name, places in (common or {}).items()}
    return RegionValues(pd.DataFrame(rows, columns=COLUMNS), voxels)


def _mean(values: np.ndarray) -> float:
    return float(np.nanmean(values, dtype=float)) if np.isfinite(values).any() else np.nan


def coverage_notes(participant: str, table: pd.DataFrame) -> list[Note]:
    coverage = table.groupby("region", sort=False)["coverage"].min()
    return [
        Note(f"Only {share:.0%} of the region {region} has signal.", participant)
        if share
        else Note("None of its voxels has signal.", participant, f"the region {region}")
        for region, share in coverage[coverage < POOR_COVERAGE].items()
    ]
