"""One participant's share of the plan: all that a worker process needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.grid import Grid
from bidsrl.core.records import Note, Run
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.images import read_volume
from bidsrl.inputs.model_file import model_from_option
from bidsrl.models.model import Model
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.behaviour import fit_notes
from bidsrl.pipeline.imaging_plan import FirstLevel
from bidsrl.pipeline.plan import Plan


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
    regions: dict[str, tuple[np.ndarray, Grid]]
    notes: list[Note]

    @property
    def declared(self) -> Model:
        return model_from_option(self.model_option or self.model)

    @property
    def signals(self) -> tuple[str, ...]:
        return self.declared.signals

    def step(self, name: str, *also: object) -> Step:
        """Keyed on what the maps are made from, and on anything else that the step reads."""
        images = [(scan.bold, scan.mask, scan.confounds_file, scan.timing) for scan in self.scans]
        glms = [(glm.name, glm.settings, glm.modulators) for glm in self.glms if self.scans]
        space = self.scans[0].space_entities if self.scans else None
        key = digest(self.provenance, self.trials, glms, images, also)
        names = {"participant": self.participant, "task": self.task, "space": space}
        return Step(self.output_dir, f"{self.participant}_{name}", key, **names)


def make_jobs(plan: Plan, fit: Fit, about: dict[str, Any]) -> Iterator[Job]:
    by_participant, notes = fit.signals.groupby("participant_id"), fit_notes(plan, fit) + plan.notes
    for participant in plan.participants:
        trials = by_participant.get_group(participant)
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
            glms=plan.imaging.glms,
            scans=plan.imaging.scans.get(participant, []),
            regions=plan.imaging.regions,
            notes=[note for note in notes if note.participant in (None, participant)],
        )


def read_map(maps: Step, glm: str, contrast: str, stat: str = "effect") -> np.ndarray | None:
    """None if the participant has no such map."""
    names = {"glm": glm, "contrast": contrast, "stat": stat}
    return read_volume(maps.path(Output.MAP, **names))[0] if maps.holds(Output.MAP, **names) else None


def read_mean_image(maps: Step, glm: str) -> np.ndarray:
    return read_volume(maps.path(Output.MEAN_IMAGE, glm=glm))[0]
