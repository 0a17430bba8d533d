"""Step: test each effect on the model's parameters, inside the hierarchy, and on the quality of behaviour."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress
from bidsrl.core.problems import InputError, listing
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


def effect_tables(
    plan: Plan, known: pd.DataFrame, measures: pd.DataFrame | None = None
) -> tuple[dict[str, pd.DataFrame], list[Note]]:
    """For each effect, the complete rows of its predictors. Refuses those that cannot be estimated.

    Without all the `measures`, as before the fit, a subset that needs them is not applied.
    """
    effects, covariates = _known_effects(plan, known)
    group, measures = plan.study.group, known.loc[plan.participants] if measures is None else measures
    subset = group.subset if effects and set(columns_of([], group.subset)) <= set(measures) else None
    chosen, notes = in_subset(measures, subset, "the effects on parameters")
    tables, known = {}, known.loc[chosen.index]
    if effects and (unused := [name for name in group.covariates if name not in covariates]):
        notes.append(Note(f"The effects on parameters are not adjusted for {listing(unused)}, which the fit gives."))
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


def behaviour_checks(plan: Plan, known: pd.DataFrame, measures: pd.DataFrame) -> pd.DataFrame:
    """Is the model's fit related to symptoms, and do those who were left out differ from the rest?"""
    left_out = {note.participant for note in plan.notes if note.excluded_from and note.whole}
    table = known.join(measures.drop(columns=known.columns, errors="ignore"))
    table = in_subset(table.assign(excluded=known.index.isin(left_out) * 1.0), plan.study.group.subset, "")[0]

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
