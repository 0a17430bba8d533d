"""Check that events and regions belong to the scans that they are paired with."""

import numpy as np

from bidsrl.core.problems import Problem, Problems, listing
from bidsrl.core.records import Note
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.trials import Behaviour

MOST_OUTSIDE = 0.1  # a larger share of onsets outside the scan means that the files do not belong together
LEAST_SPANNED = 0.6


def check_scans(scans: dict[str, list[Scan]], behaviour: Behaviour) -> list[Note]:
    problems, notes = Problems(), []
    by_run = behaviour.trials.groupby("run")
    for participant, own in scans.items():
        for scan in own:
            if not scan.grid.matches(own[0].grid):
                cause = f"It has {scan.grid}, but {own[0].bold.name} has {own[0].grid}."
                problems.append(Problem(cause, "Have fMRIPrep resample the runs to one resolution.", scan.bold))
            if scan.run.name not in behaviour.runs:
                remedy = "Add its trials, or list the run under `behaviour` in the study file's [exclude]."
                problems.append(Problem("It has no rows, but its run has images.", remedy, scan.run.file))
                continue
            trials = by_run.get_group(scan.run.name)
            span = f"the {scan.timing.seconds:g} s of {scan.bold.name}"
            for role, column in behaviour.roles.onsets.items():
                onsets = trials[role].to_numpy()
                unknown = np.isnan(onsets)
                outside = ~scan.timing.covers(onsets) & ~unknown
                if outside.sum() > max(1, MOST_OUTSIDE * len(onsets)):
                    cause = f"{column} is outside {span} in {outside.sum()} of {len(onsets)} trials."
                    remedy = "Give seconds from the first volume, or list the run under `images` in [exclude]."
                    problems.append(Problem(cause, remedy, scan.run.file, int(trials["row"][outside].iloc[0])))
                if (early := onsets < trials["onset"].shift().to_numpy()).mean() > 0.5:
                    cause = (
                        f"{column} comes before the previous trial's onset in {early.sum()} of {len(onsets)} trials."
                    )
                    remedy = "Give seconds from the first volume, not from the start of the trial."
                    problems.append(Problem(cause, remedy, scan.run.file, int(trials["row"][early].iloc[0])))
                for rows, why in ((outside, f"is outside {span}"), (unknown & ~trials["missed"], "is n/a")):
                    if rows.any():
                        scope = f"the design of {scan.run.name}, rows {listing(trials['row'][rows], len(rows))}"
                        notes.append(Note(f"Their {column} {why}.", participant, scope))
            if (last := trials[list(behaviour.roles.onsets)].max(axis=None)) < LEAST_SPANNED * scan.timing.seconds:
                topic = "The events end long before the scan does; check that they are in seconds"
                notes.append(Note(f"{topic}: the last is at {last:g} of {span}.", participant, topic=topic))
    problems.raise_any()
    return notes
