"""Check the study's settings for images, and read what they refer to."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bidsrl.core.grid import Grid
from bidsrl.core.options import Options
from bidsrl.core.problems import Problems, listing, refusal
from bidsrl.core.records import Note
from bidsrl.design.contrasts import Contrast, Modulators, list_contrasts
from bidsrl.design.defaults import choose_modulators
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.trials import Behaviour
from bidsrl.pipeline.matching import check_scans, place_region
from bidsrl.study import Study
from bidsrl.study.imaging import Glm


@dataclass(frozen=True)
class FirstLevel:
    name: str
    settings: Glm
    modulators: Modulators
    contrasts: list[Contrast]


@dataclass(frozen=True)
class Imaging:
    glms: list[FirstLevel] = field(default_factory=list)
    scans: dict[str, list[Scan]] = field(default_factory=dict)  # by participant
    regions: dict[str, tuple[np.ndarray, Grid]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


def plan_imaging(
    options: Options, study: Study, beside_study: Path, derivatives: Path, behaviour: Behaviour, found: list[Scan]
) -> Imaging:
    problems, scans, regions, glms, notes = Problems(), dict[str, list[Scan]](), {}, [], []
    for scan in found:
        scans.setdefault(scan.run.participant, []).append(scan)
    with problems.collect():
        glms = _first_levels(study, behaviour)
    with problems.collect():
        notes = check_scans(scans, behaviour)
    for name, region in study.regions.items() if scans else ():
        with problems.collect():
            regions[name] = place_region(beside_study / region.mask, scans)
    problems.raise_any()
    return Imaging(glms, scans, regions, notes)


def _first_levels(study: Study, behaviour: Behaviour) -> list[FirstLevel]:
    glms = []
    for name, settings in study.glm.items():
        modulators = choose_modulators(settings.modulators, behaviour.roles.events, behaviour.model)
        contrasts = list_contrasts(modulators, behaviour.conditions)
        counts = Counter(contrast.label.casefold() for contrast in contrasts)
        if repeated := [label for label, count in counts.items() if count > 1]:
            raise refusal(f"Two contrasts would be labelled {listing(repeated)}.", "Rename an event or condition.")
        glms.append(FirstLevel(name, settings, modulators, contrasts))
    return glms
