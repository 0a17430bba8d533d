"""The section of the group's report that is about regressions."""

from collections.abc import Mapping

import pandas as pd

from bidsrl.regression.formula import parse
from bidsrl.regression.linear import Regression
from bidsrl.report.page import Section
from bidsrl.report.regression_figures import partial_regressions


def add_regressions(
    section: Section, formulas: Mapping[str, str], results: Mapping[str, Regression], recovery: pd.DataFrame
) -> None:
    """`recovery` has a row for each column of the measures that holds a parameter."""
    for name, result in results.items():
        section.heading(name)
        section.text(f"{formulas[name]}, in {len(result.outcome)} participants.")
        if len(used := recovery[recovery.index.isin(parse(formulas[name]).columns)]):
            found = (
                f"{row.Index} is {row.recovery} (rank correlation {row.correlation:.2f})" for row in used.itertuples()
            )
            section.text(
                f"From these trials, the recovery of {', and of '.join(found)}. This regression is descriptive: "
                "estimates trade off, and a hierarchy shrinks them, so a difference in one parameter can show in "
                "another. To test a symptom's effect on a parameter, list it under `effects`."
            )
        table = result.coefficients[["term", "estimate", "low", "high", "standardized", "statistic", "df", "p", "vif"]]
        section.table(table.rename(columns={"statistic": "t"}), "Coefficients with 95% intervals; p is two-sided.")
        if result.coefficients["vif"].notna().any():
            caption = "The outcome against each term, both adjusted for the others, with the 95% band of the line."
            section.figure(partial_regressions(result), caption)
