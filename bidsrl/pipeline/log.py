"""Tell the user how the input was understood, and what needs attention."""

import logging
from collections.abc import Iterable

from bidsrl.core.problems import listing
from bidsrl.core.records import Note, summarise
from bidsrl.pipeline.plan import Plan

log = logging.getLogger(__name__)

MOST_LABELS = 12


def log_plan(plan: Plan) -> None:
    behaviour = plan.behaviour
    trials = behaviour.trials
    outcomes = trials.loc[~trials["missed"], "outcome"]
    scale = (plan.frozen or plan.study.model).outcome_scale or outcomes.abs().max()
    counts = f"{len(behaviour.participants)} participants, {len(trials)} trials, {trials['missed'].sum()} missed"
    log.info(f"Task {plan.task}: {counts}. Model: {behaviour.model.name}.")
    columns = behaviour.roles.trials | (behaviour.roles.onsets if plan.imaging.scans else {})
    log.info("Columns: " + ", ".join(f"{role} = {column}" for role, column in columns.items()) + ".")
    for role in trials.filter(["condition", "cue", "choice"]):
        if len(counts := trials[role].value_counts().sort_index()) <= MOST_LABELS:
            log.info(f"Trials by {role}: {listing(f'{label} ({count})' for label, count in counts.items())}.")
    log.info(f"Outcomes run from {outcomes.min():g} to {outcomes.max():g}, and are divided by {scale:g}.")
    if len(counts := outcomes.value_counts().sort_index()) <= MOST_LABELS:
        log.info(f"Trials by outcome: {listing(f'{value:g} ({count})' for value, count in counts.items())}.")
    restarts = [name for name in ("session", "block") if name in trials]
    if restarts or len(behaviour.runs) > len(behaviour.participants):
        again = f"restart with each {' and '.join(restarts)}, and otherwise " if restarts else ""
        log.info(f"Learned values {again}carry over from run to run.")
    if scans := [scan for own in plan.imaging.scans.values() for scan in own]:
        log.info(f"Images: {len(scans)} runs of {len(plan.imaging.scans)} participants, in {scans[0].space_entities}.")
        for glm in plan.imaging.glms:
            log.info(f"GLM {glm.name}: {listing((contrast.label for contrast in glm.contrasts), 50)}.")
    log_notes(plan.notes)
    if plan.failures:
        log.warning(f"The images of {listing(plan.failures)} cannot be used. The others go on.")


def log_notes(notes: Iterable[Note]) -> None:
    for line in summarise(notes):
        log.warning(line)
