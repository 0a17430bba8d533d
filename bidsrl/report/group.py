"""The group's report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.grid import Grid
from bidsrl.core.records import Note, summarise
from bidsrl.report.brain_figures import glass_brain
from bidsrl.report.model import ModelPage
from bidsrl.report.page import Section
from bidsrl.study.imaging import Group


class GroupPage(ModelPage):
    def __init__(self, task: str, settings: Group) -> None:
        super().__init__()
        self.task, self.settings = task, settings
        self.tested: list[dict[str, object]] = []

    def add_map(
        self,
        glm: str,
        contrast: str,
        effect: str,
        clusters: pd.DataFrame,
        surviving: np.ndarray,
        grid: Grid,
        about: Mapping[str, Any],
    ) -> None:
        section, passed = self["Brain maps"], clusters[["q_fdr", "p_permutation"]] <= self.settings.alpha
        self.tested.append(
            {"glm": glm, "contrast": contrast, "effect": effect, "n": len(about["Participants"])}
            | {"clusters": len(clusters), "pass FDR": passed["q_fdr"].sum()}
            | ({"pass permutation": passed["p_permutation"].sum()} if self.settings.permutations else {})
        )
        if not passed.any(axis=None):
            return
        section.heading(f"{contrast}: {effect} (GLM {glm})")
        caption = f"Clusters that pass either correction. Red means that {about['PositiveMeans']}."
        section.figure(glass_brain(surviving, grid), caption)
        caption = "Sizes are in voxels and peaks in mm. group/clusters.tsv also lists those that do not pass."
        if self.settings.permutations and (passed["q_fdr"] != passed["p_permutation"]).any():
            caption += " The two corrections disagree here; permutation assumes less."
        section.table(clusters[passed.any(axis=1)].dropna(axis=1, how="all"), caption)

    def add_regions(self, quality: pd.DataFrame) -> None:
        caption = "Each eigenvariate is taken across participants, over the voxels that have signal in everyone."
        self["Regions"].table(quality.drop(columns=["region", "glm", "contrast"]), caption)

    def render(self, notes: list[Note], participants: int, scanned: int) -> str:
        if self.tested:
            self["Brain maps"][:0] = self._overview()
        if excluded := [note for note in notes if note.excluded_from]:
            rows = [(note.participant, note.excluded_from, note.text) for note in excluded]
            table = pd.DataFrame(rows, columns=["participant", "left out of", "reason"])
            self["Exclusions"].table(table, "As in group/exclusions.tsv.")
        flagged = sorted((note for note in notes if not note.excluded_from), key=lambda note: bool(note.participant))
        flags = summarise(flagged)
        if people := {note.participant for note in excluded}:
            flags.insert(0, f"{len(people)} participant(s) were left out of all or part of it: see Exclusions.")
        return self.html("Group report", f"Task {self.task}: {participants} participants, {scanned} with images", flags)

    def _overview(self) -> Section:
        settings, overview = self.settings, Section()
        directions = "in each direction" if settings.direction == "both" else f"in the {settings.direction} direction"
        permuted = (
            f", and cluster mass by up to {settings.permutations:,} permutations" if settings.permutations else ""
        )
        overview.text(
            f"Clusters were formed at one-sided p < {settings.cluster_forming_p:g} {directions}, and tested at "
            f"{settings.alpha:g} by topological FDR{permuted}. Covariates: {', '.join(settings.covariates) or 'none'}."
        )
        overview.text(
            f"{len(self.tested)} maps were tested, so some may show a cluster by chance; p_family corrects for that. "
            "Where a GLM has both the outcome and the prediction error, the prediction error's map tests the "
            "expectation that is subtracted from the outcome."
        )
        overview.table(pd.DataFrame(self.tested), "Every map that was tested. Those with a surviving cluster follow.")
        return overview
