"""Step: the table of measures, a row per participant."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.names import snake_case
from bidsrl.core.problems import Problems, listing
from bidsrl.core.records import Note
from bidsrl.fitting.descriptives import fit_over_chance, reversal_indices
from bidsrl.inputs.freesurfer import (
    ESSENTIAL,
    VOLUMES,
    find_freesurfer,
    is_volume_table,
    read_volume_table,
    read_volumes,
)
from bidsrl.inputs.phenotype import Source, join, phenotype_files, read_phenotype, set_apart
from bidsrl.models.lanes import LEARNER
from bidsrl.pipeline.analyses import tested_columns
from bidsrl.pipeline.plan import EVERYTHING, Plan
from bidsrl.pipeline.regression_plan import named_columns

log = logging.getLogger(__name__)

MODEL_FIT = "model_fit"
REVERSAL = {
    "discrimination_acquisition": "In acquisition, the mean response to the reinforced cue less the other's.",
    "discrimination_reversal": "The same difference, in reversal.",
    "reversal_index": "discrimination_acquisition less discrimination_reversal.",
}


@dataclass(frozen=True)
class Known:
    """The measures that do not depend on the fit."""

    sources: list[Source]
    table: pd.DataFrame  # also of those who were left out
    notes: list[Note]


def used_columns(plan: Plan) -> list[str]:
    return list(dict.fromkeys([*tested_columns(plan.study), *named_columns(plan.study.regressions)]))


def read_known(plan: Plan) -> Known:
    root, used = plan.options.bids_dir, used_columns(plan)
    files = phenotype_files(root) + [
        plan.study_file.parent / name for name in plan.study.measures.tables if plan.study_file
    ]
    problems, supplied, computed, notes = Problems(), [], [], list[Note]()
    everyone = plan.behaviour.sessions(root)
    for file in files:
        with problems.collect():
            if is_volume_table(file):
                volumes, own = read_volume_table(file, plan.participants, everyone)
                computed.append(Source(file, volumes, _describe_volumes(volumes)))
                notes += own
            else:
                supplied.append(read_phenotype(file, everyone, used))
    if folder := find_freesurfer(plan.options, plan.derivatives):
        with problems.collect():
            volumes, own = read_volumes(folder, plan.participants, everyone)
            computed.append(Source(folder, volumes, _describe_volumes(volumes)))
            notes += own
    problems.raise_any()
    # One source may have those whom another lacks.
    measured = {name for source in computed for name in source.table.index}
    notes = [note for note in notes if note.excluded_from != VOLUMES or note.participant not in measured]
    if plan.derivatives and plan.imaging.scans:
        motion = {
            participant: np.nanmean(np.concatenate([scan.confounds.displacement for scan in scans]))
            for participant, scans in plan.imaging.scans.items()
        }
        description = {"head_motion": "The mean framewise displacement over all volumes, in mm."}
        computed.append(Source(plan.derivatives, pd.DataFrame({"head_motion": motion}), description))
    if plan.behaviour.model.pavlovian and "stage" in plan.behaviour.trials:
        computed.append(Source(root, reversal_indices(plan.behaviour.trials), REVERSAL))

    strangers = {name: source.origin.name for source in reversed(supplied) for name in source.strangers}
    topic = "A table has a row, and the dataset no folder,"
    notes += [
        Note(f"{file} has a row, and the dataset no folder.", name, EVERYTHING, topic)
        for name, file in sorted(strangers.items())
    ]
    meant = [*used, *ESSENTIAL, "head_motion", *(name for source in computed for name in source.table)]
    sources = [*set_apart(supplied, meant), *computed]
    table = join(sources, list(everyone))[0]
    for name in table.filter(used).select_dtypes(exclude="number"):
        counts = table[name].value_counts().sort_index()
        log.info(f"{name} is taken as categories: {listing(f'{level} ({count})' for level, count in counts.items())}.")
    return Known(sources, table, notes)


def _describe_volumes(volumes: pd.DataFrame) -> dict[str, str]:
    icv = {"icv": "FreeSurfer's estimated total intracranial volume, in mm³."}
    return dict.fromkeys(volumes, "The structure's volume according to FreeSurfer, in mm³.") | icv


def column_names(parameters: pd.DataFrame) -> list[str]:
    """Each row's column in the measures. The session is named only if someone has several."""
    repeated = "session" in parameters and (parameters.groupby("participant_id")["session"].nunique() > 1).any()
    blank = pd.Series("", parameters.index)
    sessions = "ses_" + parameters["session"] if repeated else blank
    conditions = parameters.get("condition", blank).astype(str).fillna("")
    return list(map(snake_case, parameters["parameter"], conditions, sessions))


def fitted_names(plan: Plan) -> list[str]:
    """The columns that the fit will give."""
    model, trials, settings = plan.behaviour.model, plan.behaviour.trials, plan.study.model
    fixed = settings.fixed | ({"inverse_temperature": 1.0} if settings.two_stage else {})
    free = plan.frozen.free if plan.frozen else model.split(fixed, settings.free)[1]
    learners = trials[~trials["missed"]].filter(LEARNER).drop_duplicates()
    return [*column_names(learners.merge(pd.Series(free, name="parameter"), how="cross")), MODEL_FIT]


def fitted_columns(plan: Plan, fit: Fit) -> Source:
    names = column_names(fit.parameters)
    wide = fit.parameters.assign(name=names).pivot(index="participant_id", columns="name", values="estimate")
    descriptions = dict.fromkeys(names, f"The participant's estimate in the {fit.model} model ({fit.method}).")
    totals = fit_over_chance(fit.signals).groupby("participant_id").sum()
    table = wide[list(descriptions)].assign(**{MODEL_FIT: totals["gain"] / totals["n"]})
    descriptions[MODEL_FIT] = "The model's log-likelihood per trial, less that of chance."
    return Source(plan.options.output_dir, table, descriptions)
