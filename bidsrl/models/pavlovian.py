"""Models of a continuous response to cues (Homan et al. 2019, Nature Neuroscience 22:470)."""

from dataclasses import replace

from bidsrl.models.choice import RATE, rw
from bidsrl.models.model import Array, Model, Parameter, Range, Trial, Units, Values

SLOPE = Parameter(Range.REAL, prior=(0.0, 2.5), units=Units.RESPONSE_CHANGE, linear=True)
COMMON = {
    "intercept": Parameter(Range.REAL, prior=(0.0, 2.5), units=Units.RESPONSE_LEVEL, linear=True),
    "noise": Parameter(Range.POSITIVE, units=Units.RESPONSE_CHANGE),
    "initial_value": Parameter(Range.UNIT, default=0.5),
}


def mean_response(p: Values, state: Values) -> Array:
    return p["intercept"] + sum(p[f"{name}_slope"] * state[name] for name in state)


def hybrid(p: Values, state: Values, trial: Trial) -> tuple[Values, Array]:
    before = state["associability"]
    learned, error = rw({"learning_rate": p["learning_rate"] * before}, state, trial)
    change = p["associability_weight"] * (abs(error) - before)
    return {**learned, "associability": before + trial.chosen * change}, error


MODELS = (
    Model(
        name="pavlovian_rw",
        summary="The response follows the cue's value, which is learned at one rate.",
        parameters={"learning_rate": RATE, "value_slope": SLOPE, **COMMON},
        states=("value",),
        step=rw,
        predict=mean_response,
        pavlovian=True,
    ),
    Model(
        name="hybrid",
        summary="The response follows the cue's value and its associability, which also scales learning.",
        parameters={
            "learning_rate": RATE,
            "associability_weight": RATE,
            "initial_associability": Parameter(Range.UNIT),
            "value_slope": SLOPE,
            # Without the sign that the theory gives it, the posterior has a mirror mode: an associability
            # that starts low and rises, with a negative slope. Keeping only the mean positive does not remove it.
            "associability_slope": replace(SLOPE, linear=False, kept_positive=True),
            **COMMON,
        },
        states=("value", "associability"),
        step=hybrid,
        predict=mean_response,
        pavlovian=True,
    ),
)
