"""The statistics of maps, and the columns of the tables of group maps."""

from bidsrl.outputs.names import Output

DOUBLED = "; doubled when both directions are tested."
TEST = {
    "effect": "`mean` for the group mean; else what the maps were regressed on.",
    "analysis": "`main` for [group], or the name of a further analysis.",
    "role": "Confirmatory if `primary` names the test, and else exploratory.",
    "direction": "The sign of the effect; `any` for an F test.",
    "n": "Participants in the test.",
    "cluster": "The cluster's number in its map.",
    "peak_t": "t at the peak; n/a in an F test.",
    "peak_F": "F at the peak, in an F test.",
    "[xyz]": "The peak's coordinate, in mm.",
    "label_.+": "This atlas's label at the peak.",
}
COLUMNS = {
    Output.CLUSTERS: TEST
    | {
        "size": "Voxels in the cluster.",
        "p_uncorrected": "The random-field p-value of the cluster's size.",
        "p_fwe": "The family-wise random-field p-value" + DOUBLED,
        "q_fdr": "The topological false discovery rate" + DOUBLED,
        "p_permutation": "The family-wise p-value of the cluster's mass, by permutation.",
        "p_size": "That of its size.",
        "p_family": "p_permutation, or without permutations p_fwe, times the number of confirmatory maps; or, if "
        "none is named, of all maps. n/a for the others.",
    },
    Output.PEAKS: TEST
    | {
        "z_score": "The normal deviate of p_uncorrected.",
        "p_uncorrected": "The peak's one-sided p-value, as SPM gives it.",
        "p_fwe": "The smaller of the random field's family-wise p-value and Bonferroni's" + DOUBLED,
        "q_fdr": "The false discovery rate among peaks" + DOUBLED,
        "listed": "Whether SPM's table would print it: up to three per cluster, over 8 mm apart.",
        "p_permutation": "The voxel's family-wise p-value, by permutation.",
        "p_tfce": "That of its threshold-free cluster enhancement.",
    },
    Output.MAP_SUMMARY: TEST
    | {
        "statistic": "t or F.",
        "threshold": "The statistic's cluster-forming threshold.",
        "clusters": "Clusters in this direction.",
        "expected_clusters": "Their expected number in one direction, with no effect.",
        "expected_size": "Their expected size, in voxels.",
        "p_set": "The set-level p-value of the number of clusters" + DOUBLED,
        "critical_peak_fwe": "The height at which a peak's p_fwe reaches alpha (SPM's FWEp).",
        "critical_peak_fdr": "The lowest peak that survives FDR (FDRp); inf if none does.",
        "critical_size_fwe": "The smallest cluster that survives FWE (FWEc); inf if none does.",
        "critical_size_fdr": "The smallest cluster that survives FDR (FDRc); inf if none does.",
        "num_df": "The rows of the contrast.",
        "df": "The residual degrees of freedom.",
        "voxels": "In the search volume.",
        "fwhm_[xyz]": "The smoothness along this axis of the array, in mm.",
        "resels": "The search volume, in resels.",
        "permutations": "The arrangements used, besides the observed one.",
        "voxels_by_.+": "Voxels that survive the permutation test of this statistic.",
    },
}
STATISTICS = {
    "effect": "The effect, in percent of the voxel's mean signal, per unit of the design's columns.",
    "variance": "The variance of the effect.",
    "t": "Student's t.",
    "F": "F.",
    "z": "The normal deviate with the same upper tail as the statistic.",
    "pVoxel": "The family-wise p-value of each voxel, by permutation.",
    "pSize": "The family-wise p-value of each cluster's size, by permutation; 1 outside clusters.",
    "pMass": "The family-wise p-value of each cluster's mass, by permutation; 1 outside clusters.",
    "pTfce": "The family-wise p-value of each voxel's threshold-free cluster enhancement, by permutation.",
} | {
    stat + name: f"{stat} in the clusters that survive {test}; 0 in the rest of the mask."
    for stat in "tF"
    for name, test in (
        ("Fdr", "topological FDR"),
        ("Fwe", "random-field FWE"),
        ("Permutation", "the permutation test of their mass"),
    )
}
