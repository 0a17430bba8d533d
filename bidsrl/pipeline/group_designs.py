"""The second-level designs: the group mean, and each effect, with the covariates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.names import camel_case, snake_case
from bidsrl.core.problems import InputError, Problems, listing, refusal
from bidsrl.core.records import Note, incomplete_rows
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.plan import Plan
from bidsrl.regression.formula import Variable, variable_named
from bidsrl.regression.matrix import INTERCEPT, check_estimable, complete_values, design_matrix

MEAN = "mean"


@dataclass(frozen=True)
class GroupTest:
    glm: str
    contrast: str
    effect: str
    design: pd.DataFrame  # by participant
    tested: str  # its column
    meaning: str  # of a positive t

    @property
    def weights(self) -> np.ndarray:
        return (self.design.columns == self.tested) * 1.0


def plan_tests(
    plan: Plan, scanned: list[tuple[Job, Step]], measures: pd.DataFrame
) -> tuple[list[GroupTest], list[Note]]:
    """Every map to test. Participants are matched to their rows by ID."""
    group = plan.study.group
    effects = [MEAN, *dict.fromkeys(group.effects)]
    labels = {snake_case(effect) and camel_case(effect).casefold() for effect in effects}
    if "" in labels or len(labels) < len(effects):
        cause = f"The effects {listing(effects)} do not differ in their letters and digits."
        raise refusal(cause, "Rename the columns, so that they can label files.", plan.study_file)
    everyone = [job.participant for job, _ in scanned]
    problems, tests, notes = Problems(), [], []
    for effect in effects:
        variables = list(dict.fromkeys(map(variable_named, [effect, *group.covariates][effect == MEAN :])))
        table = measures.loc[everyone, list(dict.fromkeys(variable.column for variable in variables))]
        notes += incomplete_rows(table, f"the group maps of {effect}")
        with problems.collect(plan.study_file, f"Group maps of {effect}: "):
            _design(effect, variables, table)
        for glm in plan.imaging.glms:
            for contrast in glm.contrasts:
                names = {"glm": glm.name, "contrast": contrast.label, "stat": "effect"}
                having = [job.participant for job, maps in scanned if maps.holds(Output.MAP, **names)]
                try:
                    tests.append(
                        GroupTest(glm.name, contrast.label, effect, *_design(effect, variables, table.loc[having]))
                    )
                except InputError as error:
                    what = f"{contrast.label} of GLM {glm.name} was not tested for {effect}"
                    notes.append(Note(f"{what}: {len(having)} participants have it. {error.problems[0].cause}"))
    problems.raise_any()
    return tests, notes


def _design(effect: str, variables: list[Variable], table: pd.DataFrame) -> tuple[pd.DataFrame, str, str]:
    """All but the intercept is centred, so that the intercept is the mean of this sample."""
    if not variables:
        design = pd.DataFrame({INTERCEPT: 1.0}, table.index)
        check_estimable(design)
        return design, INTERCEPT, "the mean effect is above 0"
    values = complete_values(variables, table)
    matrix = design_matrix(((), *((variable,) for variable in variables)), values)
    design = (matrix.table - matrix.table.mean()).assign(**{INTERCEPT: 1.0})
    if effect == MEAN:
        return design, INTERCEPT, "the mean effect is above 0"
    tested, column = matrix.columns_of[variables[0],], values[variables[0]]
    if column.dtype != "category":
        return design, tested[0], f"the effect rises with {effect}"
    levels = column.cat.categories
    if len(levels) > 2:
        raise refusal(f"{effect} has the levels {listing(levels)}.", "Give a number, or a column of two levels.")
    return design, tested[0], f"the effect is larger in {levels[1]} than in {levels[0]}"
