"""Step: test each effect on the model's parameters, inside the hierarchy, and on the quality of behaviour."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress
from bidsrl.core.problems import InputError
from bidsrl.core.records import Note, incomplete_rows
from bidsrl.pipeline.effects import MEAN, columns_of, design_for, in_subset, terms_of, variables_of
from bidsrl.pipeline.model_checks import like_main
from bidsrl.pipeline.plan import Plan
from bidsrl.regression.formula import Term, Variable
from bidsrl.regression.linear import regress
from bidsrl.regression.matrix import complete_values


def _known_effects(plan: Plan, known: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The effects and the covariates that are `known` apart from the fit."""
    group = plan.study.group
    effects, covariates = (
        [name for name in dict.fromkeys(names) if name != MEAN and set(columns_of([name])) <= set(known)]
        for names in (group.effects, group.covariates)
    )
    return effects, covariates


def effect_tables(plan: Plan, known: pd.DataFrame) -> tuple[dict[str, pd.DataFrame], list[Note]]:
    """For each effect, the complete rows of its predictors. Refuses those that cannot be estimated."""
    effects, covariates = _known_effects(plan, known)
    subset, scope = plan.study.group.subset, "the effects on parameters"
    subset = subset if effects and set(columns_of([], subset)) <= set(known) else None
    tables, (known, notes) = {}, in_subset(known.loc[plan.participants], subset, scope)
    for effect in effects:
        design, variables = design_for(effect, covariates, known), variables_of([effect, *covariates])
        table = pd.DataFrame({str(name): column for name, column in complete_values(variables, known).items()})
        tables[effect] = table.join(design.table[design.products])
        notes += incomplete_rows(known[columns_of([effect, *covariates])], f"the effect of {effect} on parameters")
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
        found[effect] = terms.assign(
            tested=_tested(effect, terms["term"]), n=len(table), converged=with_effect.converged
        )
        notes += [Note(f"With {effect} inside the hierarchy: {with_effect.warning}")] if with_effect.warning else []
    return pd.concat(found, names=["effect"]).reset_index(level=0), notes


def _tested(effect: str, terms: pd.Series) -> pd.Series:
    """An interaction's columns are named for its variables and their levels."""

    def is_of(name: str, term: Term) -> bool:
        parts = name.split(":")
        if len(term) == 1:
            return name == str(term[0])
        return len(parts) == len(term) and all(map(str.startswith, parts, map(str, term)))

    return terms.map(lambda name: any(is_of(name, term) for term in terms_of(effect)))


def behaviour_checks(plan: Plan, known: pd.DataFrame, model_fit: pd.Series) -> pd.DataFrame:
    """Is the model's fit related to symptoms, and do those who were left out differ from the rest?"""
    left_out = {note.participant for note in plan.notes if note.excluded_from and note.whole}
    table = known.assign(model_fit=model_fit, excluded=known.index.isin(left_out) * 1.0)

    def term(variable: Variable) -> str:
        return str(variable._replace(column=f"`{variable.column}`"))

    tests = {}
    effects, covariates = _known_effects(plan, known)
    for variables in (list(dict.fromkeys([one, *variables_of(covariates)])) for one in variables_of(effects)):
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
