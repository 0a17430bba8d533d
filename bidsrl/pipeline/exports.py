"""Step: each GLM in other tools' formats. exports/GLM is a BIDS derivative of its own, which pybids can read."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from bidsrl.design.convolve import Timing, convolve
from bidsrl.design.matrix import MISSED, Design
from bidsrl.design.task import Regressor, onset_column
from bidsrl.outputs import formats
from bidsrl.outputs.dataset import description
from bidsrl.outputs.formats import Condition
from bidsrl.outputs.names import Output
from bidsrl.outputs.stats_model import NUISANCE, TASK, stats_model
from bidsrl.outputs.step import Step
from bidsrl.outputs.writing import sweep
from bidsrl.pipeline.designs import Designs
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.plan import Plan

# FEAT rounds events onto bins of 0.05 s, so a shorter one is twice as large on some trials as on others.
SHORTEST_IN_FSL = 0.1  # seconds


def export_runs(job: Job, designs: Designs, step: Step) -> None:
    glm, task = designs.glm.name, designs.glm.task
    sweep(job.output_dir, f"exports/{glm}/{job.participant}/**")
    for run in (scan.run for scan in job.scans):
        design, write = designs.by_run[run.name], partial(step.content, glm=glm, run=run)
        timing, trials = design.timing, job.trials[job.trials["run"] == run.name]
        if not (conditions := list(_conditions(designs, trials, design))):
            continue
        # SPM samples its design 7/16 into each volume, unless it is told otherwise.
        lag = timing.frame_times[0] - Timing(timing.volumes, timing.repetition_time).frame_times[0]
        write(Output.SPM_CONDITIONS, formats.spm_conditions(conditions, task.orthogonalise, lag))
        nuisance = design.table.drop(columns=[*design.task, "constant"])
        if len((unfiltered := nuisance.drop(columns=design.removed.filter(regex="^drift_").columns)).columns):
            write(Output.SPM_REGRESSORS, formats.numbers(unfiltered.to_numpy()))

        conditions = [_orthogonalised(one, timing) for one in conditions] if task.orthogonalise else conditions
        for one in conditions:
            for name, heights in zip(one.names, one.heights.T, strict=True):
                three = np.column_stack([one.onsets, one.durations.clip(min=SHORTEST_IN_FSL), heights])
                write(Output.THREE_COLUMNS, formats.numbers(three), regressor=name)
        events = formats.events(conditions, TASK)
        about = dict.fromkeys(events, "The height of this regressor's events, before convolution.")
        about |= {"onset": "Seconds from the start of the first volume.", "duration": "Seconds; 0 is an impulse."}
        step.table(Output.EXPORT_EVENTS, events, about, {"StartTime": timing.frame_times[0]}, glm=glm, run=run)
        if len((nuisance := nuisance.add_prefix(NUISANCE)).columns):
            about = dict.fromkeys(nuisance, "A confound, censored volume or drift, as in the design.")
            step.table(Output.EXPORT_NUISANCE, nuisance, about, glm=glm, run=run)


def _conditions(designs: Designs, trials: pd.DataFrame, design: Design) -> Iterator[Condition]:
    """The events behind the columns that the design has."""
    task = designs.glm.task
    for event in task.events:
        seen = trials[design.timing.covers(trials[onset_column(event.name)].to_numpy())]
        parts = [(task.regressors(event, cell), rows) for cell, rows in task.cells(event, seen)]
        for regressors, rows in [*parts, ([Regressor(MISSED + event.name)], seen[seen["missed"]])]:
            if present := [one for one in regressors if not one.derivative and one.name in design.task]:
                modulating = [event.modulators[one.signal] for one in present if one.signal]
                durations = rows[event.duration].fillna(0) if isinstance(event.duration, str) else event.duration
                yield Condition(
                    [one.name for one in present],
                    rows[onset_column(event.name)].to_numpy(float),
                    np.full(len(rows), durations, float),
                    np.column_stack([np.ones(len(rows)), designs.heights.loc[rows.index, modulating]]),
                )


def _orthogonalised(condition: Condition, timing: Timing) -> Condition:
    """With the heights that give SPM's orthogonalised columns in a tool that only convolves."""
    columns = partial(convolve, condition.onsets, condition.heights, timing, condition.durations)
    mixing = np.linalg.lstsq(columns(), columns(orthogonalise=True))[0]
    return condition._replace(heights=condition.heights @ mixing)


def export_models(plan: Plan, step: Step) -> None:
    for glm in plan.imaging.glms:
        model = stats_model(glm.name, plan.task, glm.task, glm.contrasts)
        dataset = description(f"the regressors of GLM {glm.name}")
        for output, content in ((Output.STATS_MODEL, model), (Output.EXPORT_DESCRIPTION, dataset)):
            step.content(output, f"{json.dumps(content, indent=2)}\n".encode(), glm=glm.name)
