"""The columns of the tables of robustness and reliability."""

from bidsrl.outputs.names import Output

_FINDING = {
    "effect": "What is tested across participants: `mean`, or one of the analysis's effects.",
    "analysis": "`main` for [group], or the name of one of its further analyses.",
}
COLUMNS: dict[Output, dict[str, str]] = {
    Output.ROBUSTNESS: _FINDING
    | {
        "variant": "How the analysis differs from the main one.",
        "estimate": "The effect on the region's mean, as a coefficient of this variant's regressor. For an effect with "
        "several columns, the root mean square of the main analysis's pattern of differences.",
        "p": "Two-sided and uncorrected, with errors that allow unequal variances. For an effect with several columns "
        "it is Scheffé's, as is the interval. Between people, it is the largest with and without the signals' size.",
        "low": "The lower end of the 95% interval; between people, the lowest with and without the signals' size.",
        "high": "The upper end of that interval.",
        "n": "The participants who have a value in this variant.",
        "unit": "The mean SD of this variant's modulator over that of the main one. It turns the estimate and its "
        "interval into the main variant's units.",
        "relative": "The estimate, in the main variant's units, over the main estimate.",
        "outcome": "For a significant main effect: `holds`; `shrinks`, still significant at under half its size; "
        "`imprecise`, not significant, which noise can explain; `vanishes`, not significant and under half its size, "
        "which noise cannot; or `reverses`. Otherwise `absent`, or `appears` if this variant is significant.",
        "left_out": "For leave_one_out, the participant whose absence weakens the effect most.",
        "note": "Why the variant has no estimate.",
    },
    Output.ROBUSTNESS_VERDICTS: _FINDING
    | {
        "estimate": "The main variant's estimate.",
        "p": "The main variant's p, two-sided and uncorrected.",
        "q_fdr": "p, corrected for the false discovery rate over the rows of the same effect and analysis.",
        "verdict": "`depends` if it vanishes or reverses in some variant; else `shrinks` if it does that; else "
        "`uncertain` if it loses significance; else `holds`. It is `absent` if the main variant is not significant.",
        "variants": "The number of other variants that could be estimated.",
        "depends_on": "The variants in which it vanishes, reverses or shrinks.",
        "sentence": "The verdict in words.",
        "meaning": "What a positive estimate means.",
        "primary": "Whether the study names this contrast and effect as `primary`.",
    },
    Output.NEURAL_COMPARISON: {
        "model": "The learning model whose signals are the modulators; `none` is the GLM without them, and "
        "`trial_in_block` has that count in their place.",
        "frequency": "The expected share of the population whose region follows the model.",
        "protected_exceedance": "The probability that the model is the commonest, allowing that none may be.",
        "log_evidence": "The participants' mean cross-validated log evidence, less that of `none`.",
        "se": "The standard error of that mean.",
        "n": "The participants compared.",
    },
    Output.RELIABILITY: {
        "measure": "The column of measures.tsv. For an eigenvariate, the reliability is that of the region's mean.",
        "regressions": "The entries of [regressions] that use it, on these participants.",
        "split": "How each participant's data were halved.",
        "n": "The participants who have both halves.",
        "correlation": "Between the halves: Spearman's for a parameter, and Pearson's for a region.",
        "reliability": "Of the whole data, by Spearman and Brown's formula; 0 if the correlation is negative.",
        "low": "The lower end of its 95% interval.",
        "high": "The upper end of that interval.",
        "note": "Why there is no reliability.",
    },
}
