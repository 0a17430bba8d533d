"""A Pearce-Hall learner, whose learning rate is the size of the option's last surprise."""

from bidsrl import Model, Parameter, Range


def step(p, state, trial):
    error = trial.outcome - state["value"]
    value = state["value"] + trial.chosen * p["salience"] * state["attention"] * error
    attention = state["attention"] + trial.chosen * (abs(error).clip(max=1) - state["attention"])
    return {"value": value, "attention": attention}, {"prediction_error": error}


MODEL = Model(
    name="pearce_hall",
    summary="Each option is learned about in proportion to its last surprise.",
    parameters={
        "salience": Parameter(Range.UNIT),
        "inverse_temperature": Parameter(Range.POSITIVE, prior=(1.0, 1.5)),
        "initial_attention": Parameter(Range.UNIT, default=1.0),
    },
    states=("value", "attention"),
    step=step,
    predict=lambda p, state, trial: p["inverse_temperature"] * state["value"],
)
