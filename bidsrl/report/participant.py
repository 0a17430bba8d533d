"""A participant's report."""

import numpy as np
import pandas as pd

from bidsrl.core.grid import Grid
from bidsrl.core.records import Note
from bidsrl.design.matrix import Design
from bidsrl.models.model import Model
from bidsrl.report.behaviour_figures import parameter_strips, trial_by_trial
from bidsrl.report.brain_figures import slice_rows
from bidsrl.report.design_figures import motion, spectra, task_regressors
from bidsrl.report.page import Page
from bidsrl.report.regions import add_responses

SHOWN_Z = 3.09


class ParticipantPage(Page):
    def __init__(self, participant: str, task: str, notes: list[Note]) -> None:
        super().__init__()
        self.participant, self.task, self.notes = participant, task, notes

    def add_behaviour(self, trials: pd.DataFrame, model: Model, parameters: pd.DataFrame) -> None:
        section = self["Behaviour"]
        counts = f"{len(trials)} trials, {trials['missed'].sum()} of them missed"
        section.text(f"{counts}, from these runs in order: {', '.join(trials['run'].unique())}.")
        section.text(f"Model {model.name}: {model.summary}")
        first = (
            "Responses (dots) against the model's prediction (lines)"
            if model.pavlovian
            else "The probability that the model gave to each choice that was made"
        )
        caption = f"{first}, and the model's signals before each trial's update, in scaled outcome units."
        section.figure(trial_by_trial(trials, model), caption)
        caption = "This participant's estimates (orange, ± 1 SD) among everyone's (grey)."
        section.figure(parameter_strips(parameters, self.participant), caption)
        own = parameters[parameters["participant_id"] == self.participant].drop(columns=["participant_id", "model"])
        section.table(own.dropna(axis=1, how="all"), "Estimates and their SDs.")

    def add_motion(self, displacements: dict[str, np.ndarray]) -> None:
        caption = "Framewise displacement. Vertical lines separate the runs."
        self["Motion"].figure(motion(list(displacements.values())), caption)

    def add_design(self, glm: str, designs: dict[str, Design], contrasts: dict[str, pd.DataFrame]) -> None:
        """Both are by run."""
        section, prefix = self[f"GLM {glm}"], f"{self.participant}_"
        censored = sum(design.censored.sum() for design in designs.values())
        section.text(f"{censored} of {sum(len(design.table) for design in designs.values())} volumes are censored.")
        correlations = pd.concat(design.correlations for design in designs.values()).groupby(level=0, sort=False).mean()
        if len(correlations):
            caption = (
                "The convolved task regressors, each scaled to its own range, with vertical lines between the runs; "
                "and their correlations after filtering, averaged over runs."
            )
            section.figure(task_regressors(list(designs.values()), correlations), caption)
        by_contrast = {run: table.set_index("contrast")["vif"] for run, table in contrasts.items()}
        for kind, by_run in (("regressor", {run: own.vif for run, own in designs.items()}), ("contrast", by_contrast)):
            vif = pd.concat({run.removeprefix(prefix): own for run, own in by_run.items()}, axis=1)
            caption = f"Variance inflation of each {kind}, after the high-pass filter, censoring and confounds."
            section.table(vif.rename_axis(kind).reset_index(), caption)

    def add_spectra(self, glm: str, runs: list[pd.DataFrame]) -> None:
        caption = (
            "The residuals' spectrum in each run, over a sample of voxels. Whitening should leave it flat, but for "
            "the slow frequencies that the filter and the design remove."
        )
        self[f"GLM {glm}"].figure(spectra(runs), caption)

    def add_responses(self, glm: str, table: pd.DataFrame) -> None:
        add_responses(self[f"GLM {glm}"], glm, table)

    def add_maps(self, glm: str, z_maps: dict[str, np.ndarray], mean_image: np.ndarray, grid: Grid) -> None:
        caption = f"Voxels with |z| > {SHOWN_Z} (p < .001, uncorrected), over the mean image. Left is on the left."
        self[f"GLM {glm}"].figure(slice_rows(z_maps, mean_image, grid, SHOWN_Z), caption)

    def add_regions(self, means: pd.DataFrame) -> None:
        self["Regions"].table(means, "The mean effect in each region, over its voxels that have signal.")

    def render(self) -> str:
        # Notes on one topic, such as a regressor's VIF in each run, stand together.
        ordered = sorted(self.notes, key=lambda note: note.topic or "")
        flags = [str(note).removeprefix(f"{self.participant}: ") for note in ordered]
        return self.html(self.participant, f"Task {self.task}", flags)
