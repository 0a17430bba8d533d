"""The columns of the tables of regressions."""

from bidsrl.outputs.names import Output

COLUMNS = {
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
