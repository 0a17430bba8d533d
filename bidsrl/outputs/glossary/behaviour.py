"""The columns of the tables about behaviour and the learning model."""

from bidsrl.outputs.names import Output

SIGNALS = {
    "value": "The chosen option's, or shown cue's, value before this trial's update, in scaled outcome units.",
    "associability": "The chosen option's, or shown cue's, associability before this trial's update.",
    "prediction_error": "The scaled outcome, weighted by any sensitivity, less the value. Signed.",
    "unsigned_prediction_error": "The absolute value of prediction_error.",
    "outcome": "The outcome, in the units of the events file.",
    "choice_probability": "The model's probability of the choice that was made.",
    "unchosen_value": "The mean value of the options that were offered and not chosen, or of the other cues.",
    "uncertainty": "The Kalman filter's variance of the chosen value, in units of the outcome's noise.",
    "kalman_gain": "The Kalman filter's learning rate for the chosen option.",
    "cue_value": "The cue's own value, whichever action is taken.",
}
COLUMNS = {
    Output.MODULATORS: SIGNALS
    | {f"{name}_z": f"{name}, z-scored within participant and condition over all runs." for name in SIGNALS}
    | {
        "onset": "The row's onset in the events file, in seconds.",
        "duration": "The row's duration in the events file, in seconds.",
        "onset_.+": "The onset of this event, in seconds.",
        "row": "The row of the events file; its first line is 1.",
        "choice": "The option chosen; n/a on a missed trial.",
        r"option_\d+": "An option that was offered.",
        "cue": "The cue shown.",
        "response": "The response; n/a where it was not used, as on reinforced trials by default.",
        "response_time": "The response time, as in the events file.",
        "block": "The block. Learning restarts when it changes.",
        "predicted_response": "The model's mean response.",
        "log_likelihood": "The log-likelihood of the choice or response.",
        "chance_log_likelihood": "That of choosing at random, or of the participant's mean response plus noise.",
        "first_option_probability": "The model's probability of option_1, or of going.",
        "forgone_outcome": "What the other option would have paid.",
        "stage": "Acquisition or reversal.",
    },
    Output.PARAMETERS: {
        "estimate": "On the natural scale: the posterior mean, or for map and mle the mode.",
        "sd": "The posterior SD; for map and mle, by Laplace's approximation.",
    },
    Output.POPULATION: {
        "term": "The population's mean or spread, on the scale of the parameter's link.",
        "estimate": "The posterior mean.",
    },
    Output.EFFECTS: {
        "effect": "The effect that this fit tests; its other terms are covariates.",
        "term": "The predictor.",
        "tested": "Whether the term is of the effect, and not of a covariate.",
        "level": "For a category, the level that is compared with the first.",
        "estimate": "The posterior mean shift of the parameter, on its link's scale, per unit of the predictor.",
        "standardized": "That shift per SD of the predictor.",
        "n": "Participants with every predictor.",
    },
    Output.COMPARISON: {
        "model": "The model. `, shared` has one set of parameters for all conditions.",
        "condition": "The condition, or `all` of them together; n/a if the study has none.",
        "log_likelihood": "The maximum log-likelihood, summed over participants.",
        "aicc": "The small-sample AIC, summed over participants. Lower is better.",
        "bic": "The BIC, summed over participants. Lower is better.",
        "dic": "The deviance information criterion of the hierarchical fit. Lower is better.",
        "elpd_loo": "The expected log density of a left-out trial, by PSIS, summed over trials. Higher is better.",
        "elpd_loo_se": "Its standard error.",
        "unreliable_trials": "Trials whose Pareto k is over 0.7, where PSIS is unreliable.",
        "frequency": "The model's expected share of the population.",
        "parameters": "Free parameters, summed over participants.",
        "n": "Participants with enough trials for every model's AICc.",
    },
    Output.LIKELIHOOD_RATIOS: {
        "reduced": "The special case.",
        "full": "The model that contains it.",
        "chi2": "Twice the gain in log-likelihood, summed over participants.",
        "df": "The further parameters, summed over participants.",
        "p": "From χ². It is conservative where the special case lies at the end of a parameter's range.",
    },
    Output.RECOVERY: {
        "correlation": "Spearman's correlation of true and recovered values, in simulations of the study's trials.",
        "recovery": "Good from 0.8, moderate from 0.5, and else poor.",
        "bias": "The median of recovered less true.",
        "error": "The median absolute difference.",
        "n": "Simulated learners.",
    },
    Output.RECOVERY_PAIRS: {
        "study": "The simulated study.",
        "truth": "A simulated learner's value.",
        "estimate": "Its recovered value.",
    },
    Output.MODEL_RECOVERY: {
        "simulated": "The model that made the behaviour.",
        "fitted": "A model that was fitted to it.",
        "share_best": "The share of simulated participants for whom it had the best AICc.",
    },
    Output.PREDICTIVE: {
        "cue": "The cue, where there are few.",
        "trial": "The trial, or the cue's presentation, since learning began.",
        "observed": "The mean response; or the share of choices of the option that paid best over the block.",
        "predicted": "Its mean over studies simulated from the posterior.",
        "n": "Trials in the mean.",
    },
    Output.CALIBRATION: {
        "bin": "1 to 5: equal ranges of predicted probability, or fifths of the predicted responses.",
        "predicted": "The mean predicted probability of the first option, or response.",
        "observed": "The share of choices of the first option, or the mean response.",
        "n": "Trials in the bin.",
    },
    Output.PERFORMANCE: {
        "value": "The value that everyone was given; they kept their other estimates.",
        "performance": "The simulated share of choices of the option that paid best over the block.",
    },
    Output.BEHAVIOUR_CHECKS: {
        "outcome": "model_fit, adjusted for the covariates; or whether someone's behaviour was excluded.",
        "term": "The predictor.",
        "standardized": "Its standardized coefficient.",
        "F|num_df|den_df|p": "Its F test, by least squares.",
        "n": "Participants.",
    },
    Output.EXCLUSIONS: {"scope": "What the participant was left out of.", "reason": "Why."},
}
