"""Step: a participant's first-level maps, from one streamed read of each image."""

import tempfile
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from bidsrl.core.grid import unmask
from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import refusal
from bidsrl.core.records import Note, Run
from bidsrl.design.matrix import Design
from bidsrl.glm.combine import fixed_effects
from bidsrl.glm.noise import order_for
from bidsrl.glm.run import RunFit, fit_run
from bidsrl.glm.scratch import Scratch
from bidsrl.glm.smoothing import Smoother
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.images import read_volume, volumes
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.job import Job

MOST_UNUSABLE = 0.25  # of a brain mask; more means that the image is not what fMRIPrep writes

# NIfTI stores x fastest, so this step works on transposed volumes, which are contiguous as they arrive.


def write_maps(job: Job, designs: dict[str, dict[Run, Design]], step: Step, threads: int) -> list[Note]:
    scans = [scan for scan in job.scans if any(by_run[scan.run].weights for by_run in designs.values())]
    notes, fits = [], []
    with thread_pool(threads) as pool:
        if scans:
            mask = np.logical_and.reduce(list(pool.map(_run_mask, scans)))
            if not mask.any():
                raise refusal("The runs' brain masks share no voxel.", "Check their alignment.", scans[0].mask)
            fits = list(pool.map(partial(_fit_scan, job, designs, mask), scans))

        def write(output: Output, values: np.ndarray, about: dict[str, object], **names: str) -> None:
            step.image(output, scans[0].grid.image(unmask(values, mask).T), about, **names)

        writing = []
        for glm in job.glms:
            own = {scan: fit[glm.name] for scan, fit in zip(scans, fits, strict=True) if glm.name in fit}
            settings: dict[str, object] = {"SmoothingFWHM": glm.settings.smoothing}
            if own:
                mean = np.mean([fit.mean for fit in own.values()], axis=0)
                about = settings | {"Description": "The mean of the smoothed, uncensored volumes."}
                writing.append(pool.submit(write, Output.MEAN_IMAGE, mean, about, glm=glm.name))
            for contrast in glm.contrasts:
                used = {scan: fit for scan, fit in own.items() if contrast.label in fit.effect}
                if not used:
                    scope = f"{contrast.label} of GLM {glm.name}"
                    notes.append(Note("No run can estimate it, so there is no map.", job.participant, scope))
                    continue
                about = settings | {
                    "Regressors": [regressor.name for regressor in contrast.regressors],
                    "Runs": [scan.run.name for scan in used],
                    "AutoregressiveOrder": [order_for(scan.timing.repetition_time) for scan in used],
                    "DegreesOfFreedom": sum(fit.df for fit in used.values()),
                    "HighPassCutoff": glm.settings.high_pass,
                    "Orthogonalised": False,
                }
                for stat, values in fixed_effects(list(used.values()), contrast.label).items():
                    names = {"glm": glm.name, "contrast": contrast.label, "stat": stat}
                    writing.append(pool.submit(write, Output.MAP, values, about, **names))
        for written in writing:
            written.result()
    return notes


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


def _fit_scan(job: Job, designs: dict[str, dict[Run, Design]], mask: np.ndarray, scan: Scan) -> dict[str, RunFit]:
    """By GLM. GLMs that smooth alike share a scratch file."""
    glms = [glm for glm in job.glms if designs[glm.name][scan.run].weights]
    voxel_size = scan.grid.voxel_size[::-1]
    smoothers = {fwhm: Smoother(mask, voxel_size, fwhm) for fwhm in {glm.settings.smoothing for glm in glms}}
    with ExitStack() as files:
        # Not the system's temporary folder, which in a container is often 64 MB of memory.
        folder, shape = job.work_dir or job.output_dir, (scan.timing.volumes, int(mask.sum()))
        series = {fwhm: Scratch(files.enter_context(tempfile.TemporaryFile(dir=folder)), *shape) for fwhm in smoothers}
        for number, volume in enumerate(volumes(scan.bold), 1):
            for fwhm, smooth in smoothers.items():
                with np.errstate(invalid="ignore"):
                    values = smooth(volume.T)
                if not np.isfinite(values).all():
                    cause = f"Volume {number} has values inside the brain that are not numbers."
                    raise refusal(cause, "Run fMRIPrep again.", scan.bold)
                series[fwhm].append(values)
        fits = {
            glm.name: fit_run(series[glm.settings.smoothing], designs[glm.name][scan.run], mask, voxel_size)
            for glm in glms
        }
    for fit in fits.values():
        if (share := np.isnan(next(iter(fit.effect.values()))).mean()) > MOST_UNUSABLE:
            cause = f"{share:.0%} of its brain voxels are constant or have no positive mean."
            raise refusal(cause, "Give fMRIPrep's own output, not a denoised or centred copy.", scan.bold)
    return fits
