"""Models of choices between options. rw_decay and associability are from Brown et al. 2018, eLife 7:e30150."""

from bidsrl.models.model import GO_NOGO, Array, Link, Model, Parameter, Range, Trial, Values

ASSOCIABILITY_FLOOR = 0.05

RATE = Parameter(Range.UNIT)
COMMON = {
    "inverse_temperature": Parameter(Range.POSITIVE, prior=(1.0, 1.5)),
    "initial_value": Parameter(Range.REAL, default=0.0, prior=(0.0, 1.0)),
    "counterfactual_weight": Parameter(Range.UNIT, optional=True),
    "reward_sensitivity": Parameter(Range.POSITIVE, optional=True),
    "punishment_sensitivity": Parameter(Range.POSITIVE, optional=True),
}
FORGETTING = {
    "decay": Parameter(Range.POSITIVE, own_link=Link.LOGISTIC),
    "sensitivity": Parameter(Range.POSITIVE, default=1.0),
}


def logits(p: Values, state: Values, trial: Trial) -> Array:
    return p["inverse_temperature"] * state["value"]


def felt(p: Values, outcome: Array, trial: Trial) -> Array:
    """An outcome, weighted by whichever sensitivities the model has."""
    weighted = {
        "sensitivity": abs(outcome) > trial.large,
        "reward_sensitivity": outcome > 0,
        "punishment_sensitivity": outcome < 0,
    }
    for name, applies in weighted.items():
        if name in p:
            outcome = outcome * (1 + applies * (p[name] - 1))
    return outcome


def teaching(p: Values, state: Values, trial: Trial) -> tuple[Array, Array]:
    """Per option: the prediction error, and the share of it that is learned from."""
    outcome = felt(p, trial.outcome, trial)
    if "counterfactual_weight" not in p:
        return outcome - state["value"], trial.chosen
    passed_over, forgone = trial.offered & ~trial.chosen, felt(p, trial.total - trial.outcome, trial)
    target = trial.chosen * outcome + passed_over * forgone
    return target - state["value"], trial.chosen + passed_over * p["counterfactual_weight"]


def rw(p: Values, state: Values, trial: Trial) -> tuple[Values, Values]:
    error, share = teaching(p, state, trial)
    return {"value": state["value"] + share * p["learning_rate"] * error}, {"prediction_error": error}


def rw_dual(p: Values, state: Values, trial: Trial) -> tuple[Values, Values]:
    better = teaching(p, state, trial)[0] > 0
    rate = better * p["learning_rate_positive"] + ~better * p["learning_rate_negative"]
    return rw({**p, "learning_rate": rate}, state, trial)


def rw_decay(p: Values, state: Values, trial: Trial) -> tuple[Values, Values]:
    learned, signals = rw(p, state, trial)
    passed_over = trial.offered & ~trial.chosen
    return {"value": learned["value"] * (1 + passed_over * (p["decay"] - 1))}, signals


def associability(p: Values, state: Values, trial: Trial) -> tuple[Values, Values]:
    before = state["associability"]
    learned, signals = rw_decay({**p, "learning_rate": p["learning_rate"] * before}, state, trial)
    after = before + p["associability_weight"] * (abs(signals["prediction_error"]) - before)
    after = after.clip(min=ASSOCIABILITY_FLOOR)
    return {**learned, "associability": before + trial.chosen * (after - before)}, signals


def kalman(p: Values, state: Values, trial: Trial) -> tuple[Values, Values]:
    """Variances are in units of the outcome's own noise."""
    error, share = teaching(p, state, trial)
    gain = state["uncertainty"] / (state["uncertainty"] + 1)
    learned = {
        "value": state["value"] + share * gain * error,
        "uncertainty": (1 - share * gain) * state["uncertainty"] + p["volatility"],
    }
    return learned, {"prediction_error": error, "kalman_gain": gain}


def go_nogo(p: Values, state: Values, trial: Trial) -> tuple[Values, Values]:
    """The options are a cue's two actions, and both hold the cue's own value."""
    learned, signals = rw(p, state, trial)
    surprise = felt(p, trial.outcome, trial) - state["cue_value"]
    return {**learned, "cue_value": state["cue_value"] + trial.offered * p["learning_rate"] * surprise}, signals


def go_logits(p: Values, state: Values, trial: Trial) -> Array:
    return logits(p, state, trial) + trial.first * (p["go_bias"] + p["pavlovian_bias"] * state["cue_value"])


MODELS = (
    Model(
        name="rw",
        summary="The chosen option's value moves toward the outcome at one learning rate.",
        parameters={"learning_rate": RATE, **COMMON},
        step=rw,
        predict=logits,
    ),
    Model(
        name="rw_dual",
        summary="Values are learned at one rate from positive prediction errors, and at another from negative ones.",
        parameters={"learning_rate_positive": RATE, "learning_rate_negative": RATE, **COMMON},
        step=rw_dual,
        predict=logits,
        nests=("rw",),
    ),
    Model(
        name="rw_decay",
        summary="The chosen value is learned, unchosen values decay, and large outcomes have a sensitivity.",
        parameters={"learning_rate": RATE, **FORGETTING, **COMMON},
        step=rw_decay,
        predict=logits,
        nests=("rw",),
    ),
    Model(
        name="associability",
        summary="Learning is scaled by an associability that tracks recent surprise, and unchosen values decay.",
        parameters={
            "learning_rate": RATE,
            "associability_weight": RATE,
            **FORGETTING,
            **COMMON,
            "initial_associability": Parameter(Range.UNIT, default=1.0),
        },
        step=associability,
        predict=logits,
        states=("value", "associability"),
        nests=("rw", "rw_decay"),
    ),
    Model(
        name="kalman",
        summary="A Kalman filter tracks each option's value, and learns faster about those that it is unsure of.",
        parameters={
            "volatility": Parameter(Range.POSITIVE, prior=(-2.0, 1.5)),
            **COMMON,
            "initial_uncertainty": Parameter(Range.POSITIVE, default=1.0),
        },
        step=kalman,
        predict=logits,
        states=("value", "uncertainty"),
        reports=("prediction_error", "kalman_gain"),
    ),
    Model(
        name="go_nogo",
        summary="Each cue's go and no-go values are learned, and the cue's own value biases toward or against going.",
        parameters={
            "learning_rate": RATE,
            "go_bias": Parameter(Range.REAL),
            "pavlovian_bias": Parameter(Range.REAL, prior=(0.0, 2.5)),
            **COMMON,
        },
        step=go_nogo,
        predict=go_logits,
        states=("value", "cue_value"),
        needs=GO_NOGO,
    ),
)
