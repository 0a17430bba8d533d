"""Step: the table of measures, a row per participant."""

from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.names import snake_case
from bidsrl.core.problems import Problems
from bidsrl.core.records import Note
from bidsrl.inputs.freesurfer import read_volumes
from bidsrl.inputs.phenotype import Source, phenotype_files, read_phenotype
from bidsrl.models.lanes import LEARNER
from bidsrl.pipeline.plan import Plan
from bidsrl.regression.formula import parse


def used_columns(plan: Plan) -> list[str]:
    in_formulas = [column for formula in plan.study.regressions.values() for column in parse(formula).columns]
    return list(dict.fromkeys([*plan.study.group.effects, *plan.study.group.covariates, *in_formulas]))


def input_sources(plan: Plan) -> tuple[list[Source], list[Source], list[Note]]:
    """The measures that the user supplies, and those that come from FreeSurfer and fMRIPrep."""
    files = phenotype_files(plan.options.bids_dir)
    files += [plan.study_file.parent / name for name in plan.study.measures.tables if plan.study_file]
    problems, supplied, computed, notes = Problems(), [], [], list[Note]()
    for file in files:
        with problems.collect():
            supplied.append(read_phenotype(file, plan.behaviour.participants, used_columns(plan)))
    if folder := _freesurfer_folder(plan):
        with problems.collect():
            volumes, notes = read_volumes(folder, plan.participants)
            descriptions = dict.fromkeys(volumes, "From FreeSurfer's aseg.stats, in mm³.")
            descriptions["icv"] = "FreeSurfer's estimated total intracranial volume, in mm³."
            computed.append(Source(folder, volumes, descriptions))
    problems.raise_any()
    if plan.derivatives and plan.scans:
        motion = {
            participant: np.nanmean(np.concatenate([scan.confounds.displacement for scan in scans]))
            for participant, scans in plan.scans.items()
        }
        description = {"head_motion": "The mean framewise displacement over all volumes, in mm."}
        computed.append(Source(plan.derivatives, pd.DataFrame({"head_motion": motion}), description))
    return supplied, computed, notes


def _freesurfer_folder(plan: Plan) -> Path | None:
    places = [plan.options.bids_dir / "derivatives/freesurfer"]
    places += [plan.derivatives / "sourcedata/freesurfer"] if plan.derivatives else []
    return plan.options.fs_subjects_dir or next((place for place in places if place.is_dir()), None)


def _parameter_names(table: pd.DataFrame) -> list[str]:
    """Each row's column in the measures. The session is named only if someone has several."""
    repeated = "session" in table and (table.groupby("participant_id")["session"].nunique() > 1).any()
    blank = pd.Series("", table.index)
    sessions = "ses_" + table["session"] if repeated else blank
    return list(map(snake_case, table["parameter"], table.get("condition", blank).fillna(""), sessions))


def parameter_names(plan: Plan) -> list[str]:
    """The columns that the fit will give."""
    model, trials, settings = plan.behaviour.model, plan.behaviour.trials, plan.study.model
    free = [name for name in model.parameters if name not in model.fixed_values(settings.fixed, settings.free)]
    learners = trials[~trials["missed"]].filter(LEARNER).drop_duplicates()
    return _parameter_names(learners.merge(pd.Series(free, name="parameter"), how="cross"))


def parameter_columns(plan: Plan, fit: Fit) -> Source:
    names = _parameter_names(fit.parameters)
    wide = fit.parameters.assign(name=names).pivot(index="participant_id", columns="name", values="estimate")
    description = f"The participant's posterior mean in the {fit.model} model, fitted blind to symptoms."
    return Source(plan.options.output_dir, wide[list(dict.fromkeys(names))], dict.fromkeys(names, description))
