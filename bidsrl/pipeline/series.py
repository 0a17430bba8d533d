"""Step: a participant's time series and event-related responses in each region, for one GLM."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from bidsrl.design.matrix import Design
from bidsrl.design.task import onset_column
from bidsrl.glm.diagnostics import LEVELS, SECONDS, adjusted, event_related
from bidsrl.glm.run import RunFit
from bidsrl.glm.scratch import Scratch
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.designs import Designs
from bidsrl.pipeline.job import Job
from bidsrl.regions.definitions import Voxels
from bidsrl.regions.masks import with_signal
from bidsrl.regions.summaries import eigenvariate

MEAN, EIGENVARIATE = "mean_", "eigenvariate_"


def region_series(scratch: Scratch, design: Design, fit: RunFit, regions: Voxels) -> pd.DataFrame:
    """`regions` hold places in the scratch file. One with no signal has no columns."""
    usable, columns = with_signal(fit.mean) & np.isfinite(fit.noise), {}
    for name, voxels in regions.items():
        if len(voxels := voxels[usable[voxels]]):
            percent = 100 * (scratch.of(voxels) / fit.mean[voxels] - 1)
            columns[MEAN + name] = percent.mean(axis=1, dtype=float)
            first = eigenvariate(adjusted(percent, design, design.task.columns)[~design.censored])
            columns[EIGENVARIATE + name] = pd.Series(first, np.flatnonzero(~design.censored))
    return pd.DataFrame(columns, range(scratch.volumes))


def write_series(job: Job, designs: Designs, series: Mapping[str, pd.DataFrame], step: Step) -> None:
    series = {run: table for run, table in series.items() if len(table.columns)}
    for scan in job.scans:
        if scan.run.name in series:
            about = {"RepetitionTime": scan.timing.repetition_time, "SmoothingFWHM": designs.glm.settings.smoothing}
            step.table(Output.SERIES, series[scan.run.name], about=about, run=scan.run)
    if tables := [table for run, own in series.items() for table in _responses(job, designs, run, own)]:
        every = pd.concat(tables).query("events > 0").eval("response = response * events")
        sums = every.groupby(["region", "contrast", "level", "time"], sort=False).sum()
        step.table(Output.RESPONSES, sums.eval("response = response / events").reset_index())


def _responses(job: Job, designs: Designs, run: str, series: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """To each modulated event, after taking out the other events, the confounds and the drifts."""
    task, design, means = designs.glm.task, designs.by_run[run], series.filter(regex=f"^{MEAN}")
    labels = {contrast.regressors[0]: contrast.label for contrast in designs.glm.contrasts if contrast.signal}
    for event in task.events:
        for cell, rows in task.cells(event, job.trials):
            regressors, onsets = task.regressors(event, cell), rows[onset_column(event.name)]
            own = adjusted(means.to_numpy(), design, [regressor.name for regressor in regressors])
            for regressor in (one for one in regressors if one in labels and one.name in design.task):
                values = rows[event.modulators[str(regressor.signal)]]
                here = (rows["run"] == run) & onsets.notna()
                high = (values > values.mean()).where(values.notna())
                responses, counts = event_related(own, design, onsets[here].to_numpy(), high[here].to_numpy(float))
                names = [LEVELS, SECONDS, means.columns.str.removeprefix(MEAN)]
                table = pd.MultiIndex.from_product(names, names=["level", "time", "region"]).to_frame(index=False)
                events = counts.repeat(responses[0].size)
                yield table.assign(contrast=labels[regressor], response=responses.ravel(), events=events)
