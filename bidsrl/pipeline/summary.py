"""Step: a participant's region means and report."""

import numpy as np
import pandas as pd

from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.job import Job, read_map, read_mean_image
from bidsrl.pipeline.region_values import coverage_notes, region_mean, region_values
from bidsrl.pipeline.regressors import Regressors
from bidsrl.regions.masks import resample


def write_summary(job: Job, regressors: Regressors, maps: Step, step: Step) -> list[Note]:
    from bidsrl.report.participant import ParticipantPage

    regions = {name: resample(*region, job.scans[0].grid) for name, region in job.regions.items() if job.scans}
    values = region_values(job, maps, regions)
    means = pd.DataFrame(
        [(*key, region_mean(own), np.isfinite(own).sum(), np.isfinite(own).mean()) for key, own in values.items()],
        columns=["region", "glm", "contrast", "mean", "voxels", "coverage"],
    )
    notes = coverage_notes(job.participant, values)
    page = ParticipantPage(job.participant, job.task, [*job.notes, *maps.notes, *notes])
    page.add_behaviour(regressors.trials, job.declared, job.parameters)
    if job.scans:
        page.add_motion({scan.run.name: scan.confounds.displacement for scan in job.scans})
    for glm in job.glms if job.scans else ():
        page.add_design(glm.name, regressors.designs[glm.name])
        z_maps = {contrast.label: read_map(maps, glm.name, contrast.label, "z") for contrast in glm.contrasts}
        if made := {label: z for label, z in z_maps.items() if z is not None}:
            page.add_maps(glm.name, made, read_mean_image(maps, glm.name), job.scans[0].grid)
    if len(means):
        step.table(Output.REGION_MEANS, means)
        page.add_regions(means)
    step.page(Output.PARTICIPANT_REPORT, page.render())
    return notes
