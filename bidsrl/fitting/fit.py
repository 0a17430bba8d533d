"""Fit a learning model to everyone's trials."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bidsrl.core.fit import Convergence, Fit
from bidsrl.core.machine import Progress, silent, thread_pool
from bidsrl.core.problems import listing, refusal
from bidsrl.fitting.hierarchy import Data, Hierarchy
from bidsrl.fitting.nuts import Draws, Effort, Sampler
from bidsrl.models.evaluate import evaluate
from bidsrl.models.lanes import Lanes, arrange
from bidsrl.models.model import Model, Units
from bidsrl.models.registry import find_model

log = logging.getLogger(__name__)

# Each is tried only if the one before does not converge.
EFFORTS = (
    Effort(windows=(1, 1, 2, 3, 4, 2), kept=40, acceptance=0.9, jumps=4),
    Effort(windows=(1, 1, 2, 4, 8, 2), kept=60, acceptance=0.95, jumps=30),
    Effort(windows=(2, 2, 4, 8, 16, 4), kept=160, acceptance=0.99, jumps=60),
)


def fit(
    trials: pd.DataFrame,
    model: str,
    method: str = "hierarchical",
    fixed: Mapping[str, float] | None = None,
    outcome_scale: float | None = None,
    seed: int = 0,
    *,
    free: Iterable[str] = (),
    threads: int | None = None,
    progress: Progress = silent,
) -> Fit:
    """Estimate each participant's parameters under one population per condition, with NUTS.

    `fixed` holds parameters at given values, and `free` estimates those that are fixed by default.
    The result depends on `seed`, and not on `threads`.
    """
    if method != "hierarchical":
        raise refusal(f"Unknown method {method!r}.", "Use 'hierarchical'.")
    declared = find_model(model)
    held = declared.fixed_values(fixed or {}, free)
    lanes = arrange(trials, declared, outcome_scale)
    hierarchy, data, conditions = _prepare(declared, lanes, held)
    with thread_pool(threads) as pool:
        sampler = Sampler(hierarchy, data, seed, pool)
        # The quickest effort is known to fail on posteriors that have a mirror mode.
        hard = any(parameter.kept_positive for parameter in hierarchy.parameters)
        for retry, effort in enumerate(EFFORTS[hard:]):
            task = f"Refitting {model} with more care ({retry})" if retry else f"Fitting {model}"
            draws = sampler.sample(effort, partial(progress, task, total=effort.strides))
            population, convergence = _summarise(draws, hierarchy.free, conditions)
            if not convergence.faults:
                break
    parameters = _estimates(draws.natural, hierarchy, lanes.learners)
    everything = [parameters, *(lanes.learners.assign(parameter=name, estimate=held[name]) for name in held)]
    signals = evaluate(trials, model, pd.concat(everything), lanes.outcome_scale)
    result = Fit(model, parameters, signals, population, held, lanes.outcome_scale, convergence)
    if result.warning:
        log.warning(result.warning)
    return result


def _prepare(model: Model, lanes: Lanes, held: dict[str, float]) -> tuple[Hierarchy, Data, list]:
    free = tuple(name for name in model.parameters if name not in held)
    free = tuple(sorted(free, key=lambda name: model.parameters[name].linear))
    if not free:
        raise refusal(f"Nothing is left to fit: {listing(held)} are all fixed.", "Free a parameter.")
    labels = lanes.learners.get("condition", pd.Series(np.nan, lanes.learners.index))
    condition_of_learner, conditions = pd.factorize(labels, sort=True, use_na_sentinel=False)
    responses = lanes.steps.response[lanes.steps.scored]
    units = [model.parameters[name].units for name in free]
    offset = np.array([responses.mean() if unit is Units.RESPONSE_LEVEL else 0 for unit in units], float)
    scale = np.array([1 if unit is Units.NONE else responses.std() for unit in units], float)
    data = Data(lanes.steps, lanes.learner_of_lane, condition_of_learner, held, offset, scale)
    return Hierarchy(model, free, len(conditions), len(lanes.learners)), data, list(conditions)


def _summarise(draws: Draws, free: tuple[str, ...], conditions: list) -> tuple[pd.DataFrame, Convergence]:
    chains = np.stack([draws.point.mean, draws.point.spread], axis=-1).astype(float)
    chains = chains.reshape(*chains.shape[:2], -1)
    axes = {"chain_axis": 0, "draw_axis": 1}
    rows = pd.MultiIndex.from_product([free, conditions, ["mean", "spread"]], names=["parameter", "condition", "term"])
    low, high = np.quantile(chains, [0.025, 0.975], axis=(0, 1))
    population = rows.to_frame(index=False).assign(
        estimate=chains.mean(axis=(0, 1)),
        low=low,
        high=high,
        r_hat=array_stats.rhat(chains, **axes),
        ess=array_stats.ess(chains, method="bulk", **axes),
    )
    return population, Convergence(
        r_hat=float(population["r_hat"].max(skipna=False)),
        ess_bulk=float(population["ess"].min(skipna=False)),
        ess_tail=float(array_stats.ess(chains, method="tail", prob=(0.05, 0.95), **axes).min()),
        r_hat_participants=float(array_stats.rhat(draws.point.raw, method="split", **axes).max()),
        divergences=int(draws.diverged.sum()),
        draws=draws.diverged.size,
    )


def _estimates(natural: np.ndarray, hierarchy: Hierarchy, learners: pd.DataFrame) -> pd.DataFrame:
    """Posterior means and SDs on the natural scale."""
    table = learners.merge(pd.Series(hierarchy.free, name="parameter"), how="cross")
    if "condition" not in table:
        table.insert(len(learners.columns), "condition", np.nan)
    table.insert(table.columns.get_loc("condition"), "model", hierarchy.model.name)
    return table.assign(
        estimate=natural.mean(axis=(0, 1), dtype=float).T.ravel(), sd=natural.std(axis=(0, 1), dtype=float).T.ravel()
    )
