"""The columns and statistics of the outputs about images."""

from bidsrl.outputs.names import Output

COLUMNS = {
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
