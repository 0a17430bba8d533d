"""Step: a participant's region means, exports and report."""

from collections.abc import Mapping

from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.designs import Designs
from bidsrl.pipeline.exports import export_runs
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.region_values import coverage_notes, region_values
from bidsrl.regions.definitions import Voxels


def write_summary(job: Job, glms: Mapping[str, Designs], regions: Voxels, step: Step) -> list[Note]:
    from bidsrl.pipeline.backdrops import mean_backdrop, own_backdrop
    from bidsrl.report.participant import ParticipantPage

    means = region_values(job, regions).table
    notes = coverage_notes(job.participant, means)
    page = ParticipantPage(job.participant, job.task, [*job.notes, *job.steps.notes, *notes])
    page.add_behaviour(job.trials, job.declared, job.parameters, job.provenance["LearningModel"]["Converged"])
    if job.scans:
        limits = [glm.settings.censor_displacement for glm in job.glms]
        page.add_motion([scan.confounds.displacement for scan in job.scans], limits)
    for name, designs in glms.items():
        export_runs(job, designs, step)
        maps, series = job.steps.maps[name], job.steps.series.get(name)
        page.add_design(name, designs.by_run, {run: designs.contrast_table(run) for run in designs.by_run})
        if fitted := [scan.run for scan in job.scans if maps.holds(Output.SPECTRUM, run=scan.run)]:
            page.add_spectra(name, [maps.read(Output.SPECTRUM, run=run) for run in fitted])
            made = [label for label in designs.estimations if job.has_map(name, label, "z")]
            z_maps = {label: job.read_map(name, label, "z") for label in made}
            if z_maps:
                page.add_maps(name, z_maps, mean_backdrop(job, name))
        if series and series.holds(Output.RESPONSES):
            page.add_responses(name, series.read(Output.RESPONSES))
    if regions and (backdrop := own_backdrop(job)):
        page.add_outlines(regions, job.read_segmentation(), job.grid, backdrop)
    if len(means):
        step.table(Output.REGION_MEANS, means)
        page.add_regions(means)
    step.page(Output.PARTICIPANT_REPORT, page.render())
    return notes
