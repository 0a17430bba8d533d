"""Step: fit the hierarchy to everyone's behaviour, once."""

import logging
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress
from bidsrl.core.problems import Exit, blaming, refusal
from bidsrl.outputs import saved_fit
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.plan import Plan

log = logging.getLogger(__name__)

RERUN = "Run the participant level first, with the same study file and options."


def fit_folder(plan: Plan) -> Path:
    """Named for all that the fit depends on. Symptoms are not among it: they are not even read."""
    behaviour, settings = plan.behaviour, plan.study.model
    learned_from = ["participant_id", "session", *sorted(set(behaviour.roles.trials) - {"response_time"})]
    fixed = sorted(behaviour.model.fixed_values(settings.fixed, settings.free).items())
    options = behaviour.model.name, settings.method, fixed, settings.outcome_scale, plan.options.random_seed
    return Output.FIT.path(plan.options.output_dir, key=digest(behaviour.trials.filter(learned_from), options))


def load_fit(plan: Plan) -> Fit:
    folder = fit_folder(plan)
    if not folder.is_dir():
        cause = f"It has no fit of {plan.behaviour.model.name} to these trials, with these settings and seed."
        raise refusal(cause, RERUN, plan.options.output_dir, code=Exit.MISSING_INPUT)
    return saved_fit.load(folder, plan.behaviour.trials)


def fit_once(plan: Plan, progress: Progress) -> Fit:
    folder = fit_folder(plan)
    if not folder.is_dir():
        folder.parent.mkdir(exist_ok=True)
        # The lock only saves work: publishing is safe without it.
        lock = FileLock(Output.FIT_LOCK.path(plan.options.output_dir, key=folder.name))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another job, which is fitting the model.")
            lock.acquire()
        try:
            if not folder.is_dir():
                saved_fit.publish(folder, _fit(plan, progress), plan.behaviour.trials)
        finally:
            lock.release()
    return load_fit(plan)


def write_estimates(plan: Plan, fit: Fit) -> None:
    step = Step(plan.options.output_dir, "fit", fit_folder(plan).name)
    if not step.done:
        step.begin(provenance(plan, fit))
        step.table(Output.PARAMETERS, fit.parameters.assign(converged=fit.converged))
        step.table(Output.POPULATION, fit.population)
        step.finish()


def _fit(plan: Plan, progress: Progress) -> Fit:
    from bidsrl.fitting.fit import fit

    settings = plan.study.model
    with blaming(plan.study_file or plan.options.bids_dir):
        return fit(
            plan.behaviour.trials,
            plan.behaviour.model.name,
            settings.method,
            settings.fixed,
            settings.outcome_scale,
            plan.options.random_seed,
            free=settings.free,
            threads=plan.options.nprocs,
            progress=progress,
        )


def provenance(plan: Plan, fit: Fit) -> dict[str, Any]:
    """For the sidecar of everything that is built on the fit."""
    return {
        "LearningModel": {
            "Name": fit.model,
            "Method": plan.study.model.method,
            "Fit": fit_folder(plan).name,
            "Fixed": fit.fixed,
            "OutcomeScale": fit.outcome_scale,
            "RandomSeed": plan.options.random_seed,
            "Converged": fit.converged,
            "ConvergenceFaults": fit.convergence.faults,
        }
    }
