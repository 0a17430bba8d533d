"""A participant's designs for one GLM, and their tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.algebra import HIGH_VIF
from bidsrl.core.records import Note, Run
from bidsrl.design.contrasts import Row
from bidsrl.design.estimation import Estimation, plan_estimation
from bidsrl.design.matrix import MISSED, Design, build_design, mark_shifted, pooled_vif, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.units import in_one_unit
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.job import Job

MANY_CENSORED = 0.2
SCALES = {"z": "z-scored", "centred": "centred", "raw": "raw"}


@dataclass(frozen=True)
class Designs:
    glm: FirstLevel
    heights: pd.DataFrame  # of the modulators, for each trial
    by_run: dict[str, Design]
    estimations: dict[str, Estimation]  # by contrast

    def parts(self, run: str) -> dict[Row, np.ndarray]:
        """All that a run must estimate."""
        possible = [estimation for estimation in self.estimations.values() if estimation.possible]
        return {part: weights for one in possible for part, weights in one.weights.get(run, {}).items()}

    def contrast_table(self, run: str) -> pd.DataFrame:
        design, rows = self.by_run[run], []
        for label, estimation in self.estimations.items():
            if estimation.possible and (own := estimation.weights.get(run)):
                vif = max(map(design.contrast_vif, own.values()))
                rows.append((label, vif, vif > HIGH_VIF, "; ".join(_spell(one, design) for one in own.values())))
        return pd.DataFrame(rows, columns=["contrast", "vif", "flagged", "weights"])


def _spell(weights: np.ndarray, design: Design) -> str:
    return ", ".join(f"{name} {weight:+.4g}" for name, weight in zip(design.table, weights, strict=True) if weight)


def build_designs(job: Job, glm: FirstLevel) -> Designs:
    settings, by_run = glm.settings, {}
    heights = heights_of(job.trials, glm.task.modulating, glm.task.scale)
    for scan in job.scans:
        by_run[scan.run.name] = build_design(
            task_columns(glm.task, job.trials[job.trials["run"] == scan.run.name], heights, scan.timing),
            scan.timing,
            scan.confounds.select(settings.confounds),
            scan.confounds.censored(settings.censor_displacement),
            settings.high_pass,
        )
    by_run, estimations = mark_shifted(glm.task, job.trials, heights, by_run), {}
    for contrast in glm.contrasts:
        sessions = {regressor.cell.session for regressor in contrast.regressors}
        runs = [scan.run.name for scan in job.scans if sessions & {None, scan.run.session}]
        converted = in_one_unit(contrast, job.signal_sizes[glm.name])
        estimations[contrast.label] = plan_estimation(converted, {run: by_run[run] for run in runs})
    return Designs(glm, heights, by_run, estimations)


def write_designs(job: Job, designs: Designs, step: Step) -> list[Note]:
    notes, regressors = list[Note](), dict(_describe(job, designs.glm))
    for run in (scan.run for scan in job.scans):
        design, contrasts = designs.by_run[run.name], designs.contrast_table(run.name)
        descriptions = {name: f"The confound {name}, centred." for name in design.confounds}
        descriptions |= {name: regressors.get(name, f"{name}, for the missed trials.") for name in design.task}
        timing = {"RepetitionTime": design.timing.repetition_time, "StartTime": design.timing.frame_times[0]}
        step.table(Output.DESIGN, design.table, descriptions, timing, run=run)
        vif = design.vif.rename_axis("regressor").reset_index(name="vif")
        step.table(Output.VIF, vif.assign(flagged=vif["vif"] > HIGH_VIF), run=run)
        step.table(Output.CONTRASTS, contrasts, run=run)
        correlations = design.correlations.rename_axis("regressor").reset_index(allow_duplicates=True)
        step.table(Output.DESIGN_CORRELATIONS, correlations, run=run)
        notes += _notes(designs, run)
    return [*notes, *_vif_notes(designs, job.participant)]


def _describe(job: Job, glm: FirstLevel) -> Iterator[tuple[str, str]]:
    task = glm.task
    order = "orthogonalised against the event's earlier columns" if task.orthogonalise else "not orthogonalised"
    for event in task.events:
        for cell, _ in task.cells(event, job.trials):
            for one in task.regressors(event, cell):
                shape = f"{'Boxcars' if event.duration else 'Impulses'} at {event.name}"
                shape += f", times {SCALES[task.scale]} {one.signal}" if one.signal else ""
                response = f"the {one.derivative} derivative of " if one.derivative else ""
                yield one.name, f"{shape}, convolved with {response}SPM's canonical response; {order}; not filtered."


def _notes(designs: Designs, run: Run) -> Iterator[Note]:
    glm, design = designs.glm.name, designs.by_run[run.name]
    for label, estimation in designs.estimations.items():
        if why := estimation.left_out.get(run.name):
            scope, topic = f"{label} of GLM {glm} in {run.name}", f"GLM {glm}: a run cannot estimate {label}"
            yield Note(f"In that run, {why}.", run.participant, scope, topic)
    if (share := design.censored.mean()) > MANY_CENSORED:
        yield Note(f"GLM {glm}: {share:.0%} of the volumes of {run.name} are censored.", run.participant)


def _vif_notes(designs: Designs, participant: str) -> Iterator[Note]:
    vifs = list(pooled_vif(designs.by_run.values()).items())
    # A contrast of one regressor has that regressor's VIF.
    for contrast in (one for one in designs.glm.contrasts if len(one.regressors) > 1):
        if (estimation := designs.estimations[contrast.label]).possible:
            vifs.append((contrast.label, estimation.vif(designs.by_run)))
    for name, vif in vifs:
        if vif > HIGH_VIF and not name.startswith(MISSED):
            topic = f"GLM {designs.glm.name}: the VIF of {name} is above {HIGH_VIF}"
            yield Note(f"{topic} ({vif:.1f}).", participant, topic=topic)
