"""Read and check all input, before any long work starts."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.names import snake_case
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal, suggest
from bidsrl.core.records import Note, Run
from bidsrl.inputs.fmriprep import find_scans
from bidsrl.inputs.layout import find_runs, is_named, without_excluded
from bidsrl.inputs.model_file import model_from_option
from bidsrl.inputs.study_file import find_study, read_study
from bidsrl.inputs.trials import Behaviour, read_behaviour
from bidsrl.models.model import Model
from bidsrl.models.registry import find_model
from bidsrl.outputs.dataset import check_folder
from bidsrl.outputs.saved_fit import load_current
from bidsrl.pipeline.imaging_plan import Imaging, plan_imaging
from bidsrl.pipeline.model_plan import check_settings, find_rivals, read_groups
from bidsrl.pipeline.regression_plan import check_syntax
from bidsrl.study import Study

EVERYTHING = "everything"


@dataclass(frozen=True)
class Plan:
    options: Options
    study: Study
    study_file: Path | None
    task: str
    behaviour: Behaviour  # everyone's, whoever was asked for
    participants: list[str]  # those asked for who have trials
    derivatives: Path | None
    imaging: Imaging
    rivals: list[Model]
    groups: pd.Series | None
    frozen: Fit | None
    notes: list[Note]


def make_plan(options: Options) -> Plan:
    root, problems = options.bids_dir, Problems()
    study_file = find_study(root, options.study)
    beside_study = study_file.parent if study_file else root
    default = root / "derivatives/fmriprep"
    derivatives = options.derivatives or (default if default.exists() else None)
    study, model = Study(), None
    with problems.collect():
        study = read_study(study_file)
    readable = not problems
    with problems.collect(None if options.model else study_file):
        named = find_model(study.model.name) if study.model.name is not None and not options.model else None
        model = model_from_option(options.model) if options.model else named
    understood = not problems
    with problems.collect(study_file):
        check_syntax(study.regressions)
    runs: list[Run] = []
    if readable or not root.is_dir():
        with problems.collect(study_file):
            task, found, notes = find_runs(root, options.task or study.task)
            everyone = sorted({folder.name for folder in root.glob("sub-*/")})
            asked = _asked_for(options, everyone)
            runs, excluded = without_excluded(found, study.exclude, derivatives)
    if not runs:
        problems.raise_any()
        raise refusal("[exclude] leaves no run to analyse.", "Exclude fewer.", study_file)

    with problems.collect():
        inputs = filter(None, [derivatives, options.fs_subjects_dir])
        check_folder(options.output_dir, task, root, inputs, imaging=bool(derivatives))
    behaviour, scans, imaging = None, [], Imaging()
    with problems.collect(study_file or root):
        behaviour = read_behaviour(runs, study, model, timed=bool(derivatives)) if understood else None
    if behaviour:
        with problems.collect(study_file):
            check_settings(study.model, behaviour)
        with problems.collect(study_file):
            rivals = find_rivals(study.model, behaviour)
            groups = read_groups(study.model.groups, root, behaviour) if study.model.groups else None
            frozen = load_current(beside_study / study.model.frozen) if study.model.frozen else None
        with problems.collect(study_file):
            _check_conditions(behaviour)
        asked &= set(behaviour.participants)
    if derivatives:
        left_out = [*study.exclude.images, *study.exclude.behaviour]
        wanted = [run for run in runs if run.participant in asked and run.scanned and not is_named(run.name, left_out)]
        confounds = {name for glm in study.glm.values() for name in glm.confounds}
        with problems.collect():
            scans = find_scans(derivatives, task, wanted, options.space, confounds, left_out)
        with problems.collect(study_file):
            imaging = (
                plan_imaging(options, study, beside_study, derivatives, behaviour, scans) if behaviour else imaging
            )
    problems.raise_any()
    assert behaviour

    participants = [person for person in behaviour.participants if person in asked]
    notes += imaging.notes + excluded + behaviour.notes + _absences(everyone, behaviour, study, task)
    if not derivatives:
        notes.insert(0, Note("There is no derivatives/fmriprep, so this is an analysis of behaviour only."))
    else:
        notes += [
            Note("No scanned run is left.", person, "all maps")
            for person in participants
            if person not in imaging.scans
        ]
    if scans and len(behaviour.roles.events) == 1 and not study.events:
        notes.append(Note("There is no outcome_onset column or [events], so outcomes are modelled at `onset`."))
    return Plan(
        options,
        study,
        study_file,
        task,
        behaviour,
        participants,
        derivatives,
        imaging,
        rivals,
        groups,
        frozen,
        notes,
    )


def _absences(everyone: list[str], behaviour: Behaviour, study: Study, task: str) -> list[Note]:
    notes = []
    for person in sorted(set(everyone).difference(behaviour.participants)):
        named = is_named(person, study.exclude.behaviour)
        reason = "The study file excludes them." if named else f"No answered trial of the task {task} is left."
        notes.append(Note(reason, person, EVERYTHING, whole=True))
    return notes


def _asked_for(options: Options, everyone: list[str]) -> set[str]:
    asked = {f"sub-{label.removeprefix('sub-')}" for label in options.participant_label or everyone}
    Problems(
        Problem(f"It has no {person}.", suggest(person, everyone), options.bids_dir, code=Exit.NOTHING_MATCHED)
        for person in sorted(asked.difference(everyone))
    ).raise_any()
    return asked


def _check_conditions(behaviour: Behaviour) -> None:
    labels = [snake_case(condition).casefold() for condition in filter(None, behaviour.conditions)]
    if "" in labels or len(set(labels)) < len(labels):
        cause = f"The conditions {listing(behaviour.conditions)} do not differ in their letters and digits."
        raise refusal(cause, "Recode them under [columns], so that they can label files and columns.")
