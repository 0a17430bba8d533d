"""The results of an entry of [regressions], and what was done in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from bidsrl.core.problems import listing
from bidsrl.outputs.names import Output
from bidsrl.regression.centring import describe_centres
from bidsrl.regression.formula import variable_named
from bidsrl.regression.specification import BINOMIAL, Specification
from bidsrl.report import regression_figures as figures
from bidsrl.study.regressions import Analysis

METHODS = {
    "OLS": "Least squares",
    "REML": "A linear mixed model, by REML",
    "ML": "Maximum likelihood",
    "Laplace": "A logistic mixed model, by Laplace's approximation",
    "imputed": "Pooled over multiple imputations",
    "per_participant": "Fitted in each participant, with t tests of the mean coefficients",
    "mediation": "Mediation",
    "spearman": "Spearman's rank correlation",
    "pearson": "Pearson's correlation",
}
MEMBERS_DRAWN = 6
SIGNAL = "GLM coefficient"
UNITS = {", in mm³.": "mm³", ", in mm.": "mm", " effect of GLM ": SIGNAL}
CORRECTIONS = {"bonferroni": "Bonferroni's method", "holm": "Holm's method", "fdr": "the false discovery rate"}


@dataclass(frozen=True)
class Finding:
    """The results of an entry of [regressions]. In a table of tests, `test` is the same across a family's members."""

    name: str
    settings: Analysis
    tables: dict[Output, pd.DataFrame]
    models: dict[str, Specification]  # of the first members, which get figures of their own
    columns: list[str]
    units: figures.Units = field(default_factory=dict)
    reliability: dict[str, float] = field(default_factory=dict)  # of the unmixed parameters that it uses

    @property
    def model(self) -> Specification:
        return next(iter(self.models.values()))

    def member(self, name: str) -> "Finding":
        tables = {output: table[table["regression"] == name] for output, table in self.tables.items()}
        return replace(self, name=name, tables=tables, models={name: self.models[name]})

    @property
    def is_family(self) -> bool:
        return len(self.tables[Output.REGRESSION_FITS]) > 1


def with_units(finding: Finding, descriptions: Mapping[str, str]) -> Finding:
    """For its axes: the units of the measures that bidsrl made, from their descriptions."""
    units = {name: unit for name, text in descriptions.items() for clue, unit in UNITS.items() if clue in text}
    if finding.settings.table == "regions":
        units |= dict.fromkeys(["mean", "eigenvariate"], SIGNAL)
    return replace(finding, units=units)


def introduction(finding: Finding) -> str:
    settings, fits = finding.settings, finding.tables[Output.REGRESSION_FITS]
    rows, people = (" to ".join(map(str, sorted({min(fits[key]), max(fits[key])}))) for key in ("n", "participants"))
    what = settings.formula or " → ".join(settings.mediation or []) or " and ".join(settings.correlate or [])
    text = f"{METHODS[fits['method'].iloc[0]]}: {what}"
    # A participant's own regression has no use for a covariate that is constant in them.
    kept = [one for one in settings.covariates if (variable_named(one),) in finding.model.formula.terms]
    covariates = kept if settings.per_participant else settings.covariates
    text += f", adjusted for {listing(covariates)}" if covariates else ""
    text += f", in {people} participants" + ("" if rows == people else f" and {rows} rows of {settings.table}")
    text += f", where {settings.subset}." if settings.subset else "."
    if not settings.per_participant:
        text += f" Standard errors are {settings.errors}."
    if finding.is_family and fits["centres"].notna().any():
        text += " Numbers in products were centred, so lower terms are at their means."
    elif finding.model.centres:
        text += f" {describe_centres(finding.model.centres)}"
    level = f" of {finding.model.modelled_level}" if finding.model.modelled_level and not settings.each else ""
    text += f" Coefficients are in log odds{level}." if settings.family == BINOMIAL else ""
    for key, values in settings.each.items():
        text += f" {{{key}}} is {'each of ' if values[1:] else ''}{listing(values)}."
    if finding.is_family:
        text += f" p_family corrects each test over these {len(fits)} analyses, by {CORRECTIONS[settings.correction]}."
    if "singular" in fits and len(singular := fits.loc[fits["singular"].eq(True), "regression"]):
        which = f" for {listing(singular, 5)}" if finding.is_family else ""
        text += f" The fit is singular{which}: a random effect has no variance of its own."
    return text
