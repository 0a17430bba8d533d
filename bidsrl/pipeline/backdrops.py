"""The images that the reports draw on."""

from contextlib import suppress

import numpy as np

from bidsrl.core.problems import InputError
from bidsrl.inputs.images import read_volume
from bidsrl.inputs.scan import find_anatomical
from bidsrl.outputs.names import Output
from bidsrl.pipeline.job import Job
from bidsrl.report.look import counted
from bidsrl.report.pixels import brightest
from bidsrl.report.volumes import Backdrop, Box, Volume

AVERAGED = 6


def _anatomical(job: Job) -> Volume | None:
    # No result rests on it, so one that is damaged or not fetched stops nothing. The caption says what is shown.
    with suppress(InputError):
        if file := find_anatomical(job.scans[0]):
            values, grid = read_volume(file)
            return Volume(values.astype(np.float32, copy=False), grid)
    return None


def _fitted_glm(job: Job) -> str | None:
    """The least smoothed."""
    fitted = [glm for glm in job.glms if job.steps.maps[glm.name].holds(Output.MEAN_IMAGE)]
    return min(fitted, key=lambda glm: glm.settings.smoothing).name if fitted else None


def mean_backdrop(job: Job, glm: str) -> Backdrop:
    mean = job.read_image(glm, Output.MEAN_IMAGE)
    return Backdrop(mean, job.grid, Box.around(np.isfinite(mean), job.grid), "this participant's mean functional image")


def own_backdrop(job: Job) -> Backdrop | None:
    if not (glm := _fitted_glm(job)):
        return None
    mean, anatomical = mean_backdrop(job, glm), _anatomical(job)
    if not anatomical:
        return mean
    return Backdrop(anatomical.values, anatomical.grid, mean.box, "this participant's anatomical image")


def group_backdrop(jobs: list[Job], searched: np.ndarray) -> Backdrop:
    """The mean of a few participants' images, around the voxels that were searched."""
    fitted = [(job, glm) for job in jobs if (glm := _fitted_glm(job))]
    few = fitted[:: max(len(fitted) // AVERAGED, 1)][:AVERAGED]
    means = [mean_backdrop(job, glm) for job, glm in few]
    box = Box.around(np.any([searched, *(np.isfinite(mean.values) for mean in means)], axis=0), jobs[0].grid)
    anatomicals = [volume.on(box.grid) for job, _ in few if (volume := _anatomical(job))]
    images = anatomicals or [mean.on(box.grid) for mean in means]
    average = np.mean([np.nan_to_num(image) / brightest(image) for image in images], axis=0)
    name = f"the mean {'anatomical' if anatomicals else 'functional'} image of {counted(len(images), 'participant')}"
    return Backdrop(average, box.grid, box, name)
