"""Models of a continuous response to cues (Homan et al. 2019, Nature Neuroscience 22:470)."""

from dataclasses import replace
from functools import partial

from bidsrl.models.choice import RATE, rw
from bidsrl.models.model import PAVLOVIAN, Array, Link, Model, Parameter, Range, Trial, Units, Values

SLOPE = Parameter(Range.REAL, prior=(0.0, 2.5), units=Units.RESPONSE_CHANGE, linear=True)
# Without the sign that the theory gives it, the posterior has a mirror mode: an associability that starts low
# and rises, with a negative slope. Keeping only the population's mean positive does not remove it.
POSITIVE_SLOPE = replace(SLOPE, own_link=Link.SOFTPLUS)
HYBRID = {"learning_rate": RATE, "associability_weight": RATE, "initial_associability": RATE}
COMMON = {
    "intercept": replace(SLOPE, units=Units.RESPONSE_LEVEL),
    "noise": Parameter(Range.POSITIVE, units=Units.RESPONSE_CHANGE),
    "initial_value": Parameter(Range.UNIT, default=0.5),
    "reversal_scale": Parameter(Range.POSITIVE, prior=(0.0, 1.0), optional=True),
    "habituation_slope": replace(SLOPE, prior=(0.0, 1.0), optional=True),
}


def mean_response(p: Values, state: Values, trial: Trial) -> Array:
    terms = {**state, "habituation": trial.log_number}
    return p["intercept"] + sum(p[f"{name}_slope"] * terms[name] for name in terms if f"{name}_slope" in p)


def staged(p: Values, name: str, trial: Trial) -> Array:
    """A rate, scaled in the reversal stage."""
    if "reversal_scale" not in p:
        return p[name]
    return (p[name] * (1 + trial.reversal * (p["reversal_scale"] - 1))).clip(max=1)


def pavlovian_rw(p: Values, state: Values, trial: Trial) -> tuple[Values, Values]:
    return rw({"learning_rate": staged(p, "learning_rate", trial)}, state, trial)


def hybrid(p: Values, state: Values, trial: Trial) -> tuple[Values, Values]:
    before = state["associability"]
    learned, signals = rw({"learning_rate": p["learning_rate"] * before}, state, trial)
    change = staged(p, "associability_weight", trial) * (abs(signals["prediction_error"]) - before)
    return {**learned, "associability": before + trial.chosen * change}, signals


Hybrid = partial(Model, step=hybrid, predict=mean_response, states=("value", "associability"), needs=PAVLOVIAN)
MODELS = (
    Model(
        name="pavlovian_rw",
        summary="The response follows the cue's value, which is learned at one rate.",
        parameters={"learning_rate": RATE, "value_slope": SLOPE, **COMMON},
        step=pavlovian_rw,
        predict=mean_response,
        needs=PAVLOVIAN,
    ),
    Hybrid(
        name="hybrid_value",
        summary="The response follows the cue's value, whose learning is scaled by an associability.",
        parameters={**HYBRID, "value_slope": SLOPE, **COMMON},
        nests=("pavlovian_rw",),
    ),
    Hybrid(
        name="hybrid_associability",
        summary="The response follows the cue's associability, which tracks recent surprise.",
        parameters={**HYBRID, "associability_slope": POSITIVE_SLOPE, **COMMON},
    ),
    Hybrid(
        name="hybrid",
        summary="The response follows the cue's value and its associability, which also scales learning.",
        parameters={**HYBRID, "value_slope": SLOPE, "associability_slope": POSITIVE_SLOPE, **COMMON},
        nests=("pavlovian_rw", "hybrid_value", "hybrid_associability"),
    ),
)
