"""The columns of the table of power."""

from bidsrl.outputs.names import Output

COLUMNS: dict[Output, dict[str, str]] = {
    Output.POWER: {
        "measure": "parameter_power: the share of studies whose simultaneous 95% interval of the symptom's effect, "
        "inside the hierarchy, would exclude 0. region_power: the share in which the symptom predicts a region's mean "
        "response, two-sided and uncorrected. parameter_recovery: the rank correlation of true and estimated values. "
        "model_recovery: the share of studies in which the simulated model is the best of it and its rivals. "
        "vif: the median participant's variance inflation, in their worst run.",
        "target": "The parameter, the first-level contrast, or the model that was simulated.",
        "participants": "The sample size, after any exclusions; n/a for what does not depend on it.",
        "trials": "The mean number of trials per participant, over all conditions.",
        "basis": "Where the effect comes from: stated, the pilot's estimate, or a safeguard, which is that estimate "
        "moved 0.84 standard errors toward 0.",
        "effect": "The correlation over people of the symptom, less what the covariates explain of it, with the "
        "target's true value. A parameter is taken on its link's scale.",
        "estimate": "The measure's value over the simulated studies.",
        "low": "The lower end of the 95% Monte Carlo interval, which takes the assumptions as right.",
        "high": "The upper end of that interval.",
        "studies": "The simulated studies behind the estimate. The interval allows for any people that they share.",
    }
}
