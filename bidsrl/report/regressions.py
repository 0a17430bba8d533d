"""The section of the group's report that is about regressions."""

import pandas as pd

from bidsrl.core.problems import listing
from bidsrl.outputs.names import Output
from bidsrl.regression.matrix import INTERCEPT
from bidsrl.report import regression_figures as figures
from bidsrl.report.finding import Finding, introduction
from bidsrl.report.page import Section

# The column that says which test a row is, in each table that has tests.
TESTED = {
    Output.REGRESSIONS: "term",
    Output.ANOVA: "term",
    Output.REGRESSION_COMPARISONS: "rival",
    Output.CORRELATIONS: "method",
    Output.MEDIATION: "path",
}
SHOWN = {
    Output.REGRESSIONS: (
        "term estimate low high standardized statistic df p p_family vif",
        "Coefficients with 95% intervals. p is two-sided, from t, or from z where there is no df.",
    ),
    Output.ANOVA: (
        "term F num_df den_df p p_family",
        "Type III tests: a term is averaged over the factors that it interacts with, and taken at 0 of such numbers, "
        "which is their mean if they were centred.",
    ),
    Output.RANDOM_EFFECTS: ("term sd correlations", "The random effects' SDs, and correlations with the rows above."),
    Output.REGRESSION_COMPARISONS: (
        "rival chi2 df F num_df den_df p p_family aic_difference jackknife_p_max",
        "Tests of nested models: p is from F where there is one, and otherwise from the likelihood ratio. "
        "A positive AIC difference favours the formula over its rival.",
    ),
    Output.CORRELATIONS: ("estimate low high n p p_family", "Correlations with 95% intervals; p is two-sided."),
    Output.MEDIATION: (
        "path estimate standardized standardized_low standardized_high p p_family",
        "Paths with 95% intervals. Mediation in observed data does not show that one thing causes another.",
    ),
}


def add_regressions(section: Section, findings: list[Finding]) -> None:
    for finding in findings:
        section.heading(finding.name)
        section.text(introduction(finding))
        if finding.reliability:
            shares = listing(f"{share:.0%} for {name}" for name, share in finding.reliability.items())
            section.text(
                "Parameters enter as unmixed values, so that a difference in one cannot pass for another. The share "
                f"of their variance that is not noise is about {shares}. Noise lowers a correlation or a standardized "
                "slope, and a parameter adjusts other terms only for that share of itself."
            )
        _add_tables(section, finding)
        (_add_family_figures if finding.is_family else _add_figures)(section, finding)
        if (left_out := finding.tables.get(Output.JACKKNIFE)) is not None:
            caption = "Each dot is the comparison without one participant, and the bar is that with everyone."
            tests = finding.tables[Output.REGRESSION_COMPARISONS]
            if tests["p"].notna().any():
                caption += " A dotted line marks an uncorrected p of 0.05."
            figure = figures.jackknives(_by_member(finding, tests), _by_member(finding, left_out))
            section.figure(figure, caption)


def _by_member(finding: Finding, table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(member=table["regression"].str.removeprefix(finding.name).str[1:-1])


def _varying(table: pd.DataFrame) -> pd.DataFrame:
    """The tests that a family is about: those that have a placeholder, if any do."""
    table = table[table["test"] != INTERCEPT] if (table["test"] != INTERCEPT).any() else table
    varies = table["test"].str.contains("{", regex=False)
    return table[varies] if varies.any() else table


def _add_tables(section: Section, finding: Finding) -> None:
    for output, (columns, caption) in SHOWN.items():
        table = finding.tables.get(output)
        if table is None or table.empty or (output is Output.ANOVA and not _anova_adds(finding)):
            continue
        names = columns.split()
        if finding.is_family:
            if output not in TESTED:
                continue
            table = table if "rival" in table else _varying(table)
            table = _by_member(finding, table).assign(**{TESTED[output]: table["test"]})
            names = ["member", *(name for name in names if name not in ("standardized", "statistic", "vif"))]
            caption += f" {output.value} has more."
        if output is Output.RANDOM_EFFECTS:
            table = _as_triangle(table)
        if "rival" in table:
            numbers = table.groupby("regression").cumcount() + 1
            rivals = table.groupby(numbers)["rival"].first()
            caption += "".join(f" Rival {number} is {rival}." for number, rival in rivals.items())
            table = table.assign(rival=numbers)
        section.table(table.filter(names).dropna(axis=1, how="all"), caption)


def _as_triangle(table: pd.DataFrame) -> pd.DataFrame:
    written = table["correlation"].map("{:.2f}".format).str.replace("-", "−")
    rows = table[table["other_term"].isna()]
    joined = rows["term"].map(written.groupby(table["other_term"]).agg(", ".join))
    return rows.assign(correlations=joined.fillna("") if joined.notna().any() else None)


def _anova_adds(finding: Finding) -> bool:
    """Otherwise each F is just the square of a t."""
    values, terms = finding.model.values, finding.model.formula.terms
    in_interaction = any(values[variable].dtype == "category" for term in terms if term[1:] for variable in term)
    return in_interaction or any(len(columns) > 1 for columns in finding.model.fixed.columns_of.values())


def _add_figures(section: Section, finding: Finding, lead: str = "") -> None:
    tables, model = finding.tables, finding.model
    if Output.MEDIATION in tables:
        caption = "Standardized paths, with 95% intervals. c is the total effect, and c’ what the mediator leaves."
        section.figure(figures.mediation_diagram(tables[Output.MEDIATION]), lead + caption)
    elif Output.CORRELATIONS in tables:
        section.figure(figures.scatter(model, finding.units), f"{lead}Each dot is a participant.")
    elif (terms := tables[Output.REGRESSIONS].query("term != @INTERCEPT")).empty:
        return
    elif tables[Output.REGRESSION_FITS]["method"].iloc[0] == "OLS":
        caption = "The outcome against each term, both adjusted for the others, with the 95% band of the line."
        section.figure(figures.partial_regressions(model, terms, finding.units), lead + caption)
    elif figure := figures.cells(model, finding.units, banded=terms["low"].notna().any()):
        caption = "Each dot is a participant. Each panel has its own least-squares fit and 95% band, not adjusted."
        section.figure(figure, lead + caption)
    elif not lead:
        caption = "95% intervals. Filled dots have p < 0.05." if terms["p"].notna().any() else "Estimates, not tested."
        section.figure(figures.forest({"": terms}, "term", _units(finding)), caption)


def _add_family_figures(section: Section, finding: Finding) -> None:
    output = next(output for output in (Output.MEDIATION, Output.CORRELATIONS, *TESTED) if output in finding.tables)
    table = _by_member(finding, _varying(finding.tables[output]))
    table = table[table["path"] == "indirect"] if output is Output.MEDIATION else table
    # The terms of highest order, and among equals the first, since covariates are usually written last.
    chosen = sorted(table.groupby("test", sort=False), key=lambda pair: -pair[0].count(":"))[:3]
    caption = "Each member's estimate, with its uncorrected 95% interval. Filled dots have p_family < 0.05."
    section.figure(figures.forest(dict(chosen), "member", _units(finding)), caption)
    for name in finding.models:
        _add_figures(section, finding.member(name), f"{name}. ")


def _units(finding: Finding) -> str:
    return "correlation" if finding.settings.correlate else "standardized coefficient"
