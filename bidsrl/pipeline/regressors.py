"""Step: a participant's modulators, designs and VIF tables."""

from dataclasses import dataclass

import pandas as pd

from bidsrl.core.algebra import HIGH_VIF
from bidsrl.core.records import Note, Run
from bidsrl.design.matrix import Design, build_design
from bidsrl.design.modulators import standardise
from bidsrl.outputs.glossary.behaviour import SIGNALS
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.job import Job

MANY_CENSORED = 0.2


@dataclass(frozen=True)
class Regressors:
    trials: pd.DataFrame  # with z-scores
    scales: pd.DataFrame
    designs: dict[str, dict[Run, Design]]  # by GLM


def build_regressors(job: Job) -> Regressors:
    # A missed trial has no signals, whatever its row gives as the outcome.
    answered = job.trials.assign(outcome=job.trials["outcome"].mask(job.trials["missed"]))
    trials, scales = standardise(answered, job.signals)
    designs = {
        glm.name: {
            scan.run: build_design(
                trials[trials["run"] == scan.run.name],
                glm.modulators,
                glm.contrasts,
                scan.timing,
                scan.confounds.columns,
                scan.confounds.censored(glm.settings.censor_displacement),
                glm.settings.high_pass,
            )
            for scan in job.scans
        }
        for glm in job.glms
        if job.scans
    }
    return Regressors(trials, scales, designs)


def write_regressors(job: Job, regressors: Regressors, step: Step) -> list[Note]:
    scales = regressors.scales.astype(object).where(regressors.scales.notna(), None).to_dict("records")
    about = {"RunOrder": [run.name for run in job.runs], "RawSignals": scales}
    own = {
        name + z: f"A signal of {job.model}{what}."
        for name in job.signals
        if name not in SIGNALS
        for z, what in (("", ""), ("_z", ", z-scored"))
    }
    first = ["onset", "duration", "row"]
    for run in job.runs:
        rows = regressors.trials[regressors.trials["run"] == run.name]
        rest = rows.drop(columns=[*first, "participant_id", "session", "run", "missed"], errors="ignore")
        if not job.scans:
            rest = rest.drop(columns=[name for name in rest.filter(regex="^onset_") if rest[name].isna().all()])
        step.table(Output.MODULATORS, rows[first].join(rest), own, about, run=run)
    notes = []
    for glm, designs in regressors.designs.items():
        for run, design in designs.items():
            descriptions = {name: f"The confound {name}, centred." for name in job.scans[0].confounds.columns}
            descriptions |= {name: _describe(name) for name in design.vif.index}
            timing = {"RepetitionTime": design.timing.repetition_time, "StartTime": design.timing.frame_times[0]}
            step.table(Output.DESIGN, design.table, descriptions, timing, run=run, glm=glm)
            vif = design.vif.rename_axis("regressor").reset_index(name="vif")
            step.table(Output.VIF, vif.assign(flagged=vif["vif"] > HIGH_VIF), run=run, glm=glm)
            notes += _design_notes(glm, run, design)
    return notes


def _describe(regressor: str) -> str:
    event, modulated, signal = regressor.partition("_x_")
    impulses = f"Impulses at {event}, times z-scored {signal}" if modulated else f"Impulses at {regressor}"
    return f"{impulses}, convolved with SPM's canonical response; not filtered or orthogonalised."


def _design_notes(glm: str, run: Run, design: Design) -> list[Note]:
    notes = []
    for label, why in design.inestimable.items():
        scope, topic = f"{label} of GLM {glm} in {run.name}", f"GLM {glm}: a run cannot estimate {label}"
        notes.append(Note(f"In that run, {why}.", run.participant, scope, topic))
    for name, vif in design.vif[design.vif > HIGH_VIF].items():
        topic = f"GLM {glm}: the VIF of {name} is above {HIGH_VIF}"
        notes.append(Note(f"{topic} in {run.name} ({vif:.1f}).", run.participant, topic=topic))
    if (share := design.censored.mean()) > MANY_CENSORED:
        notes.append(Note(f"GLM {glm}: {share:.0%} of the volumes of {run.name} are censored.", run.participant))
    return notes
