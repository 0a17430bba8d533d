"""Check that events and regions belong to the scans that they are paired with."""

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problem, Problems, listing
from bidsrl.core.records import Note
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.trials import Behaviour

MOST_OUTSIDE = 0.1  # a larger share of onsets outside the scan means that the files do not belong together
LEAST_SPANNED = 0.6


def check_scans(scans: dict[str, list[Scan]], behaviour: Behaviour) -> list[Note]:
    problems, notes = Problems(), []
    by_run = behaviour.trials.groupby("run")
    for scan in (scan for own in scans.values() for scan in own):
        if scan.run.name not in behaviour.runs:
            remedy = "Add its trials, or list the run under `behaviour` in the study file's [exclude]."
            problems.append(Problem("It has no rows, but its run has images.", remedy, scan.run.file))
            continue
        with problems.collect():
            notes += _check_onsets(scan, by_run.get_group(scan.run.name), behaviour.roles.onsets)
    problems.raise_any()
    return notes


def _check_onsets(scan: Scan, trials: pd.DataFrame, columns: dict[str, str]) -> list[Note]:
    problems, notes, participant = Problems(), [], scan.run.participant
    span, rows = f"the {scan.timing.seconds:g} s of {scan.bold.name}", trials["row"].to_numpy()
    times = trials[list(columns)].to_numpy()
    inside = scan.timing.covers(times)
    earliest = pd.DataFrame(np.where(inside, times, np.nan)).min(axis=1)
    beginnings = trials["onset"] if "onset" in columns.values() else earliest
    begun = beginnings.ffill().shift().to_numpy()
    for column, onsets, covered in zip(columns.values(), times.T, inside.T, strict=True):
        unknown = np.isnan(onsets)
        outside = ~covered & ~unknown
        if outside.sum() > max(1, MOST_OUTSIDE * len(onsets)):
            cause = f"{column} is outside {span} in {outside.sum()} of {len(onsets)} trials."
            remedy = "Give seconds from the first volume, or list the run under `images` in [exclude]."
            problems.append(Problem(cause, remedy, scan.run.file, int(rows[outside][0])))
        elif (early := covered & (onsets < begun)).any():
            cause = f"{column} comes before the previous trial's onset in {early.sum()} of {len(onsets)} trials."
            remedy = (
                "Give seconds from the first volume, not from the start of the trial, and n/a for an event that did "
                "not happen; [columns] can compute them. List a restarted run under `images` in [exclude]."
            )
            problems.append(Problem(cause, remedy, scan.run.file, int(rows[early][0])))
        for where, why in ((outside, f"is outside {span}"), (unknown & ~trials["missed"].to_numpy(), "is n/a")):
            if where.any():
                scope = f"the design of {scan.run.name}, rows {listing(rows[where], len(rows))}"
                notes.append(Note(f"Their {column} {why}.", participant, scope))
    if (last := trials[list(columns)].max(axis=None)) < LEAST_SPANNED * scan.timing.seconds:
        topic = "The events end long before the scan does; check that they are in seconds"
        notes.append(Note(f"{topic}: the last is at {last:g} of {span}.", participant, topic=topic))
    problems.raise_any()
    return notes
