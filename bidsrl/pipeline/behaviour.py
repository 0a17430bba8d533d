"""Step: fit a model to everyone's behaviour, once."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress
from bidsrl.core.problems import Exit, blaming, refusal
from bidsrl.core.records import Note
from bidsrl.fitting.descriptives import ABOVE_CHANCE, fit_over_chance
from bidsrl.models.lanes import learned_from
from bidsrl.models.model import Model
from bidsrl.outputs import saved_fit
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.fit_lock import turn_to_fit
from bidsrl.pipeline.plan import Plan

RERUN = "Run the participant level first, with the same study file and options."


@dataclass(frozen=True)
class Request:
    """A fit that the study needs. `settings` are keyword arguments of `bidsrl.fit`."""

    plan: Plan
    model: Model
    trials: pd.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """Named for all that the fit depends on."""
        settings = {name: value for name, value in sorted(self.settings.items()) if value is not None}
        if frozen := settings.get("frozen"):
            # A fit under a frozen population has that population too, so a folder may freeze itself.
            settings["frozen"] = frozen.population[["parameter", "condition", "term", "estimate"]].astype(str)
        for name in {"effects", "groups"}.intersection(settings):
            settings[name] = settings[name].reset_index()
        key = digest(self.trials[learned_from(self.trials)], self.model.name, self.model.source, settings)
        return Output.FIT.path(self.plan.options.output_dir, key=key)

    def load(self) -> Fit:
        if not (folder := self.folder).is_dir():
            cause = f"It has no fit of {self.model.name} to these trials, with these settings and seed."
            raise refusal(cause, RERUN, self.plan.options.output_dir, code=Exit.MISSING_INPUT)
        return saved_fit.load(folder, self.trials)

    def fit_once(self, progress: Progress) -> Fit:
        if not (folder := self.folder).is_dir():
            folder.parent.mkdir(exist_ok=True)
            with turn_to_fit(Output.FIT_LOCK.path(self.plan.options.output_dir, key=folder.name), folder):
                if not folder.is_dir():
                    saved_fit.publish(folder, self._fit(progress), self.trials)
        return saved_fit.load(folder, self.trials)

    def _fit(self, progress: Progress) -> Fit:
        from bidsrl.fitting.fit import fit

        with blaming(self.plan.study_file or self.plan.options.bids_dir):
            return fit(
                self.trials,
                self.model,
                **self.settings,
                threads=self.plan.options.nprocs,
                progress=progress,
                warn=False,
            )


def main_request(plan: Plan) -> Request:
    """The fit that feeds the regressors. No symptom is among its settings, unless the study asks for `groups`."""
    settings = plan.study.model.model_dump(exclude={"name", "compare"})
    settings |= {"seed": plan.options.random_seed, "groups": plan.groups, "frozen": plan.frozen}
    return Request(plan, plan.behaviour.model, plan.behaviour.trials, settings)


def estimates_step(plan: Plan, about: dict[str, Any]) -> Step:
    return Step(plan.options.output_dir, saved_fit.CURRENT, about["LearningModel"]["Fit"])


def write_estimates(plan: Plan, fit: Fit, about: dict[str, Any]) -> None:
    if not (step := estimates_step(plan, about)).done:
        step.begin(about)
        step.table(Output.PARAMETERS, fit.parameters.assign(converged=fit.converged))
        step.table(Output.POPULATION, fit.population)
        step.finish()


def provenance(plan: Plan, fit: Fit) -> dict[str, Any]:
    """For the sidecar of everything that is built on the fit."""
    return {
        "LearningModel": {
            "Name": fit.model,
            "Method": fit.method,
            "Fit": main_request(plan).folder.name,
            "Fixed": fit.fixed,
            "Shared": fit.shared,
            "Priors": fit.priors,
            "Frozen": bool(plan.frozen),
            "Groups": plan.study.model.groups,
            "OutcomeScale": fit.outcome_scale,
            "RandomSeed": plan.options.random_seed,
            "Converged": fit.converged,
            "ConvergenceFaults": fit.faults,
        }
    }


def fit_notes(plan: Plan, fit: Fit) -> list[Note]:
    notes = [Note(fit.warning)] if fit.warning else []
    if column := plan.study.model.groups:
        text = f"Each {column} has its own population. That pulls the groups' estimates and regressors apart"
        notes.append(Note(f"{text}, so no difference between them is evidence of a real one."))
    gains = fit_over_chance(fit.signals)["gain"]
    for person, condition in gains.index[gains < ABOVE_CHANCE]:
        topic = f"The model predicts {condition or 'the'} trials no better than chance"
        notes.append(Note(f"{topic}.", person, topic=topic))
    return notes
