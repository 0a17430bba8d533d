"""Plant effects on a study's trials, and write them as fMRIPrep and FreeSurfer would."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from nibabel import Nifti1Image

from bidsrl.core.machine import Progress, thread_pool
from bidsrl.core.records import Run
from bidsrl.design.contrasts import Contrast, list_contrasts
from bidsrl.design.convolve import Timing
from bidsrl.design.defaults import default_modulators
from bidsrl.design.matrix import task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Event, Task
from bidsrl.inputs.trials import Behaviour
from bidsrl.outputs.writing import sidecar_of, write_bytes, write_image, write_json, write_table
from bidsrl.simulate.brain import Brain
from bidsrl.simulate.cohort import aseg_stats

SPACE = "MNI152NLin2009cAsym"
REPETITION_TIME, START_TIME = 2.0, 0.98
AMYGDALA, STRIATUM, HIPPOCAMPUS = (25.0, -6.0, -17.0), (-15.0, 9.0, -2.0), (27.0, -26.0, -11.0)
INSULA, CINGULATE, VISUAL_CORTEX = (-40.0, 20.0, 3.0), (0.0, 24.0, 33.0), (0.0, -81.0, 3.0)
# FreeSurfer's label, centre and radius, on the left and then on the right.
STRUCTURES = [((18, 54), AMYGDALA, 8), ((11, 50), STRIATUM, 10), ((17, 53), HIPPOCAMPUS, 9)]
FWHM = 16  # mm
SCATTER = 0.35  # the SD of everyone's own smooth pattern in every contrast


class Planted(NamedTuple):
    """At the peak, a participant's effect is mean + slope × their `activity`."""

    contrast: str
    peak: tuple[float, float, float]
    mean: float
    slope: float = 0.0
    per_unit: bool = False  # whether that is multiplied by their signal's SD over everyone's mean SD


class Coding(NamedTuple):
    """What the brain follows, besides the events themselves. The first effect is the right amygdala's."""

    effects: list[Planted]
    sign: int  # of the effect of `activity` on symptoms


@dataclass(frozen=True)
class Scanner:
    root: Path
    brain: Brain
    behaviour: Behaviour
    coding: Coding

    @cached_property
    def task(self) -> Task:
        events = self.behaviour.roles.events
        modulators = default_modulators(events, self.behaviour.model)
        return Task(tuple(Event(name, {signal: signal for signal in modulators.get(name, ())}) for name in events))

    @cached_property
    def contrasts(self) -> list[Contrast]:
        return list_contrasts(self.task, self.behaviour.trials, {})

    @property
    def planted(self) -> list[Planted]:
        events = (Planted(event.label, VISUAL_CORTEX, 10.0) for event in self.contrasts if not event.signal)
        return [*self.coding.effects, *events]

    @property
    def null_contrasts(self) -> list[str]:
        """Not those that share a planted modulator's event: an imperfect fit leaks its effect into them."""
        labels = {planted.contrast for planted in self.planted}
        modulators = [contrast for contrast in self.contrasts if contrast.signal]
        occupied = {contrast.regressors[0][:2] for contrast in modulators if contrast.label in labels}
        return [contrast.label for contrast in modulators if contrast.regressors[0][:2] not in occupied]

    def scan_all(
        self, signals: pd.DataFrame, cohort: pd.DataFrame, random: np.random.Generator, progress: Progress
    ) -> None:
        peaks = pd.DataFrame([self._peaks(planted, signals, cohort) for planted in self.planted])

        def scan(participant: str, own: np.random.Generator) -> None:
            trials = signals[signals["participant_id"] == participant]
            self._scan(trials, cohort.loc[participant], peaks[participant], own)

        with thread_pool(None) as pool:
            for done, _ in enumerate(pool.map(scan, cohort.index, random.spawn(len(cohort))), 1):
                progress("Simulating images", done, len(cohort))

    def _peaks(self, planted: Planted, signals: pd.DataFrame, cohort: pd.DataFrame) -> pd.Series:
        """Each participant's effect at the peak."""
        peaks = planted.mean + planted.slope * cohort["activity"]
        if not planted.per_unit:
            return peaks
        contrast = next(contrast for contrast in self.contrasts if contrast.label == planted.contrast)
        trials = signals[(signals["condition"] == contrast.cell.condition) & ~signals["missed"]]
        sds = trials.groupby("participant_id")[contrast.signal].std()
        return peaks * sds / sds.mean()

    def _scan(self, trials: pd.DataFrame, person: pd.Series, peaks: pd.Series, random: np.random.Generator) -> None:
        write_bytes(self.root / f"derivatives/freesurfer/{person.name}/stats/aseg.stats", aseg_stats(person).encode())
        effects: dict[str, np.ndarray] = {}
        for contrast in self.contrasts:
            effect = SCATTER * self.brain.random_field(random)
            for planted, peak in zip(self.planted, peaks, strict=True):
                if planted.contrast == contrast.label:
                    effect += peak * self.brain.blob(planted.peak, FWHM)
            effects |= {regressor.name: effect for regressor in contrast.regressors}
        labels = self._segment(random.spawn(1)[0])
        heights = heights_of(trials, self.task.modulating, self.task.scale)
        for name, rows in trials.groupby("run"):
            last = np.nanmax(rows[list(self.behaviour.roles.onsets)], initial=0)
            timing = Timing(math.ceil((last + 20) / REPETITION_TIME), REPETITION_TIME, START_TIME)
            columns = pd.DataFrame(task_columns(self.task, rows, heights, timing), range(timing.volumes))
            evoked = columns.reindex(columns=list(effects), fill_value=0).to_numpy()
            if (run := self.behaviour.runs[str(name)]).scanned:
                self._write(run, labels, *self.brain.scan(evoked, np.array(list(effects.values())), timing, random))

    def _segment(self, random: np.random.Generator) -> Nifti1Image:
        """Each person's structures lie a little differently."""
        labels = np.zeros(len(self.brain.baseline), np.uint8)
        for numbers, (x, y, z), radius in STRUCTURES:
            for number, side in zip(numbers, (-1, 1), strict=True):
                labels[self.brain.distance(random.normal([side * abs(x), y, z], 1)) <= radius] = number
        return self.brain.image(labels)

    def _write(self, run: Run, labels: Nifti1Image, bold: Nifti1Image, confounds: pd.DataFrame) -> None:
        folder = self.root / "derivatives/fmriprep" / run.folder
        image = folder / f"{run.name}_space-{SPACE}_desc-preproc_bold.nii.gz"
        write_image(image, bold)
        timing = {"RepetitionTime": REPETITION_TIME, "SliceTimingCorrected": True, "StartTime": START_TIME}
        write_json(sidecar_of(image), timing | {"SkullStripped": True})
        write_image(folder / f"{run.name}_space-{SPACE}_desc-brain_mask.nii.gz", self.brain.image(True))
        write_image(folder / f"{run.name}_space-{SPACE}_desc-aseg_dseg.nii.gz", labels)
        write_table(folder / f"{run.name}_desc-confounds_timeseries.tsv", confounds)
