"""The group's report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.grid import Grid
from bidsrl.core.records import Note, summarise
from bidsrl.models.registry import find_model
from bidsrl.regression.formula import parse
from bidsrl.regression.linear import Regression
from bidsrl.report.behaviour_figures import learning_curves, parameter_strips
from bidsrl.report.brain_figures import glass_brain
from bidsrl.report.design_figures import partial_regressions
from bidsrl.report.page import Page, Section
from bidsrl.study import Group


class GroupPage(Page):
    def __init__(self, task: str, settings: Group) -> None:
        super().__init__()
        self.task, self.settings = task, settings
        self.tested: list[dict[str, object]] = []

    def add_behaviour(self, fit: Fit) -> None:
        model, section, checks = find_model(fit.model), self["Behaviour"], fit.convergence
        fixed = ", ".join(f"{name} = {value:g}" for name, value in fit.fixed.items())
        section.text(
            f"Model {fit.model}: {model.summary} It was fitted hierarchically to everyone, blind to symptoms, "
            f"with outcomes divided by {fit.outcome_scale:g}. Fixed: {fixed or 'nothing'}."
        )
        section.text(
            f"The fit {'converged' if fit.converged else 'did not converge'}: R-hat at most {checks.r_hat:.3f}, "
            f"bulk effective sample size at least {checks.ess_bulk:.0f}, and {checks.divergences} divergences "
            f"in {checks.draws} draws."
        )
        shown = "response and the model's prediction" if model.pavlovian else "probability of the choice that was made"
        section.figure(learning_curves(fit.signals, model), f"The mean {shown}, ± 1 standard error over trials.")
        section.figure(parameter_strips(fit.parameters), "Each participant's posterior mean.")
        population = fit.population.dropna(axis=1, how="all").assign(r_hat=fit.population["r_hat"].map("{:.3f}".format))
        section.table(
            population,
            "The population's mean and spread, with 95% intervals, on the link's scale: logit for parameters "
            "from 0 to 1, log for positive ones, and SDs of the response for those in its units.",
        )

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

    def add_regressions(self, formulas: Mapping[str, str], results: Mapping[str, Regression], fit: Fit) -> None:
        section = self["Regressions"]
        for name, result in results.items():
            section.heading(name)
            section.text(f"{formulas[name]}, in {len(result.outcome)} participants.")
            parameters = tuple(fit.parameters["parameter"].unique())
            if any(column.startswith(parameters) for column in parse(formulas[name]).columns):
                section.text(
                    "This is descriptive: hierarchical estimates are shrunk toward the group, which can make "
                    "a difference in one parameter show in another."
                )
            table = result.coefficients[
                ["term", "estimate", "low", "high", "standardized", "statistic", "df", "p", "vif"]
            ]
            section.table(table.rename(columns={"statistic": "t"}), "Coefficients with 95% intervals; p is two-sided.")
            if result.coefficients["vif"].notna().any():
                caption = "The outcome against each term, both adjusted for the others, with the 95% band of the line."
                section.figure(partial_regressions(result), caption)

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
