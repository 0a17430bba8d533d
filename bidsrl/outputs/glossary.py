"""What each column and statistic of the outputs means, for their sidecars."""

import re

from bidsrl.outputs.names import Output

SIGNALS = {
    "value": "The chosen option's, or shown cue's, value before this trial's update, in scaled outcome units.",
    "associability": "The chosen option's, or shown cue's, associability before this trial's update.",
    "prediction_error": "The scaled outcome, weighted by any sensitivity, less the value. Signed.",
    "unsigned_prediction_error": "The absolute value of prediction_error.",
    "outcome": "The outcome, in the units of the events file.",
    "choice_probability": "The model's probability of the choice that was made.",
    "unchosen_value": "The mean value of the options that were offered and not chosen.",
}
SHARED = {
    "participant_id": "The participant.",
    "session": "The session.",
    "condition": "The condition, which has its own parameters; n/a if the study has none.",
    "model": "The learning model.",
    "parameter": "The model's parameter.",
    "glm": "The first-level GLM.",
    "contrast": "The first-level contrast.",
    "region": "The region.",
    "voxels": "The region's voxels that were used: those in the brain mask that have signal.",
    "coverage": "The share of the region's voxels that were used.",
    "low": "The lower end of the 95% interval.",
    "high": "The upper end of the 95% interval.",
}
COLUMNS = {
    Output.MODULATORS: SIGNALS
    | {f"{name}_z": f"{name}, z-scored within participant and condition over all runs." for name in SIGNALS}
    | {
        "onset": "The row's onset in the events file, in seconds.",
        "duration": "The row's duration in the events file, in seconds. Events are modelled as impulses.",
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
    },
    Output.DESIGN: {
        r"drift_\d+": "A cosine of the high-pass filter.",
        r"censored_\d+": "Removes this volume, counted from 0.",
        "constant": "The run's mean.",
    },
    Output.VIF: {
        "regressor": "A column of the design.",
        "vif": "Its variance inflation, after the filter, censoring and confounds; inf if it is collinear.",
        "flagged": "Whether the VIF is above 5.",
    },
    Output.REGION_MEANS: {"mean": "The mean effect over the region's voxels, in the units of the effect map."},
    Output.PARAMETERS: {
        "estimate": "The posterior mean, on the natural scale.",
        "sd": "The posterior standard deviation.",
        "converged": "Whether the fit passed every convergence check.",
    },
    Output.POPULATION: {
        "term": "The population's mean or spread, on the scale of the parameter's link.",
        "estimate": "The posterior mean.",
        "r_hat": "Rank-normalised split R-hat.",
        "ess": "The bulk effective sample size.",
    },
    Output.EXCLUSIONS: {"scope": "What the participant was left out of.", "reason": "Why."},
    Output.CLUSTERS: {
        "effect": "`mean` for the group mean; else the column that the maps were regressed on.",
        "direction": "The sign of the effect.",
        "size": "Voxels in the cluster.",
        "peak_t": "The cluster's most extreme t.",
        "[xyz]": "The peak's coordinate, in mm.",
        "p_uncorrected": "The random-field p-value of the cluster's size.",
        "p_fwe": "The family-wise random-field p-value; doubled when both directions are tested.",
        "q_fdr": "The topological false discovery rate; doubled when both directions are tested.",
        "p_permutation": "The family-wise p-value of the cluster's mass, by permutation.",
        "p_family": "p_permutation, Bonferroni-corrected over all the maps that were tested.",
        "n": "Participants in the test.",
    },
    Output.REGIONS: {
        "measure": "The eigenvariate's column in measures.tsv.",
        "n": "Participants with this contrast.",
        "variance_explained": "The share of the uncentred sum of squares that the eigenvariate explains.",
        "correlation_with_mean": "The eigenvariate's correlation with the region's mean, over participants.",
        "flagged": "Whether that correlation is below 0.9.",
    },
    Output.REGRESSIONS: {
        "regression": "The regression's name in the study file.",
        "term": "The term, named as in R.",
        "estimate": "The coefficient.",
        "standardized": "The coefficient × the SD of the term's column / the SD of the outcome.",
        "se": "The coefficient's standard error.",
        "statistic": "t.",
        "df": "The residual degrees of freedom.",
        "p": "The two-sided p-value, not corrected for other regressions.",
        "n": "Participants with every column of the formula.",
        "vif": "The term's variance inflation.",
    },
}
STATISTICS = {
    "effect": "The effect, in percent of the voxel's mean signal, per impulse of unit area or per SD of a modulator.",
    "variance": "The variance of the effect.",
    "t": "Student's t.",
    "z": "The normal deviate with the same tail probability as t.",
    "tFdr": "t in the clusters that survive topological FDR; 0 in the rest of the mask.",
    "tPermutation": "t in the clusters whose mass survives the permutation test; 0 in the rest of the mask.",
    "pVoxel": "The family-wise p-value of each voxel, by permutation.",
}


def describe(output: Output, column: str) -> str:
    known = COLUMNS.get(output, {}) | SHARED
    return next(text for pattern, text in known.items() if re.fullmatch(pattern, column))
