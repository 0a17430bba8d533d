"""Step: compare the models, and test the chosen one on simulations of the study's own trials."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress, thread_pool
from bidsrl.core.records import Note
from bidsrl.models.model import Model
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.behaviour import Request, main_request
from bidsrl.pipeline.plan import Plan

TABLES = (
    Output.COMPARISON,
    Output.LIKELIHOOD_RATIOS,
    Output.RECOVERY,
    Output.RECOVERY_PAIRS,
    Output.MODEL_RECOVERY,
    Output.PREDICTIVE,
    Output.CALIBRATION,
    Output.PERFORMANCE,
)


def check_models(
    plan: Plan, fit: Fit, about: dict[str, Any], progress: Progress
) -> tuple[dict[Output, pd.DataFrame], list[Note]]:
    """The tables are read back from the output folder, where they stay until the fit or the rivals change."""
    key = digest(about, [(model.name, model.source) for model in plan.rivals])
    step = Step(plan.options.output_dir, "model_checks", key)
    if not step.done:
        step.begin(about)
        step.finish(_write_checks(plan, fit, step, progress))
    return {output: step.read(output) for output in TABLES if step.holds(output)}, step.notes


def like_main(plan: Plan, fit: Fit, model: Model, method: str, **changes: Any) -> Request:
    """Another fit, with whichever of the main one's settings apply to `model`."""
    # From the fit rather than the study file, because a frozen or two-stage fit has settings of its own.
    usually_held, usually_free = plan.behaviour.model.split({})
    applies = set(model.parameters).difference(model.name.split("+"))
    if "sensitivity" not in applies and "inverse_temperature" not in plan.study.model.fixed:
        applies.discard("inverse_temperature")  # a second stage would leave it no parameter for choice noise
    fixed = {name: value for name, value in fit.fixed.items() if name in applies and value != usually_held.get(name)}
    fixed |= {name: fit.fixed[name] for name in plan.study.model.fixed if name in applies and name in fit.fixed}
    free = [name for name in fit.free if name in applies and name not in usually_free]
    settings = {
        "method": method,
        "fixed": fixed,
        "free": free,
        "shared": [name for name in fit.shared if name in model.split(fixed, free)[1]],
        "priors": fit.priors if method == "hierarchical" else "default",
        "outcome_scale": fit.outcome_scale,
        "seed": plan.options.random_seed,
    }
    return replace(main_request(plan), model=model, settings=settings | changes)


def _write_checks(plan: Plan, fit: Fit, step: Step, progress: Progress) -> list[Note]:
    from bidsrl.fitting.comparison import Candidate, compare, likelihood_ratios
    from bidsrl.fitting.predictive import Predictor
    from bidsrl.fitting.recovery import recover_models, recover_parameters, summarise_recovery

    main, seed, candidates = plan.behaviour.model, plan.options.random_seed, {}
    for model in (main, *plan.rivals):
        sampled = None
        if fit.method == "hierarchical":
            sampled = fit if model is main else like_main(plan, fit, model, "hierarchical").fit_once(progress)
        candidates[model.name] = Candidate(model, like_main(plan, fit, model, "mle").fit_once(progress), sampled)
    compared = dict(candidates)
    if len(plan.behaviour.conditions) > 1 and set(fit.shared) != set(fit.free):
        one_set = like_main(plan, fit, main, "mle", shared=fit.free).fit_once(progress)
        compared[f"{main.name}, shared"] = Candidate(main, one_set)

    def predictions() -> dict[Output, pd.DataFrame]:
        predictor = Predictor(main, fit, seed)
        tables = {Output.PREDICTIVE: predictor.curves(), Output.CALIBRATION: predictor.calibration()}
        return tables if main.pavlovian else tables | {Output.PERFORMANCE: predictor.performance()}

    def recovery() -> dict[Output, pd.DataFrame]:
        pairs = recover_parameters(main, fit, seed)
        kept = pairs[["study", "parameter", "condition", "truth", "estimate"]]
        return {Output.RECOVERY: summarise_recovery(pairs), Output.RECOVERY_PAIRS: kept}

    work: list[Callable[[], dict[Output, pd.DataFrame]]] = [
        lambda: {Output.MODEL_RECOVERY: recover_models(candidates, seed)} if plan.rivals else {},
        lambda: {Output.COMPARISON: compare(compared), Output.LIKELIHOOD_RATIOS: likelihood_ratios(compared)},
        recovery,
        predictions,
    ]
    results: dict[Output, pd.DataFrame] = {}
    progress("Checking the model", 0, len(work))
    with thread_pool(plan.options.nprocs) as pool:
        for done, tables in enumerate(pool.map(lambda task: task(), work), 1):
            results |= tables
            progress("Checking the model", done, len(work))
    for output, table in results.items():
        if len(table) or output is Output.COMPARISON:
            step.table(output, table)

    fits = [one for candidate in compared.values() for one in (candidate.mle, candidate.hierarchical) if one]
    notes = [Note(f"In the comparison ({one.method}): {one.warning}") for one in fits if one.warning and one is not fit]
    if (counted := results[Output.COMPARISON]["n"].max()) != len(fit.fingerprints):
        lacking = len(fit.fingerprints) - (counted if counted > 0 else 0)
        notes.append(Note(f"{lacking} participant(s) have too few trials for an AICc, and are not in the comparison."))
    return notes
