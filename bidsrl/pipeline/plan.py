"""Read and check all input, before any long work starts."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.grid import Grid
from bidsrl.core.names import snake_case
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal, suggest
from bidsrl.core.records import Note, Run
from bidsrl.design.contrasts import Contrast, Modulators, list_contrasts
from bidsrl.design.defaults import choose_modulators
from bidsrl.inputs.fmriprep import Scan, find_scans
from bidsrl.inputs.layout import find_runs, is_named, without_excluded
from bidsrl.inputs.model_file import model_from_option
from bidsrl.inputs.study_file import find_study, read_study
from bidsrl.inputs.trials import Behaviour, read_behaviour
from bidsrl.models.model import Model
from bidsrl.models.registry import find_model
from bidsrl.outputs.dataset import check_folder
from bidsrl.outputs.saved_fit import load_current
from bidsrl.pipeline.matching import check_scans, place_region
from bidsrl.pipeline.model_plan import check_settings, find_rivals, read_groups
from bidsrl.regression.formula import parse
from bidsrl.study import Glm, Study

EVERYTHING = "everything"


@dataclass(frozen=True)
class FirstLevel:
    name: str
    settings: Glm
    modulators: Modulators
    contrasts: list[Contrast]


@dataclass(frozen=True)
class Plan:
    options: Options
    study: Study
    study_file: Path | None
    task: str
    behaviour: Behaviour  # everyone's, whoever was asked for
    participants: list[str]  # those asked for who have trials
    derivatives: Path | None
    glms: list[FirstLevel]
    scans: dict[str, list[Scan]]  # by participant
    regions: dict[str, tuple[np.ndarray, Grid]]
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
    for formula in study.regressions.values():
        with problems.collect(study_file):
            parse(formula)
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
    behaviour, glms, scans, regions = None, [], dict[str, list[Scan]](), {}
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
            glms = _first_levels(study, behaviour, bool(derivatives))
        asked &= set(behaviour.participants)
    if derivatives:
        left_out = [*study.exclude.images, *study.exclude.behaviour]
        wanted = [run for run in runs if run.participant in asked and run.scanned and not is_named(run.name, left_out)]
        confounds = {name for glm in study.glm.values() for name in glm.confounds}
        with problems.collect():
            for scan in find_scans(derivatives, task, wanted, options.space, confounds, left_out):
                scans.setdefault(scan.run.participant, []).append(scan)
        with problems.collect():
            notes += check_scans(scans, behaviour) if behaviour else []
        for name, region in study.regions.items() if scans else ():
            with problems.collect():
                regions[name] = place_region(beside_study / region.mask, scans)
    problems.raise_any()
    assert behaviour

    participants = [person for person in behaviour.participants if person in asked]
    notes += excluded + behaviour.notes + _absences(everyone, behaviour, study, task)
    if not derivatives:
        notes.insert(0, Note("There is no derivatives/fmriprep, so this is an analysis of behaviour only."))
    else:
        notes += [Note("No scanned run is left.", person, "all maps") for person in participants if person not in scans]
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
        glms,
        scans,
        regions,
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


def _first_levels(study: Study, behaviour: Behaviour, imaging: bool) -> list[FirstLevel]:
    labels = [snake_case(condition).casefold() for condition in filter(None, behaviour.conditions)]
    if "" in labels or len(set(labels)) < len(labels):
        cause = f"The conditions {listing(behaviour.conditions)} do not differ in their letters and digits."
        raise refusal(cause, "Recode them under [columns], so that they can label files and columns.")
    glms = []
    for name, settings in study.glm.items() if imaging else ():
        modulators = choose_modulators(settings.modulators, behaviour.roles.events, behaviour.model)
        contrasts = list_contrasts(modulators, behaviour.conditions)
        counts = Counter(contrast.label.casefold() for contrast in contrasts)
        if repeated := [label for label, count in counts.items() if count > 1]:
            raise refusal(f"Two contrasts would be labelled {listing(repeated)}.", "Rename an event or condition.")
        glms.append(FirstLevel(name, settings, modulators, contrasts))
    return glms
