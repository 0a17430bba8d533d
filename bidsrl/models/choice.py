"""Models of choices between options (Brown et al. 2018, eLife 7:e30150)."""

from bidsrl.models.model import Array, Model, Parameter, Range, Trial, Values

ASSOCIABILITY_FLOOR = 0.05

RATE = Parameter(Range.UNIT)
COMMON = {
    "inverse_temperature": Parameter(Range.POSITIVE, prior=(1.0, 1.5)),
    "initial_value": Parameter(Range.REAL, default=0.0, prior=(0.0, 1.0)),
}
FORGETTING = {"decay": Parameter(Range.UNIT), "sensitivity": Parameter(Range.POSITIVE, default=1.0)}


def logits(p: Values, state: Values) -> Array:
    return p["inverse_temperature"] * state["value"]


def rw(p: Values, state: Values, trial: Trial) -> tuple[Values, Array]:
    error = trial.outcome - state["value"]
    return {"value": state["value"] + trial.chosen * p["learning_rate"] * error}, error


def rw_dual(p: Values, state: Values, trial: Trial) -> tuple[Values, Array]:
    better = trial.outcome > state["value"]
    rate = better * p["learning_rate_positive"] + ~better * p["learning_rate_negative"]
    return rw({"learning_rate": rate}, state, trial)


def rw_decay(p: Values, state: Values, trial: Trial) -> tuple[Values, Array]:
    felt = trial.outcome * (1 + trial.large * (p["sensitivity"] - 1))
    learned, error = rw(p, state, trial._replace(outcome=felt))
    passed_over = trial.offered & ~trial.chosen
    return {"value": learned["value"] * (1 + passed_over * (p["decay"] - 1))}, error


def associability(p: Values, state: Values, trial: Trial) -> tuple[Values, Array]:
    before = state["associability"]
    learned, error = rw_decay({**p, "learning_rate": p["learning_rate"] * before}, state, trial)
    after = (before + p["associability_weight"] * (abs(error) - before)).clip(min=ASSOCIABILITY_FLOOR)
    return {**learned, "associability": before + trial.chosen * (after - before)}, error


MODELS = (
    Model(
        name="rw",
        summary="The chosen option's value moves toward the outcome at one learning rate.",
        parameters={"learning_rate": RATE, **COMMON},
        states=("value",),
        step=rw,
        predict=logits,
    ),
    Model(
        name="rw_dual",
        summary="As rw, with one learning rate for positive prediction errors and one for negative.",
        parameters={"learning_rate_positive": RATE, "learning_rate_negative": RATE, **COMMON},
        states=("value",),
        step=rw_dual,
        predict=logits,
    ),
    Model(
        name="rw_decay",
        summary="As rw; unchosen values decay, and large outcomes are weighted by a sensitivity.",
        parameters={"learning_rate": RATE, **FORGETTING, **COMMON},
        states=("value",),
        step=rw_decay,
        predict=logits,
    ),
    Model(
        name="associability",
        summary="As rw_decay, with learning scaled by an associability that tracks recent surprise.",
        parameters={
            "learning_rate": RATE,
            "associability_weight": RATE,
            **FORGETTING,
            **COMMON,
            "initial_associability": Parameter(Range.UNIT, default=1.0),
        },
        states=("value", "associability"),
        step=associability,
        predict=logits,
    ),
)
