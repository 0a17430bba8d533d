"""Play a model over lanes of trials. Likelihood, gradient, signals and simulation all come from here."""

import os
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm

from bidsrl.core.machine import cache_folder
from bidsrl.models.lanes import Steps
from bidsrl.models.model import Array, Model, Trial, Values

# Compile loops over trials whole instead of dispatching each operation: up to seven times faster. XLA reads
# these when it first computes, and the user's own flags come last, so they win.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=2000000000 "
    f"--xla_cpu_prefer_vector_width=512 {os.environ.get('XLA_FLAGS', '')}"
)
if jax.config.values["jax_compilation_cache_dir"] is None and (folder := cache_folder("jax")):
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)

Responder = Callable[[Array, Steps], Trial]


def pick(per_option: Array, chosen: Array) -> Array:
    return jnp.where(chosen, per_option, 0).sum(axis=-2)


def play(model: Model, p: Values, steps: Steps, respond: Responder | None = None) -> tuple[Values, Trial]:
    """Per trial and option: the states before the update, the model's prediction and its error.

    `respond` turns a prediction and the step on offer into the trial as played; without it, the recorded
    trials are replayed.
    """
    start = {name: p[f"initial_{name}"] + jnp.zeros(steps.trial.chosen.shape[1:]) for name in model.states}

    def advance(carried: Values, step: Steps) -> tuple[Values, tuple[Values, Trial]]:
        state = {name: jnp.where(step.restart, start[name], carried[name]) for name in start}
        prediction = model.predict(p, state)
        trial = respond(prediction, step) if respond else step.trial
        learned, error = model.step(p, state, trial)
        kept = {name: jnp.where(step.learns, learned[name], state[name]) for name in start}
        return kept, ({**state, "prediction": prediction, "prediction_error": error}, trial)

    # Recomputing a step for its gradient is quicker than storing its intermediates, and far smaller.
    return jax.lax.scan(jax.checkpoint(advance, prevent_cse=False), start, steps)[1]


def log_likelihood(model: Model, p: Values, steps: Steps, prediction: Array) -> Array:
    """Per trial and lane; 0 where nothing was observed."""
    predicted = pick(prediction, steps.trial.chosen)
    if model.pavlovian:
        density = norm.logpdf(steps.response, predicted, p["noise"])
    else:
        density = predicted - jax.nn.logsumexp(prediction, axis=-2, where=steps.trial.offered)
    return jnp.where(steps.scored, density, 0)
