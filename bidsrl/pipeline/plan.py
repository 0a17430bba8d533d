"""Read and check all input, before any long work starts."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsrl.core.grid import Grid
from bidsrl.core.names import snake_case
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problem, Problems, listing, refusal, suggest
from bidsrl.core.records import Note, Run
from bidsrl.design.contrasts import Contrast, Modulators, list_contrasts
from bidsrl.design.defaults import choose_modulators
from bidsrl.inputs.fmriprep import Scan, find_scans
from bidsrl.inputs.layout import find_runs, is_named, without_excluded
from bidsrl.inputs.study_file import find_study, read_study
from bidsrl.inputs.trials import Behaviour, read_behaviour
from bidsrl.models.registry import find_model
from bidsrl.outputs.dataset import check_folder
from bidsrl.pipeline.matching import check_scans, place_region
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
    notes: list[Note]


def make_plan(options: Options) -> Plan:
    root, problems = options.bids_dir, Problems()
    study_file = find_study(root, options.study)
    study, model = Study(), None
    with problems.collect():
        study = read_study(study_file)
    readable = not problems
    with problems.collect(None if options.model else study_file):
        name = options.model or study.model.name
        model = find_model(name) if name else None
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
            runs, excluded = without_excluded(found, study.exclude)
    if not runs:
        problems.raise_any()
        raise refusal("[exclude] leaves no run to analyse.", "Exclude fewer.", study_file)

    default = root / "derivatives/fmriprep"
    derivatives = options.derivatives or (default if default.exists() else None)
    with problems.collect():
        check_folder(options.output_dir, task, root, filter(None, [derivatives, options.fs_subjects_dir]))
    behaviour, glms, scans, regions = None, [], dict[str, list[Scan]](), {}
    with problems.collect(study_file or root):
        behaviour = read_behaviour(runs, study, model, timed=bool(derivatives)) if understood else None
    if behaviour:
        with problems.collect(study_file):
            behaviour.model.fixed_values(study.model.fixed, study.model.free)
        with problems.collect(study_file):
            glms = _first_levels(study, behaviour, bool(derivatives))
        asked &= set(behaviour.participants)
    if derivatives:
        wanted = [run for run in runs if run.participant in asked and run.scanned]
        wanted = [run for run in wanted if not is_named(run.name, study.exclude.images)]
        confounds = {name for glm in study.glm.values() for name in glm.confounds}
        with problems.collect():
            left_out = [*study.exclude.images, *study.exclude.behaviour]
            for scan in find_scans(derivatives, task, wanted, options.space, confounds, left_out):
                scans.setdefault(scan.run.participant, []).append(scan)
        if behaviour:
            with problems.collect():
                notes += check_scans(scans, behaviour)
        for name, region in study.regions.items() if scans and study_file else ():
            with problems.collect():
                regions[name] = place_region(study_file.parent / region.mask, scans)  # type: ignore[union-attr]
    problems.raise_any()
    assert behaviour

    if not derivatives:
        notes.append(Note("There is no derivatives/fmriprep, so this is an analysis of behaviour only."))
    elif scans and len(behaviour.roles.events) == 1 and not study.events:
        notes.append(Note("There is no outcome_onset column or [events], so outcomes are modelled at `onset`."))
    reason = f"There is no answered trial of the task {task}."
    notes += [Note(reason, person, EVERYTHING) for person in everyone if person not in behaviour.participants]
    participants = [person for person in behaviour.participants if person in asked]
    if not participants:
        raise refusal(f"For those asked for: {reason}", "Ask for others.", root, code=Exit.NOTHING_MATCHED)
    if derivatives:
        unscanned = [person for person in participants if person not in scans]
        notes += [Note("No scanned run is left.", person, "all maps") for person in unscanned]
    notes += excluded + behaviour.notes
    return Plan(options, study, study_file, task, behaviour, participants, derivatives, glms, scans, regions, notes)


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
