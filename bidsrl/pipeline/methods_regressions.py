"""The methods text about regressions."""

from functools import partial

from bidsrl.inputs.phenotype import Source
from bidsrl.outputs.names import Output
from bidsrl.regression.specification import CLASSICAL, GAUSSIAN, ROBUST
from bidsrl.report import references as cite
from bidsrl.report.finding import Finding, introduction
from bidsrl.report.methods import Methods, series
from bidsrl.report.references import Reference

HEADING = "Regressions"
CORRECTIONS = {"holm": [cite.HOLM], "fdr": [cite.FDR]}
BELL_MCCAFFREY = Reference(
    "Bell, R. M.; McCaffrey, D. F.",
    2002,
    "Bias reduction in standard errors for linear regression with multi-stage samples",
    "Survey Methodology",
    "28",
    "169-181",
)
GEISSER_GREENHOUSE = Reference(
    "Geisser, S.; Greenhouse, S. W.",
    1958,
    "An extension of Box's results on the use of the F distribution in multivariate analysis",
    "Annals of Mathematical Statistics",
    "29",
    "885-891",
)
ROBUST_CORRELATIONS = {"pearson": "the jackknife", "spearman": "the ranks' influence function"}


def describe_regressions(methods: Methods, findings: list[Finding]) -> None:
    if not findings:
        return
    say = partial(methods.say, HEADING)
    say("Tests were two-sided, and used the complete rows unless imputation is stated.")
    if any(_has_sandwich(finding) for finding in findings):
        say(
            "Robust standard errors were bias-reduced sandwich estimates (HC2, or CR2 for a participant's repeated "
            "rows), with Satterthwaite's degrees of freedom in linear and mixed models.",
            BELL_MCCAFFREY,
        )
        say("Robust tests of several coefficients had the Greenhouse-Geisser correction.", GEISSER_GREENHOUSE)
    if any(_is_classical_mixed(finding) for finding in findings):
        say("Linear mixed models with classical errors had Satterthwaite's degrees of freedom.", cite.SATTERTHWAITE)
    for finding in findings:
        methods.new_paragraph(HEADING)
        settings, tables = finding.settings, finding.tables
        correction = CORRECTIONS.get(settings.correction, []) if finding.is_family else []
        say(f"Regression {finding.name}. {introduction(finding)}", *correction)
        if settings.imputations:
            say(f"There were {settings.imputations} imputations by chained equations, pooled by Rubin's rules.")
        robust = settings.errors == ROBUST
        if settings.correlate and robust:
            say(f"The standard error of Fisher's z was from {ROBUST_CORRELATIONS[settings.method]}.")
        if settings.mediation and robust:
            say(f"The indirect path's interval was from {settings.samples:,} draws of both paths' t distributions.")
        elif settings.mediation:
            say(f"The indirect path's interval was a percentile bootstrap of {settings.samples:,} samples.")
        if (rivals := tables.get(Output.REGRESSION_COMPARISONS)) is not None:
            say(f"It was compared by AIC with {series(rivals['test'].unique())}.")
            tested = rivals[rivals["p"].notna()]
            if tested["F"].notna().any():
                say("Models with nested fixed terms were compared by a robust F test.")
            if tested["F"].isna().any():
                say(f"Nested {'random effects' if robust else 'models'} were compared by likelihood ratio.")
        if Output.JACKKNIFE in tables:
            say("Each comparison was repeated without each participant.")


def _has_sandwich(finding: Finding) -> bool:
    settings = finding.settings
    return settings.errors == ROBUST and not settings.correlate and not settings.per_participant


def _is_classical_mixed(finding: Finding) -> bool:
    return finding.settings.errors == CLASSICAL and finding.settings.family == GAUSSIAN and bool(finding.model.random)


def describe_unmixing(methods: Methods, parameters: list[str]) -> None:
    """Say how the fitted parameters that some test uses entered it."""
    if parameters:
        methods.say(
            "Measures",
            f"Tests used unmixed values of {series(parameters)}: each participant's score (the gradient of their "
            "marginal log-likelihood in the population's means) times the inverse of the mean observed information, "
            "under a normal population fitted without any measure. They were mapped linearly to the parameter's "
            "scale and, as predictors, shrunk by their reliability.",
        )


def describe_measures(methods: Methods, sources: list[Source], used: list[str]) -> None:
    """Those that bidsrl computed or read from FreeSurfer, and that a result rests on."""
    meanings = {name: text for source in sources for name, text in source.descriptions.items() if name in used}
    if volumes := [name for name, text in meanings.items() if "FreeSurfer" in text and text.endswith("in mm³.")]:
        methods.say("Measures", f"FreeSurfer gave {series(volumes)}, in mm³.", cite.FREESURFER)
    if "framewise displacement" in meanings.get("head_motion", ""):
        methods.say("Measures", "Head motion was the mean framewise displacement over all volumes.")
