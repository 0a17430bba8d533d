"""The columns of the tables of regressions, in the order in which they are written."""

from bidsrl.outputs.names import Output

_NAME = {"regression": "The regression's name in the study file, and in brackets its values of `each`."}
_ROWS = {"n": "The rows that were used; participants, for a regression fitted per participant."}
_P = {
    "p": "The two-sided p-value, not corrected; n/a where there is no valid test, and the report says why. For a "
    "region's value, it is the largest of those with and without the signals' size taken out."
}
_FAMILY = {"p_family": "p, corrected over the same test in the entry's other members; n/a if it has none."}
_INTERVAL = {"low": "The lower end of the 95% interval.", "high": "The upper end of the 95% interval."}
_LEVEL = {"modelled_level": "The label whose log odds are modelled; n/a unless the outcome is one of two labels."}
_RIVAL = {"rival": "The formula that the regression is compared with; both are fitted by maximum likelihood."}
_RATIO = {
    "chi2": "The likelihood-ratio statistic; n/a unless one model is a special case of the other.",
    "df": "The difference in their numbers of parameters.",
    "F": "The robust test of the fixed terms that only one model has; n/a with classical errors.",
    "num_df": "Its numerator's degrees of freedom, with Greenhouse and Geisser's correction.",
    "den_df": "Its denominator's.",
    "p": "The p-value of F, or of chi2 where there is no F; not corrected. Small values favour the larger model.",
    "aic_difference": "The rival's AIC less the regression's; positive favours the regression.",
}

COLUMNS = {
    Output.REGRESSIONS: {
        **_NAME,
        "term": "The term, named as in R.",
        "estimate": "The coefficient, at the `centres` of regression_fits.tsv; in log odds, in a logistic model.",
        "standardized": "The coefficient × the SD of the term's column / the SD of the outcome.",
        "se": "The coefficient's standard error; robust, unless the entry asks for classical errors.",
        "statistic": "t, or z where df is n/a.",
        "df": "The degrees of freedom of t, which with robust errors are each term's own.",
        **_P,
        **_ROWS,
        "vif": "The term's variance inflation.",
        **_INTERVAL,
        **_FAMILY,
        **_LEVEL,
    },
    Output.ANOVA: {
        **_NAME,
        "term": "The term, averaged over the factors that it interacts with, and at the mean of such numbers "
        "(type III); at 0, with classical errors.",
        "F": "The F statistic; in a logistic model with classical errors, Wald's χ² / num_df.",
        "num_df": "The numerator's degrees of freedom; for robust errors, with Greenhouse and Geisser's correction.",
        "den_df": "The denominator's; n/a in a logistic model with classical errors.",
        **_P,
        **_ROWS,
        **_FAMILY,
    },
    Output.REGRESSION_FITS: {
        **_NAME,
        "formula": "The formula, with its terms spelled out.",
        "table": "The table that it ran on; trials are the answered ones.",
        "subset": "The condition that chose its rows.",
        "family": "gaussian (linear) or binomial (logistic).",
        "errors": "robust or classical.",
        "centres": "The means that were subtracted from the numbers in products.",
        **_LEVEL,
        "method": "OLS, REML, ML, Laplace, imputed, per_participant, mediation, spearman or pearson.",
        "n": "The rows that were used.",
        "participants": "The participants whom they came from.",
        "outside_subset": "The table's rows that do not meet the subset.",
        "incomplete": "The subset's rows that lack a value.",
        "log_likelihood": "The maximum; of the restricted likelihood for REML, which cannot compare fixed effects.",
        "aic": "Akaike's criterion, from log_likelihood.",
        "bic": "Schwarz's criterion, from log_likelihood and n.",
        "residual_variance": "The variance of the noise in a linear model.",
        "singular": "Whether a random effect's variance is 0, or some are perfectly correlated.",
    },
    Output.RANDOM_EFFECTS: {
        **_NAME,
        "group": "The column whose levels the effects vary over.",
        "term": "The random effect.",
        "other_term": "The one that it covaries with; n/a in the row of its variance.",
        "covariance": "Their covariance, or its variance.",
        "sd": "Its standard deviation.",
        "correlation": "Their correlation.",
    },
    Output.REGRESSION_COMPARISONS: {
        **_NAME,
        **_RIVAL,
        **_RATIO,
        **_FAMILY,
        **_ROWS,
        "log_likelihood": "The regression's maximum log-likelihood.",
        "rival_log_likelihood": "The rival's.",
        "aic": "The regression's AIC.",
        "rival_aic": "The rival's.",
        "rival_singular": "Whether the rival's fit is singular.",
        "jackknife_chi2_min": "The smallest chi2 with one participant left out.",
        "jackknife_chi2_max": "The largest.",
        "jackknife_p_max": "The largest p with one participant left out, not corrected.",
    },
    Output.JACKKNIFE: {**_NAME, **_RIVAL, "participant_id": "The participant who was left out.", **_RATIO},
    Output.CORRELATIONS: {
        **_NAME,
        "x": "One column.",
        "y": "The other.",
        "method": "spearman or pearson.",
        "estimate": "The correlation.",
        **_P,
        **_ROWS,
        **_INTERVAL,
        **_FAMILY,
    },
    Output.MEDIATION: {
        **_NAME,
        "path": "a, b, c (total), c_prime (direct), indirect (a × b) or, with classical errors, indirect_sobel.",
        "predictor": "Where the path starts.",
        "outcome": "Where it ends.",
        "estimate": "The coefficient, or the product of a and b.",
        "standardized": "The estimate × the SD of the predictor / the SD of the outcome.",
        "se": "The standard error; for indirect, the SD over its samples.",
        "statistic": "t, or Sobel's z.",
        "df": "The degrees of freedom of t.",
        **_P,
        **_ROWS,
        **_INTERVAL,
        "standardized_low": "low, standardized.",
        "standardized_high": "high, standardized.",
        "samples": "The random samples that gave the indirect path's interval and p.",
        **_FAMILY,
    },
}
