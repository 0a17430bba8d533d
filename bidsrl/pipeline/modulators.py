"""Step: a participant's trials with the model's signals, raw and z-scored."""

from bidsrl.design.modulators import describe_signals, rescale
from bidsrl.design.task import OF_GROUP
from bidsrl.outputs.glossary.behaviour import SIGNALS
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.glm_plan import LABEL, NUMBER
from bidsrl.pipeline.job import Job

FIRST = ["onset", "duration", "row"]


def write_modulators(job: Job, step: Step) -> None:
    # A missed trial has no signals, whatever its row gives as the outcome.
    trials = job.trials.assign(outcome=job.trials["outcome"].mask(job.trials["missed"]))
    signals = job.declared.signals
    descriptions = {name: f"A signal of {job.model}." for name in signals if name not in SIGNALS}
    further = [name for glm in job.glms for name in glm.task.modulating if name not in signals]
    for column in dict.fromkeys(further):
        name = column.removeprefix(NUMBER)
        if name == column:
            descriptions[name] = f"{name.removesuffix(OF_GROUP)}, at the group's mean parameters."
        else:
            own = f"events_{name}" if name in trials and not trials[name].equals(trials[column]) else name
            descriptions[own] = f"The events' column, or the count, {name}."
            trials[own] = trials[column]
    modulators = list(dict.fromkeys([*signals, *descriptions]))
    descriptions |= {f"{name}_z": f"{name}, z-scored within condition over all runs." for name in descriptions}
    scales = describe_signals(trials, modulators)
    about = {
        "RunOrder": [run.name for run in job.runs],
        "RawSignals": scales.astype(object).where(scales.notna(), None).to_dict("records"),
    }
    scores = rescale(trials, modulators).add_suffix("_z")
    trials = trials.join(scores.drop(columns=trials.columns, errors="ignore"))
    unshown = [*FIRST, "participant_id", "session", "run", "missed", *trials.filter(regex=f"^({NUMBER}|{LABEL})")]
    for run in job.runs:
        rows = trials[trials["run"] == run.name]
        rest = rows.drop(columns=unshown, errors="ignore")
        if not job.scans:
            rest = rest.drop(columns=[name for name in rest.filter(regex="^onset_") if rest[name].isna().all()])
        step.table(Output.MODULATORS, rows[FIRST].join(rest), descriptions, about, run=run)
