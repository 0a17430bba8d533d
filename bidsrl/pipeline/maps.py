"""Step: a participant's first-level maps for one GLM."""

from concurrent.futures import Executor

import numpy as np

from bidsrl.core.grid import unmask
from bidsrl.core.records import Note
from bidsrl.design.contrasts import Contrast
from bidsrl.glm.combine import fixed_effects
from bidsrl.glm.diagnostics import residual_spectra
from bidsrl.glm.noise import order_for
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.designs import Designs
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.scanning import Scanned


def write_maps(job: Job, designs: Designs, scanned: Scanned, step: Step, pool: Executor) -> list[Note]:
    glm, fits = designs.glm, scanned.fits[designs.glm.name]
    settings = glm.settings

    def write(output: Output, values: np.ndarray, about: dict[str, object], **names: str) -> None:
        image = job.grid.image(unmask(values, scanned.mask).T)
        step.image(output, image, {"SmoothingFWHM": settings.smoothing} | about, **names)

    def write_contrast(contrast: Contrast) -> None:
        estimation = designs.estimations[contrast.label]
        runs = estimation.weights
        about = {
            "Regressors": [regressor.name for regressor in contrast.regressors],
            "Runs": list(runs),
            "AutoregressiveOrder": [order_for(designs.by_run[run].timing.repetition_time) for run in runs],
            "DegreesOfFreedom": sum(fits[run].df for run in runs),
            "NumeratorDegreesOfFreedom": len(contrast.rows),
            "HighPassCutoff": settings.high_pass,
            "Confounds": settings.confounds,
            "Orthogonalised": settings.orthogonalise,
            "ModulatorScale": settings.scale,
            "Parameters": settings.parameters,
        }
        used = [(fits[run], list(parts)) for run, parts in runs.items()]
        for stat, values in fixed_effects(used, estimation.parts, estimation.combination).items():
            write(Output.MAP, values, about, contrast=contrast.label, stat=stat)

    possible = [contrast for contrast in glm.contrasts if designs.estimations[contrast.label].possible]
    writing = pool.map(write_contrast, possible)
    if fits:
        about: dict[str, object] = {"Description": "The mean of the smoothed, uncensored volumes."}
        write(Output.MEAN_IMAGE, np.mean([fit.mean for fit in fits.values()], axis=0), about)
        about = {"Description": "The mean signal over the SD of this GLM's residuals, averaged over runs."}
        write(Output.TSNR, np.mean([fit.tsnr for fit in fits.values()], axis=0), about)
    for scan in job.scans:
        if fit := fits.get(scan.run.name):
            step.table(Output.SPECTRUM, residual_spectra(fit.residuals, scan.timing.repetition_time), run=scan.run)
    list(writing)
    return [
        Note("No run can estimate it, so there is no map.", job.participant, f"{contrast.label} of GLM {glm.name}")
        for contrast in glm.contrasts
        if contrast not in possible
    ]
