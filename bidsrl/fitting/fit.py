"""Fit a learning model to everyone's trials."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress, silent
from bidsrl.core.problems import InputError, listing, refusal, suggest
from bidsrl.fitting.frozen import estimate_newcomers, fingerprints, keep_earlier
from bidsrl.fitting.point_estimates import empirical_bayes, maximum_likelihood
from bidsrl.fitting.setup import Estimates, Setup, set_up
from bidsrl.models.evaluate import spread_fixed, with_signals
from bidsrl.models.lanes import LEARNER, Lanes, arrange, check_usable, conditions_of
from bidsrl.models.model import Fixed, Model
from bidsrl.models.priors import with_priors
from bidsrl.models.registry import find_model

log = logging.getLogger(__name__)

METHODS = ("hierarchical", "map", "mle")


def fit(
    trials: pd.DataFrame,
    model: str | Model,
    method: str = "hierarchical",
    fixed: Fixed | None = None,
    outcome_scale: float | None = None,
    effects: pd.DataFrame | None = None,
    seed: int = 0,
    *,
    tested: Collection[str] = (),
    free: Collection[str] = (),
    shared: Collection[str] = (),
    priors: str = "default",
    two_stage: bool = False,
    groups: pd.Series | None = None,
    frozen: Fit | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    warn: bool = True,
) -> Fit:
    """Estimate each participant's parameters. The result depends on `seed`, and not on `threads`.

    `fixed` holds parameters at given values, `free` estimates those that are fixed or absent by default, and
    `shared` makes them the same in every condition. `effects` is a table by participant whose columns go inside
    the hierarchy. Those named in `tested` are tested together, and by default each is tested apart. `groups` gives
    each participant's population. `two_stage` fits the inverse temperature, then fixes it at its mean and fits the
    sensitivity. `frozen` is an earlier fit, whose population and settings are kept.
    """
    declared, fixed = find_model(model), fixed or {}
    _check_method(method, effects is not None, groups is not None, priors, frozen)
    if two_stage and not frozen:
        _check_two_stage(trials, declared, fixed)
        settings: dict[str, Any] = {
            "free": free,
            "shared": shared,
            "priors": priors,
            "groups": groups,
            "threads": threads,
            "warn": warn,
        }
        first = fit(trials, declared, method, fixed, outcome_scale, None, seed, progress=progress, **settings)
        estimates = first.parameters[first.parameters["parameter"] == "inverse_temperature"]
        means = estimates.groupby(conditions_of(estimates))["estimate"].mean()
        fixed = {**fixed, "inverse_temperature": means.get("", means.to_dict())}
        settings["shared"] = [name for name in shared if name != "inverse_temperature"]
        settings["tested"] = tested
        second = fit(trials, declared, method, fixed, outcome_scale, effects, seed, progress=progress, **settings)
        return replace(second, faults=[f"in the first stage, {fault}" for fault in first.faults] + second.faults)

    if frozen:
        _check_frozen(frozen, declared, fixed, free)
        method, held, estimated, shared, priors = frozen.method, frozen.fixed, frozen.free, frozen.shared, frozen.priors
    else:
        held, estimated = declared.split(fixed, free)
    if unfitted := [name for name in shared if name not in estimated]:
        raise refusal(f"{listing(unfitted)} cannot be shared, not being estimated.", suggest(unfitted[0], estimated))
    declared = with_priors(declared, priors)
    if method == "mle":
        declared = declared.changing(
            {name: {"own_link": None} for name, one in declared.parameters.items() if one.linear}
        )
    if effects is not None:
        effects = _by_participant(effects, trials)
    _check_tested(tested, effects)
    lanes = arrange(trials, declared, frozen.scaling if frozen else outcome_scale)
    check_usable(trials, [*held, *estimated])
    setup = set_up(declared, lanes, held, estimated, shared, effects, groups)

    if frozen:
        found = estimate_newcomers(setup, frozen, seed)
    elif method == "hierarchical":
        from bidsrl.fitting.posterior import sample_posterior

        found = sample_posterior(setup, seed, threads, progress, tested)
    else:
        found = (empirical_bayes if method == "map" else maximum_likelihood)(setup, seed)
    parameters, draws = _by_learner(setup, found)
    prints = fingerprints(trials)
    if frozen:
        parameters, draws = keep_earlier(parameters, draws, prints, frozen)
    signals = with_signals(
        trials, declared, lanes, values_of(lanes, held, estimated, parameters["estimate"].to_numpy())
    )
    if method == "mle" and declared.pavlovian:
        signals, parameters = _unobserved(trials, signals, parameters)
    # Some people's likelihood has no maximum in a parameter, and their estimates would decide a mean.
    by_name = parameters.groupby(["condition", "parameter"], dropna=False)["estimate"]
    means = frozen.mean_parameters if frozen else by_name.agg("median" if method == "mle" else "mean").reset_index()
    population = found.population
    if effects is None and _has_repeats(frozen.parameters if frozen else parameters):
        # The hierarchy takes a person's sessions for different people, which would make its intervals too narrow.
        population = population.assign(low=np.nan, high=np.nan)
    result = Fit(
        model=declared.name,
        method=method,
        parameters=parameters,
        signals=signals,
        mean_parameters=means,
        mean_signals=_signals_at(means, trials, setup, held, parameters),
        population=population,
        draws=draws,
        fixed=held,
        shared=list(shared),
        priors=priors,
        scaling=lanes.scaling,
        fingerprints=prints,
        diagnostics=found.diagnostics,
        faults=found.faults,
    )
    if result.warning and warn:
        log.warning(result.warning)
    return result


def _has_repeats(parameters: pd.DataFrame) -> bool:
    """Whether anyone has several sessions of one condition."""
    return bool(parameters.duplicated(["participant_id", "condition", "parameter"]).any())


def _signals_at(
    means: pd.DataFrame, trials: pd.DataFrame, setup: Setup, held: Fixed, parameters: pd.DataFrame
) -> pd.DataFrame:
    """No columns if the rule runs away at values that nobody was fitted with, which is no fault of the fit."""
    keys, model = ["condition", "parameter"], setup.likelihood.model
    each = parameters[keys].astype(str).merge(means.astype(dict.fromkeys(keys, str)), how="left")["estimate"]
    values = values_of(setup.lanes, held, list(setup.likelihood.free), each.to_numpy())
    try:
        return with_signals(trials, model, setup.lanes, values)[list(model.signals)]
    except InputError:
        return pd.DataFrame(index=trials.index)


def values_of(lanes: Lanes, fixed: Fixed, free: list[str], estimates: np.ndarray) -> dict[str, np.ndarray]:
    """Every parameter, per learner, from a value for each row of a fit's `parameters`."""
    by_name = estimates.astype(float).reshape(len(lanes.learners), len(free)).T
    return spread_fixed(lanes.learners, fixed) | dict(zip(free, by_name, strict=True))


