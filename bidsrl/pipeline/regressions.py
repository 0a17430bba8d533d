"""Step: the study file's regressions over the table of measures."""

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problems, listing
from bidsrl.core.records import Note
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.regressors import HIGH_VIF
from bidsrl.regression.formula import parse
from bidsrl.regression.linear import Regression, regress


def run_regressions(plan: Plan, measures: pd.DataFrame, fitted: set[str]) -> tuple[dict[str, Regression], list[Note]]:
    """`fitted` are the columns that hold the model's parameters."""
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


def incomplete_rows(table: pd.DataFrame, scope: str) -> list[Note]:
    missing = table.isna()
    return [
        Note(f"There is no value for {listing(table.columns[row])}.", str(participant), scope)
        for participant, row in missing[missing.any(axis=1)].iterrows()
    ]


def coefficient_table(results: dict[str, Regression]) -> pd.DataFrame:
    tables = {name: result.coefficients for name, result in results.items()}
    return pd.concat(tables, names=["regression"]).reset_index(level=0)
