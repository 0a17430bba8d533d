"""A participant's report."""

import numpy as np
import pandas as pd

from bidsrl.core.algebra import HIGH_VIF
from bidsrl.core.grid import Grid
from bidsrl.core.records import Note
from bidsrl.design.matrix import MISSED, Design, pooled_vif
from bidsrl.inputs.segmentation import STRUCTURES
from bidsrl.models.model import Model
from bidsrl.report import behaviour_figures, brain_figures, design_figures
from bidsrl.report.flags import participant_flags
from bidsrl.report.look import counted
from bidsrl.report.page import Page
from bidsrl.report.regions import add_responses
from bidsrl.report.volumes import Backdrop, Volume

SHOWN_Z, BRIGHTEST_Z, MOST_REGIONS = 3.09, 8.0, 24
GLANCE = "At a glance"
HIGH_IN_A_RUN = f"Above {HIGH_VIF} is high, though a run with few such trials counts for little."


class ParticipantPage(Page):
    def __init__(self, participant: str, task: str, notes: list[Note]) -> None:
        super().__init__(GLANCE)
        self.participant, self.task, self.notes = participant, task, notes
        self.checks: dict[str, str] = {}

    def add_behaviour(self, trials: pd.DataFrame, model: Model, parameters: pd.DataFrame, converged: bool) -> None:
        section = self["Behaviour"]
        self.checks["The model's fit"] = "converged" if converged else "did not converge"
        self.checks["Trials"] = f"{len(trials)}, with {trials['missed'].sum()} missed or left out"
        section.text(f"Model {model.name}: {model.summary}")
        section.text(f"The runs, in order: {', '.join(self._short(run) for run in trials['run'].unique())}.")
        section.figure(*behaviour_figures.against_prediction(trials, model))
        caption = (
            f"The model's signals for the {'cue shown' if model.pavlovian else 'option chosen'}, before each trial's "
            "update. Values and errors are in units of the scaled outcome. Learning restarts at any vertical line."
        )
        section.figure(behaviour_figures.signals_over_trials(trials, model), caption)
        caption = "This participant's estimates (orange, ± 1 SD) among everyone's (grey)."
        section.figure(behaviour_figures.parameter_strips(parameters, self.participant), caption)
        own = parameters[parameters["participant_id"] == self.participant].drop(columns=["participant_id", "model"])
        section.table(own.dropna(axis=1, how="all"), "Estimates and their SDs.")

    def _short(self, run: str) -> str:
        return run.removeprefix(f"{self.participant}_").replace(f"task-{self.task}_", "")

    def add_motion(self, displacements: list[np.ndarray], censored_above: list[float]) -> None:
        every, limits = np.concatenate(displacements), sorted(set(filter(np.isfinite, censored_above)))
        self.checks["Framewise displacement"] = f"mean {np.nanmean(every):.2f} mm, largest {np.nanmax(every):.2f} mm"
        caption = "Framewise displacement. Any vertical lines separate the runs."
        caption += " Volumes above an orange line are censored." if limits else ""
        self["Motion"].figure(design_figures.motion(displacements, limits), caption)

    def add_design(self, glm: str, designs: dict[str, Design], contrasts: dict[str, pd.DataFrame]) -> None:
        """Both are by run."""
        section, censored = self[f"GLM {glm}"], np.concatenate([design.censored for design in designs.values()])
        check = f"{censored.sum()} of {counted(len(censored), 'volume')} censored"
        vif = self._by_run({run: design.vif for run, design in designs.items()})
        pooled = pooled_vif(designs.values()).filter(regex=f"^(?!{MISSED})")
        if len(pooled):
            check += f"; largest VIF of a regressor over all runs {pooled.max():.1f} ({pooled.idxmax()})"
        self.checks[f"GLM {glm}"] = check
        if vif.empty:
            return
        caption = "The convolved task regressors, each scaled to its own range. Any vertical lines separate the runs."
        section.figure(design_figures.task_regressors(list(designs.values()), list(vif.index)), caption)
        correlations = pd.concat(design.correlations for design in designs.values()).groupby(level=0, sort=False).mean()
        caption = "Their correlations after filtering, averaged over runs: orange is positive, and blue negative."
        section.figure(design_figures.correlation_matrix(correlations), caption)
        of_contrasts = self._by_run({run: table.set_index("contrast")["vif"] for run, table in contrasts.items()})
        for kind, table in (("regressor", vif), ("contrast", of_contrasts)):
            caption = f"The variance inflation factor (VIF) of each {kind}, after the filter, censoring and confounds."
            section.table(table.rename_axis(kind).reset_index(), f"{caption} {HIGH_IN_A_RUN}")

    def _by_run(self, columns: dict[str, pd.Series]) -> pd.DataFrame:
        return pd.concat({self._short(run): own for run, own in columns.items()}, axis=1)

    def add_spectra(self, glm: str, runs: list[pd.DataFrame]) -> None:
        caption = (
            "The residuals' spectrum in each run, over a sample of voxels. Whitening should leave it flat, but for "
            "the slow frequencies that the filter and the design remove."
        )
        self[f"GLM {glm}"].figure(design_figures.spectra(runs), caption)

    def add_responses(self, glm: str, table: pd.DataFrame) -> None:
        add_responses(self[f"GLM {glm}"], glm, table)

    def add_maps(self, glm: str, z_maps: dict[str, np.ndarray], backdrop: Backdrop) -> None:
        shown = {name: Volume(z * (np.abs(z) > SHOWN_Z), backdrop.grid) for name, z in z_maps.items()}
        levels = brain_figures.axial_levels(backdrop.box)
        caption = (
            f"Voxels with |z| > {SHOWN_Z} (p < .001 in each direction, uncorrected), over {backdrop.name}. "
            "Left is on the left."
        )
        self[f"GLM {glm}"].figure(
            brain_figures.slice_rows(shown, backdrop, levels, (SHOWN_Z, BRIGHTEST_Z), "z"), caption
        )

    def add_outlines(
        self, regions: dict[str, np.ndarray], segmentation: np.ndarray | None, grid: Grid, backdrop: Backdrop
    ) -> None:
        section = self["Regions"]
        if shown := dict([(name, voxels) for name, voxels in regions.items() if len(voxels)][:MOST_REGIONS]):
            caption = f"Each region's outline on {backdrop.name}. Left is on the left."
            caption += f" These are the first {MOST_REGIONS}." if len(regions) > MOST_REGIONS else ""
            section.figure(brain_figures.region_outlines(shown, grid, backdrop), caption)
        if segmentation is not None and len(deep := np.flatnonzero(np.isin(segmentation, list(STRUCTURES)))):
            caption = (
                f"The borders of this participant's own segmentation, as carried into the maps' space, on "
                f"{backdrop.name}. They should follow the anatomy."
            )
            section.figure(brain_figures.label_outlines(Volume(segmentation, grid), deep, backdrop), caption)

    def add_regions(self, means: pd.DataFrame) -> None:
        section, worst = self["Regions"], means.loc[means["coverage"].idxmin()]
        self.checks["Least covered region"] = f"{worst['region']}, {worst['coverage']:.0%} of which has signal"
        quality = means.drop(columns=["contrast", "mean"]).drop_duplicates(["region", "glm"])
        caption = "The voxels with signal, and their share of the region. Intensity is relative to the brain's median."
        section.table(quality.rename(columns={"tsnr": "tSNR", "relative_intensity": "intensity"}), caption)
        wide = pd.DataFrame(
            {name: rows.set_index(["glm", "contrast"])["mean"] for name, rows in means.groupby("region", sort=False)}
        )
        section.table(
            wide.reset_index(allow_duplicates=True),
            "Each region's mean effect, as a coefficient of the regressor. For an impulse, a coefficient of 1 is a "
            "response that peaks at 0.21% of the signal.",
        )

    def render(self) -> str:
        if self.checks:
            checks = pd.DataFrame(self.checks.items(), columns=["check", "result"])
            self[GLANCE].table(checks, "The sections below have the detail.")
        return self.html(self.participant, f"Task {self.task}", participant_flags(self.participant, self.notes))
