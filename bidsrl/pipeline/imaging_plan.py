"""Check the study's settings for images, and read what they refer to."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bidsrl.core.options import Options
from bidsrl.core.problems import Problems
from bidsrl.core.records import Note
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.freesurfer import find_freesurfer
from bidsrl.inputs.segmentation import Segmentation, find_segmentation
from bidsrl.inputs.trials import Behaviour
from bidsrl.pipeline.analyses import Analysis, check_definitions, plan_analyses
from bidsrl.pipeline.glm_plan import FirstLevel, FurtherColumns, plan_glm
from bidsrl.pipeline.matching import check_scans
from bidsrl.pipeline.motion import screen_motion
from bidsrl.pipeline.region_plan import RegionReader, default_regions
from bidsrl.regions.definitions import Atlas, Functional, Region, Structures, made_from
from bidsrl.study import Study


@dataclass(frozen=True)
class Imaging:
    glms: list[FirstLevel] = field(default_factory=list)
    further: dict[str, pd.Series] = field(default_factory=dict)  # the columns that they add to the trials
    scans: dict[str, list[Scan]] = field(default_factory=dict)  # by participant
    atlases: dict[str, Atlas] = field(default_factory=dict)
    regions: dict[str, Region] = field(default_factory=dict)
    segmentations: dict[str, Segmentation] = field(default_factory=dict)  # by participant, if a region needs them
    analyses: list[Analysis] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def regions_of(self, participant: str) -> dict[str, Region]:
        """Those that the participant level can make."""
        own, functional = (made_from(self.regions, kind) for kind in (Structures, Functional))
        return {
            name: region
            for name, region in self.regions.items()
            if participant in self.scans
            and not functional[name]
            and (participant in self.segmentations or not own[name])
        }


def plan_imaging(
    options: Options, study: Study, beside_study: Path, derivatives: Path, behaviour: Behaviour, found: list[Scan]
) -> Imaging:
    problems, scans, further = Problems(), dict[str, list[Scan]](), FurtherColumns(behaviour)
    glms, atlases, regions, analyses, notes = [], {}, {}, [], []
    for name, settings in study.glm.items():
        with problems.collect(context=f"GLM {name}: "):
            glms.append(plan_glm(name, settings, further))
    if not problems:
        with problems.collect():
            analyses = plan_analyses(study, glms)
        with problems.collect():
            check_definitions(study, glms)
    for scan in found:
        scans.setdefault(scan.run.participant, []).append(scan)
    with problems.collect():
        notes = check_scans(scans, behaviour)
    if found:
        with problems.collect():
            reader = RegionReader(beside_study, found[0])
            atlases = reader.atlases(study.atlases)
            regions = reader.regions(study.regions, atlases) if study.regions else default_regions()
    problems.raise_any()
    if study.exclude.motion:
        scans, moved = screen_motion(scans, study.exclude.motion)
        notes += moved

    segmentations, freesurfer = {}, find_freesurfer(options, derivatives)
    for participant, own in scans.items() if any(made_from(regions, Structures).values()) else ():
        if segmentation := find_segmentation(own[0], derivatives, freesurfer):
            segmentations[participant] = segmentation
    if not scans or not (study.regions or segmentations):
        regions = {}
    return Imaging(glms, dict(further), scans, atlases, regions, segmentations, analyses, notes)
