"""The `hierarchical` method: sample the posterior, with more care each time, until it converges."""

from collections.abc import Collection
from functools import partial

import numpy as np
from arviz_stats.base import array_stats

from bidsrl.core.machine import Progress, thread_pool
from bidsrl.fitting.effects import errors_of, with_tests
from bidsrl.fitting.hierarchy import Given, Hierarchy
from bidsrl.fitting.nuts import Draws, Effort, Sampler
from bidsrl.fitting.setup import Estimates, Setup

EFFORTS = (
    Effort(windows=(1, 1, 2, 3, 4, 2), kept=40, acceptance=0.9, jumps=3),
    Effort(windows=(1, 1, 2, 4, 8, 2), kept=60, acceptance=0.93, jumps=30),
    Effort(windows=(2, 2, 4, 8, 16, 4), kept=160, acceptance=0.97, jumps=60),
)
# Tried first on large studies, where a draw is dear and the posterior is nearly Gaussian.
LEAN, MANY_TRIALS = Effort(windows=(1, 1, 2, 3, 1), kept=24, acceptance=0.8, jumps=3), 100_000
SAVED_DRAWS = 1000
AXES = {"chain_axis": 0, "draw_axis": 1}


def sample_posterior(
    setup: Setup, seed: int, threads: int | None, progress: Progress, tested: Collection[str] = ()
) -> Estimates:
    hierarchy = Hierarchy(setup.likelihood, len(setup.populations.design), setup.population_count)
    name = setup.likelihood.model.name
    # The quickest effort is known to fail where a slope trades off against the rates that shape its regressor.
    hard = any(parameter.linear and not parameter.solved for parameter in setup.likelihood.parameters)
    lean = (LEAN,) if setup.lanes.played.sum() > MANY_TRIALS and not hard else ()
    with thread_pool(threads) as pool:
        sampler = Sampler(hierarchy, Given(setup.data, setup.populations), seed, pool)
        for retry, effort in enumerate((*lean, *EFFORTS[hard:])):
            task = f"Refitting {name} with more care ({retry})" if retry else f"Fitting {name}"
            draws = sampler.sample(effort, partial(progress, task, total=effort.strides))
            estimates = _summarise(draws, setup, tested)
            if not estimates.faults:
                break
    return estimates


def _summarise(draws: Draws, setup: Setup, tested: Collection[str]) -> Estimates:
    chains = np.concatenate([draws.point.coefficients, draws.point.spread], axis=-1).astype(float)
    chains = chains.reshape(*chains.shape[:2], -1)
    r_hat, ess = array_stats.rhat(chains, **AXES), array_stats.ess(chains, method="bulk", **AXES)
    low, high = np.quantile(chains, [0.025, 0.975], axis=(0, 1))
    diagnostics = {
        "r_hat": float(r_hat.max()),
        "ess_bulk": float(ess.min()),
        "ess_tail": float(array_stats.ess(chains, method="tail", prob=(0.05, 0.95), **AXES).min()),
        "r_hat_participants": float(array_stats.rhat(draws.point.moved, method="split", **AXES).max(initial=1)),
        "divergences": int(draws.diverged.sum()),
        "draws": draws.diverged.size,
    }
    natural = draws.natural.reshape(-1, *draws.natural.shape[2:])
    estimate = natural.mean(axis=0, dtype=float)
    population = setup.population_table(chains.mean(axis=(0, 1)), low, high, r_hat, ess)
    if len(setup.populations.design) > setup.population_count:
        # The rows that were solved for have no link, so their raw values follow from their natural ones.
        raw = (estimate - setup.data.offset[:, None]) / setup.data.scale[:, None]
        raw[: setup.likelihood.moved] = draws.point.moved.mean(axis=(0, 1), dtype=float)
        errors = errors_of(chains.reshape(len(natural), len(raw), -1), raw, setup.populations)
        population = with_tests(population, errors.per_unit(setup.terms["per"].to_numpy()), tested)
    return Estimates(
        estimate=estimate,
        sd=natural.std(axis=0).astype(float),
        draws=natural[:: max(1, len(natural) // SAVED_DRAWS)],
        population=population,
        diagnostics=diagnostics,
        faults=_faults(**diagnostics),
    )


def _faults(
    r_hat: float, ess_bulk: float, ess_tail: float, r_hat_participants: float, divergences: float, draws: float
) -> list[str]:
    checks = [
        (r_hat < 1.01, f"R-hat is {r_hat:.3f} (want under 1.01)"),
        (ess_bulk > 400, f"the bulk effective sample size is {ess_bulk:.0f} (want over 400)"),
        (ess_tail > 400, f"the tail effective sample size is {ess_tail:.0f} (want over 400)"),
        # Looser, because the worst of hundreds exceeds 1.01 by chance.
        (r_hat_participants < 1.05, f"a participant's R-hat is {r_hat_participants:.3f} (want under 1.05)"),
        (divergences <= draws / 100, f"{divergences} of {draws} draws diverged (want at most 1%)"),
    ]
    return [fault for passed, fault in checks if not passed]
