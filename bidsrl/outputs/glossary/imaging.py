"""The columns of the tables about the first level and regions."""

from bidsrl.outputs.names import Output

QUALITY = {
    "tsnr": "The region's mean temporal SNR: the mean signal over the SD of the GLM's residuals, after smoothing.",
    "relative_intensity": "The mean intensity of the region's voxels in the brain mask, over the brain's median.",
}
MEANS = {"mean": "The mean effect over the region's voxels, as a coefficient of the regressor."} | QUALITY
RESPONSES = {
    "level": "Whether the modulator was above (high) the participant's mean for these events, or not (low).",
    "time": "Seconds after the event.",
    "response": "The region's mean percent signal change, less other events, confounds and drifts.",
    "events": "The events that it is estimated from.",
}
OVER_PARTICIPANTS = {
    "se": "Its standard error over participants.",
    "low": "The lower end of its 95% interval over participants, at this time alone.",
    "high": "The upper end of that interval.",
    "n": "Participants.",
}
COLUMNS = {
    Output.DESIGN: {
        r"drift_\d+": "A cosine of the high-pass filter.",
        r"cosine_?\d+": "A cosine of fMRIPrep's high-pass filter.",
        r"censored_\d+": "Removes this volume, counted from 0.",
        "constant": "The run's mean.",
    },
    Output.VIF: {
        "regressor": "A column of the design.",
        "vif": "Its variance inflation, after the filter, censoring and confounds; inf if it is collinear.",
        "flagged": "Whether the VIF is above 5.",
    },
    Output.CONTRASTS: {
        "vif": "Its variance, over what it would be with uncorrelated columns; for several rows, the largest.",
        "flagged": "Whether the VIF is above 5.",
        "weights": "The weights of the design's columns that this run estimates; `;` separates rows.",
    },
    Output.DESIGN_CORRELATIONS: {
        "regressor": "A task column of the design.",
        ".+": "Its correlation with this column, after the filter and censoring.",
    },
    Output.SPECTRUM: {
        "frequency": "In Hz.",
        "before": "The mean power of a sample of voxels' least-squares residuals; white noise has 1.",
        "after": "The same, of the whitened residuals.",
    },
    Output.SERIES: {
        "mean_.+": "The region's mean percent signal change, with nothing taken out.",
        "eigenvariate_.+": "Its first eigenvariate, after taking out confounds and drifts; n/a in censored volumes.",
    },
    Output.RESPONSES: RESPONSES,
    Output.GROUP_RESPONSES: RESPONSES | OVER_PARTICIPANTS,
    Output.REGION_MEANS: MEANS,
    Output.REGION_VALUES: MEANS,
    Output.COVERAGE: {"brain_coverage": "The participant's share of the voxels that most participants' maps have."},
    Output.REGIONS: {name: f"{text} The participants' median." for name, text in QUALITY.items()}
    | {
        "measure": "The eigenvariate's column in measures.tsv.",
        "n": "Participants in the eigenvariate.",
        "variance_explained": "The share of the uncentred sum of squares that the eigenvariate explains.",
        "correlation_with_mean": "The eigenvariate's correlation with the region's mean, over participants.",
        "defined_by": "Participants whose values of this contrast helped to define the region. They have no "
        "eigenvariate, and their mean is over the region as defined without them.",
        "flagged": "Whether the correlation with the mean is below 0.9.",
    },
}
