"""The statistics of maps, and the columns of the tables of group maps."""

from bidsrl.outputs.names import Output

DOUBLED = "; doubled when both directions are tested."
ASKED = " It is the random-field value where the study asks for that."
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
FIELDS = {f"{name}_rft": f"{name} by random fields, as SPM gives it." for name in ("p_uncorrected", "p_fwe", "q_fdr")}
COLUMNS = {
    Output.CLUSTERS: TEST
    | {
        "size": "Voxels in the cluster.",
        "p_uncorrected": "The share of the resamples' clusters, in its direction, that are at least as large." + ASKED,
        "p_fwe": "The family-wise p-value of its size, by resampling." + ASKED,
        "q_fdr": "The topological false discovery rate, from p_uncorrected" + DOUBLED,
        "p_permutation": "The family-wise p-value of its mass, by resampling.",
        "p_size": "That of its size, by resampling whatever decides.",
        "p_family": "p_study, in a confirmatory map or if none is named; else n/a.",
        "p_study": "The p that decides: p_permutation, or p_fwe where random fields decide, times the number of "
        "confirmatory maps; or for an exploratory map, of all maps.",
        "finding": "Whether p_study is at most alpha. Only these clusters are drawn in the report.",
    }
    | FIELDS,
    Output.PEAKS: TEST
    | {
        "z_score": "The normal deviate of p_uncorrected_rft, which is the statistic's own tail.",
        "p_uncorrected": "The share of the resamples' peaks, in its direction, that are at least as high." + ASKED,
        "p_fwe": "The family-wise p-value of its height, by resampling." + ASKED,
        "q_fdr": "The false discovery rate among peaks" + DOUBLED,
        "listed": "Whether SPM's table would print it: up to three per cluster, over 8 mm apart.",
        "p_permutation": "The family-wise p-value of its height, by resampling whatever decides.",
        "p_tfce": "That of its threshold-free cluster enhancement.",
    }
    | FIELDS,
    Output.MAP_SUMMARY: TEST
    | {
        "statistic": "t or F.",
        "threshold": "The statistic's cluster-forming threshold.",
        "clusters": "Clusters in this direction.",
        "expected_clusters": "Their mean number in the resamples." + ASKED,
        "expected_size": "Their mean size there, in voxels." + ASKED,
        "p_set": "The set-level p-value of the number of clusters" + DOUBLED + ASKED,
        "critical_peak_fwe": "The height at which a peak's p_fwe reaches alpha (SPM's FWEp).",
        "critical_peak_fdr": "The lowest peak that survives FDR (FDRp); inf if none does.",
        "critical_size_fwe": "The smallest cluster that survives FWE (FWEc); inf if none does.",
        "critical_size_fdr": "The smallest cluster that survives FDR (FDRc); inf if none does.",
        "p_set_rft": "p_set by random fields, as SPM gives it.",
        "expected_.+_rft|critical_.+_rft": "The value of that name by random fields, as SPM gives it.",
        "num_df": "The rows of the contrast.",
        "df": "The residual degrees of freedom.",
        "voxels": "In the search volume.",
        "fwhm_[xyz]": "The smoothness along this axis of the array, in mm.",
        "resels": "The search volume, in resels.",
        "permutations": "The resamples used, besides the observed map.",
        "voxels_by_.+": "Voxels that survive the resampling test of this statistic, within this map alone.",
    },
}
STATISTICS = {
    "effect": "The coefficient of the design's columns. For an impulse, 1 is a peak of 0.21% of the mean signal.",
    "variance": "The variance of the effect.",
    "t": "Student's t.",
    "F": "F.",
    "tWeakest": "The t that is tested: the nearest to 0 of t and its values with the signals' size taken out.",
    "FWeakest": "The F that is tested: the least of F and its values with the signals' size taken out.",
    "z": "The normal deviate with the same upper tail as the statistic.",
    "cluster": "Each cluster's number in group/clusters.tsv; 0 in the rest of the mask.",
    "pVoxel": "The family-wise p-value of each voxel, by resampling.",
    "pSize": "The family-wise p-value of each cluster's size, by resampling; 1 outside clusters.",
    "pMass": "The family-wise p-value of each cluster's mass, by resampling; 1 outside clusters.",
    "pTfce": "The family-wise p-value of each voxel's threshold-free cluster enhancement, by resampling.",
} | {
    stat + name: f"{stat} in the clusters {which}; 0 in the rest of the mask."
    for stat in "tF"
    for name, which in (
        ("Findings", "that are findings, if there are any"),
        ("Fdr", "whose q_fdr is at most alpha"),
        ("Fwe", "whose p_fwe is at most alpha"),
        ("Permutation", "whose p_permutation is at most alpha"),
    )
}
