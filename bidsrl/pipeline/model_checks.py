"""Step: compare the models, and test the chosen one on simulations of the study's own trials."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress, thread_pool
from bidsrl.core.records import Note
from bidsrl.models.model import Model
from bidsrl.models.registry import with_perseveration
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.behaviour import Request, main_request
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.plan import Plan

if TYPE_CHECKING:
    from bidsrl.fitting.comparison import Candidate

ALL_SHARED = ", shared"  # ends the name of the model with one set of parameters for all conditions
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
    step = Step(plan.options.output_dir, "group_model_checks", key)
    if not step.done:
        step.begin(about)
        step.finish(_write_checks(plan, fit, step, progress))
    return {output: step.read(output) for output in TABLES if step.holds(output)}, step.notes


def like_main(plan: Plan, fit: Fit, model: Model, method: str, **changes: Any) -> Request:
    """Another fit, with whichever of the main one's settings apply to `model`."""
    # From the fit rather than the study file, because a frozen or two-stage fit has settings of its own.
    usually_held, usually_free = plan.behaviour.model.split({})
    applies = set(model.parameters).difference(model.name.split("+"))
    if "sensitivity" not in model.parameters and "inverse_temperature" not in plan.study.model.fixed:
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


def model_for_effects(plan: Plan, fit: Fit, progress: Progress) -> Model:
    """The study's model, with perseveration added if the evidence is for that."""
    main = plan.behaviour.model
    rival = with_perseveration(main, fit.fixed, fit.free)
    if rival is None:
        return main
    requests = [like_main(plan, fit, model, "map") for model in (main, rival)]
    key = digest([request.folder.name for request in requests])
    step = Step(plan.options.output_dir, "group_perseveration", key)
    if not step.done:
        from bidsrl.fitting.evidence import is_needed, log_evidence

        step.begin({})
        plain, habitual = (
            log_evidence(request.model, request.fit_once(progress), plan.options.random_seed) for request in requests
        )
        step.finish(kept={"verdict": pd.DataFrame({"needed": [is_needed(habitual, plain)]})})
    return rival if step.kept("verdict")["needed"].item() else main


def parameter_terms(plan: Plan, fit: Fit, progress: Progress) -> ParameterTerms:
    """What stands for the parameters in tests. It allows for perseveration wherever the hierarchy's tests do."""
    model = model_for_effects(plan, fit, progress)
    nuisance = [] if model is plan.behaviour.model else ["perseveration"]
    return ParameterTerms(model, fit, plan.options.random_seed, nuisance)


def _candidate(
    plan: Plan, fit: Fit, model: Model, sampled: Fit | None, progress: Progress, **changes: Any
) -> "Candidate":
    from bidsrl.fitting.comparison import Candidate
    from bidsrl.fitting.evidence import log_evidence

    alone, pooled = (like_main(plan, fit, model, method, **changes).fit_once(progress) for method in ("mle", "map"))
    return Candidate(model, alone, pooled, log_evidence(model, pooled, plan.options.random_seed), sampled)


def _candidates(plan: Plan, fit: Fit, progress: Progress) -> tuple[dict[str, "Candidate"], dict[str, "Candidate"]]:
    """The models that are checked in full, and the variants of the study's model that are only compared."""
    main = plan.behaviour.model
    checked = {}
    for model in (main, *plan.rivals):
        if model.name in checked:
            continue
        sampled = None
        if fit.method == "hierarchical":
            sampled = fit if model is main else like_main(plan, fit, model, "hierarchical").fit_once(progress)
        checked[model.name] = _candidate(plan, fit, model, sampled, progress)

    variants = {}
    habitual = with_perseveration(main, fit.fixed, fit.free)
    if habitual and habitual.name not in checked:
        variants[habitual.name] = _candidate(plan, fit, habitual, None, progress)
    if len(plan.behaviour.conditions) > 1 and set(fit.shared) != set(fit.free):
        variants[main.name + ALL_SHARED] = _candidate(plan, fit, main, None, progress, shared=fit.free)
    return checked, variants


def _write_checks(plan: Plan, fit: Fit, step: Step, progress: Progress) -> list[Note]:
    from bidsrl.fitting.comparison import compare, likelihood_ratios, participant_criteria
    from bidsrl.fitting.predictive import Predictor
    from bidsrl.fitting.recovery import recover_models, recover_parameters, summarise_recovery

    main = plan.behaviour.model
    seed = plan.options.random_seed
    checked, variants = _candidates(plan, fit, progress)
    compared = checked | variants

    def predictions() -> dict[Output, pd.DataFrame]:
        predictor = Predictor(main, fit, seed)
        tables = {Output.PREDICTIVE: predictor.curves(), Output.CALIBRATION: predictor.calibration()}
        return tables if main.pavlovian else tables | {Output.PERFORMANCE: predictor.performance()}

    def recovery() -> dict[Output, pd.DataFrame]:
        pairs = recover_parameters(main, fit, seed)
        kept = pairs[["parameter", "condition", "truth", "estimate"]]
        return {Output.RECOVERY: summarise_recovery(pairs), Output.RECOVERY_PAIRS: kept}

    work: list[Callable[[], dict[Output, pd.DataFrame]]] = [
        lambda: {Output.MODEL_RECOVERY: recover_models(checked, seed)} if len(checked) > 1 else {},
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

    fits = [one for candidate in compared.values() for one in candidate.fits if one is not fit]
    notes = [Note(f"In the comparison ({one.method}): {one.warning}") for one in fits if one.warning]
    aicc = pd.DataFrame({name: participant_criteria(candidate.mle)["aicc"] for name, candidate in compared.items()})
    if lacking := aicc.isna().any(axis=1).sum():
        notes.append(Note(f"{lacking} participant(s) have too few trials for an AICc, and are not in its sum."))
    best = results[Output.COMPARISON].query("best")["model"].iloc[-1]
    if best != main.name:
        notes.append(Note(f"The comparison of models chooses {best}. The regressors are those of {main.name}."))
    return notes
