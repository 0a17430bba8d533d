"""What a dry run shows of how the trials and images were understood."""

import pandas as pd

from bidsrl.inputs.fmriprep import Pairing
from bidsrl.inputs.trials import Behaviour

FIRST_TRIALS = 8


def preview(behaviour: Behaviour, pairing: Pairing, asked: set[str]) -> str:
    trials = behaviour.trials[behaviour.trials["participant_id"].isin(asked)]
    first = "Those asked for have no trials." if trials.empty else _first_trials(trials, behaviour)
    parts = [first, _counts(behaviour.trials)]  # everyone's behaviour is fitted, whoever was asked for
    if pairing.scans:
        parts.append(_images(pairing))
    return "\n\n".join(parts) + "\n"


def _first_trials(trials: pd.DataFrame, behaviour: Behaviour) -> str:
    run = behaviour.runs[trials["run"].iloc[0]]
    own = trials[trials["run"] == run.name]
    onsets = [role for role in behaviour.roles.onsets if own[role].notna().any()]
    shown = own[["row", *onsets, *behaviour.roles.trials, "missed"]].head(FIRST_TRIALS)
    return f"The first trials of {run.name}, from {run.file}:\n{_text(shown)}"


def _counts(trials: pd.DataFrame) -> str:
    answered = ~trials["missed"]
    marked = trials.assign(silent=answered & trials["outcome"].isna(), outcome=trials["outcome"].where(answered))
    counts = marked.groupby("participant_id", sort=False, as_index=False).agg(
        runs=("run", "nunique"),
        trials=("run", "size"),
        missed=("missed", "sum"),
        no_outcome=("silent", "sum"),
        mean_outcome=("outcome", "mean"),
    )
    return f"Trials by participant:\n{_text(counts.round(3))}"


def _images(pairing: Pairing) -> str:
    lines = [
        f"{scan.run.file.name}\n  {scan.bold.name}: {scan.timing.volumes} volumes, "
        f"TR {scan.timing.repetition_time:g} s, the first at {scan.timing.frame_times[0]:g} s; {scan.grid}"
        for scan in pairing.scans
    ]
    return "\n".join(["Events and their images:", *lines])


def _text(table: pd.DataFrame) -> str:
    return table.to_string(index=False, na_rep="n/a", float_format=lambda number: f"{number:.7g}")
