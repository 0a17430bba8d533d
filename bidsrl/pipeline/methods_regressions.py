"""The methods text about regressions."""

from functools import partial

from bidsrl.inputs.phenotype import Source
from bidsrl.outputs.names import Output
from bidsrl.report import references as cite
from bidsrl.report.finding import Finding, introduction
from bidsrl.report.methods import Methods, series

HEADING = "Regressions"
CORRECTIONS = {"holm": [cite.HOLM], "fdr": [cite.FDR]}


def describe_regressions(methods: Methods, findings: list[Finding]) -> None:
    if not findings:
        return
    say = partial(methods.say, HEADING)
    say("Tests were two-sided, and used the complete rows unless imputation is stated.")
    if any(
        one.model.random and one.settings.family == "gaussian" and not one.settings.per_participant for one in findings
    ):
        say("Linear mixed models had Satterthwaite's degrees of freedom.", cite.SATTERTHWAITE)
    for finding in findings:
        methods.new_paragraph(HEADING)
        settings, tables = finding.settings, finding.tables
        correction = CORRECTIONS.get(settings.correction, []) if finding.is_family else []
        say(f"Regression {finding.name}. {introduction(finding)}", *correction)
        if settings.imputations:
            say(f"There were {settings.imputations} imputations by chained equations, pooled by Rubin's rules.")
        if settings.mediation:
            say(f"The indirect path's interval was a percentile bootstrap of {settings.samples:,} samples.")
        if (rivals := tables.get(Output.REGRESSION_COMPARISONS)) is not None:
            say(f"By AIC, and by likelihood ratio if nested, it was compared with {series(rivals['test'].unique())}.")
        if Output.JACKKNIFE in tables:
            say("Each comparison was repeated without each participant.")


def describe_measures(methods: Methods, sources: list[Source], used: list[str]) -> None:
    """Those that bidsrl computed or read from FreeSurfer, and that a result rests on."""
    meanings = {name: text for source in sources for name, text in source.descriptions.items() if name in used}
    if volumes := [name for name, text in meanings.items() if "FreeSurfer" in text and text.endswith("in mm³.")]:
        methods.say("Measures", f"FreeSurfer gave {series(volumes)}, in mm³.", cite.FREESURFER)
    if "framewise displacement" in meanings.get("head_motion", ""):
        methods.say("Measures", "Head motion was the mean framewise displacement over all volumes.")
