"""Step: test each effect on the model's parameters, inside the hierarchy, and on the quality of behaviour."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress
from bidsrl.core.problems import InputError, listing
from bidsrl.core.records import Note, incomplete_rows
from bidsrl.fitting.effects import OF_POPULATION
from bidsrl.fitting.quality import Test, exclusion_test, model_fit_test
from bidsrl.pipeline.effects import MEAN, columns_of, design_for, in_subset, terms_of, variables_of
from bidsrl.pipeline.model_checks import like_main, model_for_effects
from bidsrl.pipeline.plan import Plan
from bidsrl.regression.formula import Term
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
    from bidsrl.fitting.unmixing import NOISE, hides_choice_noise

    model = model_for_effects(plan, fit, progress)
    blind = like_main(plan, fit, model, "hierarchical")
    if hides_choice_noise(fit):
        fixed = {name: value for name, value in blind.settings["fixed"].items() if name != NOISE}
        blind = replace(blind, settings=blind.settings | {"fixed": fixed})
    trials = plan.behaviour.trials
    found = {}
    notes = []
    for effect, table in tables.items():
        tested = _tested(effect, table.columns)
        settings = blind.settings | {"effects": table, "tested": tested}
        request = replace(blind, trials=trials[trials["participant_id"].isin(table.index)], settings=settings)
        with_effect = request.fit_once(
            lambda task, done, total, effect=effect: progress(f"{task}, with {effect}", done, total)
        )
        terms = with_effect.population[~with_effect.population["term"].isin(OF_POPULATION)]
        found[effect] = terms.assign(
            tested=terms["term"].isin(tested), model=model.name, n=len(table), converged=with_effect.converged
        )
        if with_effect.warning:
            notes.append(Note(f"With {effect} inside the hierarchy: {with_effect.warning}"))
    return pd.concat(found, names=["effect"]).reset_index(level=0), notes


def _tested(effect: str, columns: Iterable[str]) -> list[str]:
    """The columns that are of the effect. An interaction's are named for its variables and their levels."""

    def is_of(name: str, term: Term) -> bool:
        parts = name.split(":")
        if len(term) == 1:
            return name == str(term[0])
        return len(parts) == len(term) and all(map(str.startswith, parts, map(str, term)))

    return [name for name in columns if any(is_of(name, term) for term in terms_of(effect))]


def behaviour_checks(plan: Plan, known: pd.DataFrame, measures: pd.DataFrame) -> pd.DataFrame:
    """Is the model's fit related to symptoms, and do those who were left out differ from the rest?"""
    left_out = {note.participant for note in plan.notes if note.excluded_from and note.whole}
    table = known.join(measures.drop(columns=known.columns, errors="ignore"))
    table = in_subset(table.assign(excluded=known.index.isin(left_out) * 1.0), plan.study.group.subset, "")[0]

    effects, covariates = _known_effects(plan, known)
    rows = {}
    for effect in variables_of(effects):
        variables = list(dict.fromkeys([effect, *variables_of(covariates)]))
        with suppress(InputError):
            rows["model_fit", str(effect)] = model_fit_test(variables, table)
        for variable in variables if left_out else []:
            # Nobody who was left out may have the score, and then there is nothing to compare.
            with suppress(InputError):
                rows["excluded", str(variable)] = exclusion_test(variable, table, plan.options.random_seed)
    return pd.DataFrame([(*key, *test) for key, test in rows.items()], columns=["outcome", "term", *Test._fields])
