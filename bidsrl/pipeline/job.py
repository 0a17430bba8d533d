"""One participant's share of the plan: all that a worker process needs, and the steps that it runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.grid import Grid
from bidsrl.core.problems import refusal
from bidsrl.core.records import Note, Run
from bidsrl.design.task import OF_GROUP
from bidsrl.design.units import SignalSizes, signal_sds
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.images import read_volume
from bidsrl.inputs.model_file import model_from_option
from bidsrl.inputs.scan import find_anatomical
from bidsrl.inputs.segmentation import Segmentation
from bidsrl.models.model import Model
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.behaviour import fit_notes
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.plan import Plan
from bidsrl.regions.definitions import Region

WARP_MEGABYTES = 1000


@dataclass(frozen=True)
class Steps:
    """Each is keyed on its own settings, and on what it reads."""

    modulators: Step
    segmentation: Step | None
    maps: dict[str, Step]  # by GLM
    series: dict[str, Step]
    summary: Step

    @property
    def results(self) -> list[Step]:
        """All but the summary of them."""
        return list(filter(None, [self.modulators, self.segmentation, *self.maps.values(), *self.series.values()]))

    @property
    def notes(self) -> list[Note]:
        return [note for step in self.results for note in step.notes]

    def __iter__(self) -> Iterator[Step]:
        return iter([*self.results, self.summary])


@dataclass(frozen=True)
class Job:
    participant: str
    task: str
    output_dir: Path
    work_dir: Path | None
    runs: list[Run]
    trials: pd.DataFrame  # with the model's signals
    model: str
    model_option: str | None  # a worker process must load a user's model for itself
    parameters: pd.DataFrame  # everyone's
    provenance: dict[str, Any]
    glms: list[FirstLevel]
    scans: list[Scan]
    regions: dict[str, Region]
    segmentation: Segmentation | None
    notes: list[Note]

    @property
    def declared(self) -> Model:
        return model_from_option(self.model_option or self.model)

    @property
    def grid(self) -> Grid:
        return self.scans[0].grid

    @property
    def megabytes(self) -> int:
        """About the peak of a process that runs it: libraries, each run's estimates, and any warp."""
        estimates = sum(len(glm.contrasts) + 4 for glm in self.glms) * (len(self.scans) + 4)
        images = 1.5e-6 * estimates * np.prod(self.grid.shape) if self.scans else 0
        return round(250 + images + (WARP_MEGABYTES if self.segmentation and self.segmentation.transforms else 0))

    @cached_property
    def signal_sizes(self) -> dict[str, SignalSizes]:
        """By GLM."""
        return {glm.name: SignalSizes(signal_sds(glm.task, self.trials), glm.task.scale == "z") for glm in self.glms}

    @cached_property
    def steps(self) -> Steps:
        space = self.scans[0].space_entities if self.scans else None
        images = [(scan.bold, scan.mask, scan.confounds_file, scan.timing) for scan in self.scans]

        def step(name: str, *inputs: object, **entities: str) -> Step:
            key, names = digest(self.provenance, inputs), {"participant": self.participant, "task": self.task}
            return Step(self.output_dir, f"{self.participant}_{name}", key, **names, space=space, **entities)

        modulators = step("modulators", self.trials, [glm.task.modulating for glm in self.glms])
        segmentation = step("segmentation", self.segmentation, images) if self.segmentation else None
        regions = digest(self.regions, segmentation and segmentation.key)
        maps, series = {}, {}
        for glm in self.glms:
            confounds = [scan.confounds.members[name] for scan in self.scans for name in glm.settings.confounds]
            made_from = self.trials[glm.task.columns(self.trials)], glm, images, confounds
            maps[glm.name] = step(f"maps-{glm.name}", made_from, glm=glm.name)
            if self.regions:
                series[glm.name] = step(f"series-{glm.name}", maps[glm.name].key, regions, glm=glm.name)
        shown = regions, self.notes, [find_anatomical(scan) for scan in self.scans[:1]]
        summary = step("summary", [own.key for own in (modulators, *maps.values())], shown)
        return Steps(modulators, segmentation, maps, series, summary)

    def has_map(self, glm: str, contrast: str, stat: str = "effect") -> bool:
        return self.steps.maps[glm].holds(Output.MAP, contrast=contrast, stat=stat)

    def read_map(self, glm: str, contrast: str, stat: str = "effect") -> np.ndarray:
        return self.read_image(glm, Output.MAP, contrast=contrast, stat=stat)

    def read_image(self, glm: str, output: Output, **entities: str) -> np.ndarray:
        return read_volume(self.steps.maps[glm].path(output, **entities))[0]

    def read_segmentation(self) -> np.ndarray | None:
        """As carried onto the maps' grid."""
        step = self.steps.segmentation
        return read_volume(step.path(Output.SEGMENTATION))[0] if step else None


def make_jobs(plan: Plan, fit: Fit, about: dict[str, Any]) -> Iterator[Job]:
    imaging, notes = plan.imaging, fit_notes(plan, fit) + plan.notes
    if fit.mean_signals.empty and any(glm.settings.parameters == "group" for glm in imaging.glms):
        cause = f"At the group's mean parameters, the values of {fit.model} grow without bound."
        raise refusal(cause, "Use each participant's own parameters.", plan.study_file)
    of_group = fit.mean_signals.add_suffix(OF_GROUP)
    of_group = of_group.filter(list(dict.fromkeys(name for glm in imaging.glms for name in glm.task.modulating)))
    by_participant = fit.signals.assign(**of_group, **imaging.further).groupby("participant_id")
    for participant in plan.participants:
        trials, scans = by_participant.get_group(participant), imaging.scans.get(participant, [])
        yield Job(
            participant=participant,
            task=plan.task,
            output_dir=plan.options.output_dir,
            work_dir=plan.options.work_dir,
            runs=[plan.behaviour.runs[name] for name in trials["run"].unique()],
            trials=trials,
            model=fit.model,
            model_option=plan.options.model,
            parameters=fit.parameters,
            provenance=about,
            glms=imaging.glms if scans else [],
            scans=scans,
            regions=imaging.regions_of(participant),
            segmentation=imaging.segmentations.get(participant),
            notes=[note for note in notes if note.participant in (None, participant)],
        )
