"""Play a model over lanes of trials. Likelihood, gradient, signals and simulation all come from here."""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm

from bidsrl.core.machine import cache_folder
from bidsrl.models.lanes import Steps
from bidsrl.models.model import Array, Model, Trial, Values

# Compile loops over trials whole instead of dispatching each operation: up to seven times faster. XLA reads
# these when it first computes, and the user's own flags come last, so they win. YNNPACK is turned off because
# it splits large sums by the number of threads, which would make a large study's draws depend on the cores.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=2000000000 "
    f"--xla_cpu_prefer_vector_width=512 --xla_cpu_experimental_ynn_fusion_type= {os.environ.get('XLA_FLAGS', '')}"
)
if jax.config.values["jax_compilation_cache_dir"] is None and (folder := cache_folder("jax")):
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)

Responder = Callable[[Array, Steps], Trial]


def pick(per_option: Array, chosen: Array) -> Array:
    return jnp.where(chosen, per_option, 0).sum(axis=-2)


def _over_lanes(model: Model, function: Callable[..., Any]) -> Callable[..., Any]:
    """A user's function sees one learner, so that a sum or maximum in it cannot mix people."""
    return function if model.vectorised else jax.vmap(function, in_axes=-1, out_axes=-1)


def play(model: Model, p: Values, steps: Steps, respond: Responder | None = None) -> tuple[Values, Trial]:
    """Per trial and option: the states before the update, the rule's signals and, for choices, the logits.

    `respond` turns the logits and the step on offer into the trial as played; without it, the recorded
    trials are replayed.
    """
    predict, learn = _over_lanes(model, model.predict), _over_lanes(model, model.step)
    blank = jnp.zeros(steps.trial.chosen.shape[1:])
    start = {name: p.get(f"initial_{name}", 0) + blank for name in model.states}
    start |= {"last_choice": blank} if "perseveration" in p else {}

    def advance(carried: Values, step: Steps) -> tuple[Values, tuple[Values, Trial]]:
        before = {name: jnp.where(step.restart, start[name], carried[name]) for name in start}
        state, trial, policy = {name: before[name] for name in model.states}, step.trial, {}
        if not model.pavlovian:
            habits = {"perseveration": before.get("last_choice"), "side_bias": trial.first}
            logits = predict(p, state, trial) + sum(p[name] * habits[name] for name in habits if name in p)
            trial, policy = respond(logits, step) if respond else trial, {"logits": logits}
        learned, signals = learn(p, state, trial)
        after = {name: jnp.where(step.learns, learned[name], state[name]) for name in state}
        if "perseveration" in p:
            after["last_choice"] = jnp.where(trial.offered, trial.chosen, before["last_choice"])
        return after, ({**state, **signals, **policy}, trial)

    # Recomputing a step for its gradient is quicker than storing its intermediates, and far smaller.
    return jax.lax.scan(jax.checkpoint(advance, prevent_cse=False), start, steps)[1]


def log_probability(p: Values, logit: Array, logits: Array, offered: Array) -> Array:
    """Of choosing the option that has `logit`."""
    softmax = logit - jax.nn.logsumexp(logits, axis=-2, where=offered)
    if "lapse" not in p:
        return softmax
    return jnp.log((1 - p["lapse"]) * jnp.exp(softmax) + p["lapse"] / offered.sum(axis=-2))


def mean_response(model: Model, p: Values, trial: Trial, played: Values) -> Array:
    """To the cue shown."""
    predict = jax.vmap(_over_lanes(model, model.predict), in_axes=(None, 0, 0))
    return predict(p, {name: pick(played[name], trial.chosen) for name in model.states}, trial)


def log_likelihood(model: Model, p: Values, steps: Steps, played: Values) -> Array:
    """Per trial and lane; 0 where nothing was observed."""
    trial = steps.trial
    if model.pavlovian:
        density = norm.logpdf(steps.response, mean_response(model, p, trial, played), p["noise"])
    else:
        density = log_probability(p, pick(played["logits"], trial.chosen), played["logits"], trial.offered)
    return jnp.where(steps.scored, density, 0)
