"""One streamed read of each of a participant's images, for all their GLMs."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from bidsrl.core.problems import refusal
from bidsrl.glm.run import RunFit, fit_run
from bidsrl.glm.scratch import Scratch
from bidsrl.glm.smoothing import Smoother
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.images import read_volume, volumes
from bidsrl.pipeline.designs import Designs
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.series import region_series
from bidsrl.regions.definitions import Voxels

MOST_UNUSABLE = 0.25  # of a brain mask; more means that the image is not what fMRIPrep writes

# NIfTI stores x fastest, so this works on transposed volumes, which are contiguous as they arrive.


@dataclass(frozen=True)
class Scanned:
    """By GLM, and then by run."""

    mask: np.ndarray  # transposed
    fits: dict[str, dict[str, RunFit]]
    series: dict[str, dict[str, pd.DataFrame]]


def scan_runs(job: Job, glms: Sequence[Designs], regions: Voxels, pool: Executor) -> Scanned:
    mask = np.logical_and.reduce(list(pool.map(_run_mask, job.scans)))
    if not mask.any():
        raise refusal("The runs' brain masks share no voxel.", "Check their alignment.", job.scans[0].mask)
    numbers = np.where(mask, mask.cumsum(dtype=np.int32).reshape(mask.shape) - 1, -1).T
    in_mask = {name: np.sort(own[own >= 0]) for name, voxels in regions.items() for own in [numbers.flat[voxels]]}
    scanned = Scanned(mask, {own.glm.name: {} for own in glms}, {own.glm.name: {} for own in glms})
    for scan, results in zip(job.scans, pool.map(partial(_fit_scan, job, glms, mask, in_mask), job.scans), strict=True):
        for glm, (fit, series) in results.items():
            scanned.fits[glm][scan.run.name], scanned.series[glm][scan.run.name] = fit, series
    return scanned


def _run_mask(scan: Scan) -> np.ndarray:
    """The brain mask, less the voxels that the scan did not cover: smoothing must not take 0 for data."""
    brain = read_volume(scan.mask)[0].T > 0
    if not brain.any():
        raise refusal("The brain mask is empty.", "Run fMRIPrep again.", scan.mask)
    with closing(volumes(scan.bold)) as stream:
        first = next(stream).T
    covered = brain & np.isfinite(first) & (first != 0)
    if not covered.any():
        raise refusal("Its first volume is blank inside the brain mask.", "Run fMRIPrep again.", scan.bold)
    return covered


def _fit_scan(
    job: Job, glms: Sequence[Designs], mask: np.ndarray, regions: Voxels, scan: Scan
) -> dict[str, tuple[RunFit, pd.DataFrame]]:
    """By GLM. GLMs that smooth alike share a scratch file."""
    run, voxel_size, results = scan.run.name, scan.grid.voxel_size[::-1], {}
    glms = [own for own in glms if own.parts(run)]
    smoothers = {fwhm: Smoother(mask, voxel_size, fwhm) for fwhm in {own.glm.settings.smoothing for own in glms}}
    with ExitStack() as files:
        # Not the system's temporary folder, which in a container is often 64 MB of memory.
        folder, shape = job.work_dir or job.output_dir, (scan.timing.volumes, int(mask.sum()))
        stored = {fwhm: Scratch(files.enter_context(tempfile.TemporaryFile(dir=folder)), *shape) for fwhm in smoothers}
        for number, volume in enumerate(volumes(scan.bold) if glms else (), 1):
            for fwhm, smooth in smoothers.items():
                with np.errstate(invalid="ignore"):
                    values = smooth(volume.T)
                if not np.isfinite(values).all():
                    cause = f"Volume {number} has values inside the brain that are not numbers."
                    raise refusal(cause, "Run fMRIPrep again.", scan.bold)
                stored[fwhm].append(values)
        for own in glms:
            scratch, design = stored[own.glm.settings.smoothing], own.by_run[run]
            fit = fit_run(scratch, design, own.parts(run), mask, voxel_size)
            if (share := np.isnan(fit.noise).mean()) > MOST_UNUSABLE:
                cause = f"{share:.0%} of its brain voxels are constant or have no positive mean."
                raise refusal(cause, "Give fMRIPrep's own output, not a denoised or centred copy.", scan.bold)
            results[own.glm.name] = fit, region_series(scratch, design, fit, regions)
    return results
