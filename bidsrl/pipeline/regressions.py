"""Step: the study file's regressions over the table of measures."""

import numpy as np
import pandas as pd

from bidsrl.core.algebra import HIGH_VIF
from bidsrl.core.fit import Fit
from bidsrl.core.problems import Problems, check_columns, listing
from bidsrl.core.records import Note, incomplete_rows
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.measures import column_names
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.regression_plan import named_columns
from bidsrl.regression.formula import parse
from bidsrl.regression.linear import Regression, regress
from bidsrl.report.page import Page
from bidsrl.report.regressions import add_regressions


def check_regressions(plan: Plan, known: pd.DataFrame, coming: list[str]) -> None:
    """`known` are the measures that need no fit, and `coming` names the rest."""
    check_columns(named_columns(plan.study.regressions), [*known, *coming])


def run_regressions(
    plan: Plan, fit: Fit, measures: pd.DataFrame, region_columns: pd.DataFrame
) -> tuple[dict[str, Regression], list[Note]]:
    """`region_columns` gives the `region`, `glm`, `contrast`, `signal` and `condition` of each region's `measure`."""
    fitted = set(column_names(fit.parameters))
    problems, results, notes = Problems(), {}, []
    for name, formula in plan.study.regressions.items():
        with problems.collect(plan.study_file, f"Regression {name}: "):
            results[name] = regress(formula, measures)
            notes += incomplete_rows(measures[parse(formula).columns], f"the regression {name}")
            terms = results[name].coefficients
            if plan.study.model.groups and fitted.intersection(parse(formula).columns):
                terms[["p", "low", "high"]] = np.nan
                notes.append(Note(f"Regression {name} has no p-values: its parameters were fitted group by group."))
            if len(high := terms.loc[terms["vif"] > HIGH_VIF, "term"]):
                notes.append(Note(f"Regression {name}: VIF is above {HIGH_VIF} for {listing(high)}."))
    problems.raise_any()
    return results, notes


def write_regressions(
    plan: Plan, results: dict[str, Regression], recovery: pd.DataFrame, step: Step, page: Page
) -> None:
    """`recovery` has a row for each column of the measures that holds a parameter."""
    if results:
        tables = pd.concat({name: result.coefficients for name, result in results.items()}, names=["regression"])
        step.table(Output.REGRESSIONS, tables.reset_index(level=0), about={"Formulas": plan.study.regressions})
        add_regressions(page["Regressions"], plan.study.regressions, results, recovery)
