"""Step: test each effect on the model's parameters, inside the hierarchy, and on the quality of behaviour."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress
from bidsrl.core.problems import InputError
from bidsrl.core.records import Note, incomplete_rows
from bidsrl.pipeline.model_checks import like_main
from bidsrl.pipeline.plan import Plan
from bidsrl.regression.formula import Variable, variable_named
from bidsrl.regression.linear import regress
from bidsrl.regression.matrix import complete_values, design_matrix


def _predictors(plan: Plan, known: pd.DataFrame) -> dict[str, list[Variable]]:
    """Each effect and then the covariates, if they are `known` apart from the fit."""
    effects, covariates = (
        [variable for variable in map(variable_named, names) if variable.column in known]
        for names in (plan.study.group.effects, plan.study.group.covariates)
    )
    return {str(effect): list(dict.fromkeys([effect, *covariates])) for effect in effects}


def effect_tables(plan: Plan, known: pd.DataFrame) -> tuple[dict[str, pd.DataFrame], list[Note]]:
    """For each effect, the complete rows of its predictors. Refuses those that cannot be estimated."""
    tables, notes, known = {}, [], known.loc[plan.participants]
    for effect, variables in _predictors(plan, known).items():
        values = complete_values(variables, known)
        design_matrix(((), *((variable,) for variable in variables)), values)
        tables[effect] = pd.DataFrame({str(variable): column for variable, column in values.items()})
        notes += incomplete_rows(
            known[[variable.column for variable in variables]], f"the effect of {effect} on parameters"
        )
    return tables, notes


def fit_effects(
    plan: Plan, fit: Fit, tables: dict[str, pd.DataFrame], progress: Progress
) -> tuple[pd.DataFrame, list[Note]]:
    """A fit of its own for each effect. The one that feeds the regressors stays blind."""
    found, notes, trials = {}, [], plan.behaviour.trials
    for effect, table in tables.items():
        request = like_main(plan, fit, plan.behaviour.model, "hierarchical", effects=table)
        request = replace(request, trials=trials[trials["participant_id"].isin(table.index)])
        with_effect = request.fit_once(
            lambda task, done, total, effect=effect: progress(f"{task}, with {effect}", done, total)
        )
        terms = with_effect.population[~with_effect.population["term"].isin(["mean", "spread"])]
        found[effect] = terms.assign(n=len(table), converged=with_effect.converged)
        notes += [Note(f"With {effect} inside the hierarchy: {with_effect.warning}")] if with_effect.warning else []
    return pd.concat(found, names=["effect"]).reset_index(level=0), notes


def behaviour_checks(plan: Plan, known: pd.DataFrame, model_fit: pd.Series) -> pd.DataFrame:
    """Is the model's fit related to symptoms, and do those who were left out differ from the rest?"""
    left_out = {note.participant for note in plan.notes if note.excluded_from and note.whole}
    table = known.assign(model_fit=model_fit, excluded=known.index.isin(left_out) * 1.0)

    def term(variable: Variable) -> str:
        return str(variable._replace(column=f"`{variable.column}`"))

    tests = {}
    for variables in _predictors(plan, known).values():
        tests[f"model_fit ~ {' + '.join(map(term, variables))}"] = variables[0]
        tests |= {f"excluded ~ {term(variable)}": variable for variable in variables if left_out}
    rows = []
    for formula, variable in tests.items():
        # Nobody who was left out may have the score, and then there is nothing to compare.
        with suppress(InputError):
            model = regress(formula, table)
            test = model.anova.set_index("term").loc[str(variable)]
            slope = model.coefficients["standardized"][1] if test["num_df"] == 1 else None
            rows.append((formula.partition(" ~")[0], str(variable), slope, *test, len(model.outcome)))
    return pd.DataFrame(rows, columns=["outcome", "term", "standardized", "F", "num_df", "den_df", "p", "n"])
