"""Read and check all input, before any long work starts."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal, suggest
from bidsrl.core.records import Note, Run
from bidsrl.inputs.filters import read_filter
from bidsrl.inputs.fmriprep import Pairing, find_derivatives, find_scans
from bidsrl.inputs.inheritance import is_named
from bidsrl.inputs.layout import find_runs, without_excluded
from bidsrl.inputs.model_file import model_from_option
from bidsrl.inputs.study_file import find_study, read_study
from bidsrl.inputs.trials import Behaviour, read_trials, ready_to_fit
from bidsrl.models.model import Model
from bidsrl.models.registry import find_model
from bidsrl.outputs.dataset import check_folder
from bidsrl.outputs.saved_fit import load_current
from bidsrl.pipeline.draft import draft_study
from bidsrl.pipeline.imaging_plan import Imaging, plan_imaging
from bidsrl.pipeline.model_plan import check_settings, find_rivals, read_groups
from bidsrl.pipeline.preview import preview
from bidsrl.pipeline.regression_plan import check_syntax
from bidsrl.study import Study

log = logging.getLogger(__name__)

EVERYTHING = "everything"


@dataclass(frozen=True)
class Plan:
    options: Options
    study: Study
    study_file: Path | None
    task: str
    behaviour: Behaviour  # everyone's, whoever was asked for
    participants: list[str]  # those asked for who have trials, and no failure
    derivatives: Path | None
    imaging: Imaging
    rivals: list[Model]
    groups: pd.Series | None
    frozen: Fit | None
    notes: list[Note]
    failures: dict[str, list[Problem]]  # what is wrong with the images of those asked for, by participant


def make_plan(options: Options) -> Plan:
    root, problems = options.bids_dir, Problems()
    study_file, derivatives = find_study(root, options.study), find_derivatives(root, options.derivatives)
    beside_study = study_file.parent if study_file else root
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
            task, found, notes = find_runs(root, options.task or study.task, derivatives, study.rows.files)
            everyone = sorted({folder.name for folder in root.glob("sub-*/")})
            asked = _asked_for(options, everyone)
            runs, excluded = without_excluded(found, study.exclude, derivatives)
    if not runs:
        problems.raise_any()
        raise refusal("[exclude] leaves no run to analyse.", "Exclude fewer.", study_file)

    with problems.collect():
        inputs = filter(None, [derivatives, options.fs_subjects_dir])
        check_folder(options.output_dir, task, root, inputs, imaging=bool(derivatives))
    as_read, behaviour, pairing, imaging = None, None, Pairing(), Imaging()
    if understood:
        with problems.collect(study_file or root):
            as_read = read_trials(runs, study, model, timed=bool(derivatives))
            behaviour = ready_to_fit(as_read, study)
        if not behaviour and not study_file and any(problem.row is None for problem in problems):
            log.info(f"There is no study file. Here is a draft of one:\n\n{draft_study(root, task)}\n")
    if behaviour:
        with problems.collect(study_file):
            check_settings(study.model, behaviour, thorough=options.dry_run)
        with problems.collect(study_file):
            rivals = find_rivals(study.model, behaviour)
            groups = read_groups(study.model.groups, root, behaviour) if study.model.groups else None
            frozen = load_current(beside_study / study.model.frozen) if study.model.frozen else None
    if derivatives:
        with problems.collect():
            pairing = _pair(options, study, derivatives, task, runs, asked, behaviour)
        with problems.collect(study_file):
            if behaviour:
                imaging = plan_imaging(options, study, beside_study, derivatives, behaviour, pairing.scans)
    if options.dry_run and as_read:
        log.info(preview(as_read, pairing, asked))
    if problems or options.dry_run:
        problems += pairing.problems
    problems.raise_any()
    assert behaviour

    participants = [person for person in behaviour.participants if person in asked and person not in pairing.failures]
    notes += pairing.notes + imaging.notes + excluded + behaviour.notes + _absences(everyone, behaviour, study, task)
    if not derivatives:
        notes.insert(0, _behaviour_only(root))
    else:
        unscanned = [person for person in participants if person not in imaging.scans]
        notes += [Note("No scanned run is left.", person, "all maps") for person in unscanned]
    if pairing.scans and len(behaviour.roles.events) == 1 and not study.events:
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
        pairing.failures,
    )


def _pair(
    options: Options,
    study: Study,
    derivatives: Path,
    task: str,
    runs: list[Run],
    asked: set[str],
    behaviour: Behaviour | None,
) -> Pairing:
    """The images of those asked for. A run whose trials are all left out needs none."""
    wanted, left_out = read_filter(options.bids_filter_file), [*study.exclude.images, *study.exclude.behaviour]
    if wanted.allowed and not any(wanted.keeps(run.name, whole=False) for run in runs if run.scanned):
        raise wanted.matches_nothing()
    own = [run for run in runs if run.participant in asked and run.scanned and not is_named(run.name, left_out)]
    if behaviour:
        having = set(behaviour.participants)
        own = [run for run in own if run.participant in having]
    unused = behaviour.left_out if behaviour else set()
    confounds = {name for glm in study.glm.values() for name in glm.confounds}
    find = partial(find_scans, derivatives, task, own, options.space, excluded=left_out, wanted=wanted, unused=unused)
    pairing = find(confounds=confounds)
    # If only the study's choice of confounds fails everyone, the study file is at fault.
    if pairing.failures and not pairing.scans and find(confounds=set()).scans:
        Problems(pairing.problems).raise_any()
    return pairing


def _behaviour_only(root: Path) -> Note:
    others = listing(folder.relative_to(root) for folder in sorted(root.glob("derivatives/*[fF][mM][rR][iI][pP]rep*/")))
    hint = f" To use {others}, give it with --derivatives." if others else ""
    return Note(f"There is no derivatives/fmriprep, so this is an analysis of behaviour only.{hint}")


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