def _check_method(method: str, effects: bool, groups: bool, priors: str, frozen: Fit | None) -> None:
    if method not in METHODS:
        raise refusal(f"Unknown method {method!r}.", suggest(method, METHODS))
    if method != "hierarchical" and (effects or priors != "default"):
        raise refusal(f"The method {method} takes neither effects nor the papers' priors.", "Use hierarchical.")
    if frozen and (
        frozen.method == "mle" or effects or groups or "group" in frozen.population or "level" in frozen.population
    ):
        raise refusal("Only one population for everyone can be frozen.", "Freeze a blind hierarchical or map fit.")
    if groups and (effects or method == "mle"):
        raise refusal("Separate groups need a hierarchy, and no effects.", "Leave one of them out.")


def _check_tested(tested: Collection[str], effects: pd.DataFrame | None) -> None:
    columns = [] if effects is None else list(map(str, effects))
    if unknown := [name for name in tested if name not in columns]:
        raise refusal(
            f"{listing(unknown)} cannot be tested, not being among the effects.", suggest(unknown[0], columns)
        )


def _check_frozen(frozen: Fit, model: Model, fixed: Fixed, free: Collection[str]) -> None:
    if frozen.model != model.name:
        raise refusal(f"The frozen fit is of {frozen.model}, not {model.name}.", "Fit the same model.")
    other = [name for name in fixed if frozen.fixed.get(name) != fixed[name]] + sorted(set(free) - set(frozen.free))
    if other:
        raise refusal(f"The frozen fit treats {listing(other)} otherwise.", "Keep its settings, or fit afresh.")


def _unobserved(
    trials: pd.DataFrame, signals: pd.DataFrame, parameters: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A learner with no response has no maximum: blank their estimates, and the signals that follow from them."""
    keys = [name for name in LEARNER if name in trials]
    scored = signals.groupby(keys, dropna=False, observed=True)["log_likelihood"].transform("count").to_numpy() > 0
    known = parameters[keys].merge(signals.loc[scored, keys].drop_duplicates(), how="left", indicator=True)["_merge"]
    signals.loc[~scored, signals.columns.difference(trials.columns)] = np.nan
    parameters.loc[known != "both", ["estimate", "sd"]] = np.nan
    return signals, parameters


def _check_two_stage(trials: pd.DataFrame, model: Model, fixed: Fixed) -> None:
    pair = {"sensitivity", "inverse_temperature"}
    if not pair <= set(model.parameters) or pair & set(fixed):
        raise refusal("Two stages need a sensitivity and an inverse temperature, neither fixed.", "Use one stage.")
    if "outcome" in trials and trials["outcome"].abs().replace(0, np.nan).nunique() < 2:
        cause = "Every outcome has the same magnitude, so a sensitivity cannot absorb differences in choice noise."
        raise refusal(cause, "Use one stage.")


def _by_participant(effects: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(effects)
    table = table.set_index("participant_id") if "participant_id" in table else table
    if not table.index.is_unique or {"mean", "spread"} & set(table):
        raise refusal("The effects repeat a participant, or have a column `mean` or `spread`.", "Correct them.")
    table = table.reindex(trials["participant_id"].unique())
    if len(lacking := table.index[table.isna().any(axis=1)]):
        raise refusal(f"The effects lack values for {listing(lacking)}.", "Supply them, or leave out their trials.")
    return table


def _by_learner(setup: Setup, found: Estimates) -> tuple[pd.DataFrame, np.ndarray]:
    learners, likelihood = setup.lanes.learners, setup.likelihood
    table = learners.merge(pd.Series(likelihood.free, name="parameter"), how="cross")
    if "condition" not in table:
        table.insert(len(learners.columns), "condition", np.nan)
    table.insert(table.columns.get_loc("condition"), "model", likelihood.model.name)
    table = table.assign(estimate=setup.by_learner(found.estimate).T.ravel(), sd=setup.by_learner(found.sd).T.ravel())
    return table, setup.by_learner(found.draws).mT.reshape(len(found.draws), -1).astype(np.float32)
