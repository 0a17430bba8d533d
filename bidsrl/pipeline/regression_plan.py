"""Spell out the study's regressions, and check all that needs no data."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from bidsrl.core.expression import Expression
from bidsrl.core.problems import Problems, listing, refusal, suggest
from bidsrl.pipeline.built_in_regressions import spell_out
from bidsrl.regression.correlation import correlation_formula
from bidsrl.regression.formula import Formula, parse, variable_named
from bidsrl.regression.mediation import mediation_formula
from bidsrl.regression.specification import BINOMIAL, PARTICIPANT
from bidsrl.study.regressions import Analysis, Regressions

TABLES = MEASURES, SESSIONS, REGIONS, TRIALS = "measures", "sessions", "regions", "trials"
LARGEST_FAMILY = 2000
PLACEHOLDER = re.compile(r"\{(\w+)\}")
NAME_TEMPLATE = re.compile(r"`[^`]*`|[\w.{}]+")
TEMPLATES = {"formula", "correlate", "mediation", "subset", "without", "against", "covariates"}
COMMON_KEYS = {"subset", "each", "correction", "errors"}
KEYS = {
    "formula": {"table", "family", "reml", "without", "against", "jackknife", "imputations", "per_participant"},
    "analysis": {"activity", "symptom", "random_slope", "covariates", "without", "jackknife"},
    "correlate": {"table", "method"},
    "mediation": {"table", "covariates", "samples"},
}


@dataclass(frozen=True)
class Member:
    """One analysis, with its placeholders filled in."""

    name: str
    settings: Analysis
    written: dict[str, str]  # each name in its formulas that had a placeholder, and how it was written

    @cached_property
    def formulas(self) -> list[Formula]:
        """The model, and then its rivals."""
        settings = self.settings
        if settings.correlate:
            return [correlation_formula(*settings.correlate)]
        if settings.mediation:
            x, mediator, y = settings.mediation
            return [mediation_formula(x, mediator, y, settings.covariates)]
        model = parse(str(settings.formula))
        covariates = ((variable_named(name),) for name in settings.covariates)
        model = replace(model, terms=tuple(dict.fromkeys([*model.terms, *covariates])))
        return [model, *dict.fromkeys([*map(parse, settings.against), *map(model.without, settings.without)])]

    @cached_property
    def subset(self) -> Expression | None:
        return None if self.settings.subset is None else Expression.parse(self.settings.subset)

    @property
    def modelled(self) -> list[str]:
        return list(dict.fromkeys(column for formula in self.formulas for column in formula.columns))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.modelled, *(self.subset.columns if self.subset else [])]))


@dataclass(frozen=True)
class Entry:
    """An entry of [regressions]: one analysis, or a family of them."""

    name: str
    settings: Analysis
    members: list[Member]


def plan_regressions(regressions: Regressions) -> list[Entry]:
    problems, entries = Problems(), []
    for name, written in regressions.items():
        with problems.collect(context=f"Regression {name}: "):
            _check_keys(written)
            for own_name, settings in (spell_out(name, written) if written.analysis else {name: written}).items():
                entries.append(Entry(own_name, settings, _members(own_name, settings)))
                for member in entries[-1].members:
                    _check_member(member)
    problems.raise_any()
    names = [member.name for entry in entries for member in entry.members]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise refusal(f"Two regressions would be named {repeated!r}.", "List each value once, or rename one.")
    return entries


def check_syntax(regressions: Regressions) -> None:
    plan_regressions(regressions)


def named_columns(regressions: Regressions) -> list[str]:
    """Every column that the regressions may take from the measures."""
    members = [member for entry in plan_regressions(regressions) for member in entry.members]
    return list(dict.fromkeys(column for member in members for column in member.columns if column != PARTICIPANT))


def _check_keys(settings: Analysis) -> None:
    given = settings.model_fields_set
    if len(kinds := given.intersection(KEYS)) != 1:
        raise refusal(f"It has {len(kinds)} of the keys {listing(KEYS)}.", "Give exactly one.")
    (kind,) = kinds
    if idle := sorted(given - {kind} - COMMON_KEYS - KEYS[kind]):
        remedy = f"It takes only {listing(sorted(KEYS[kind] | COMMON_KEYS))}."
        raise refusal(f"{listing(idle)} cannot be used with `{kind}`.", remedy)
    if settings.table not in TABLES and "." not in settings.table:
        remedy = suggest(settings.table, TABLES)
        raise refusal(f"There is no table {settings.table!r}, and it is no file's name.", remedy)


def _members(name: str, settings: Analysis) -> list[Member]:
    templates = settings.model_dump(include=TEMPLATES, exclude_none=True)
    used = set(PLACEHOLDER.findall(str(list(templates.values()))))
    if unmatched := sorted(used.symmetric_difference(settings.each)):
        key = unmatched[0]
        raise refusal(f"{{{key}}} is not both used and listed.", f"Write {{{key}}}, and `each = {{ {key} = [...] }}`.")
    if prod(map(len, settings.each.values())) > LARGEST_FAMILY:
        raise refusal(f"`each` makes more than {LARGEST_FAMILY} analyses.", "Shorten its lists.")
    formulas = " ".join([settings.formula or "", *settings.against, *settings.covariates])
    names = [name.strip("`") for name in NAME_TEMPLATE.findall(formulas) if PLACEHOLDER.search(name)]
    members = []
    for values in product(*settings.each.values()):
        choices = dict(zip(settings.each, values, strict=True))
        filled = settings.model_copy(update={key: _fill(template, choices) for key, template in templates.items()})
        varying = [value for key, value in choices.items() if settings.each[key][1:]]
        written = {own: one for one in names if (own := _fill(one, choices).replace("`", "")).strip("01 ")}
        members.append(Member(f"{name}[{', '.join(varying)}]" if varying else name, filled, written))
    return members


def _fill(template: Any, choices: dict[str, str]) -> Any:
    if isinstance(template, list):
        return [_fill(text, choices) for text in template]
    return PLACEHOLDER.sub(lambda match: choices[match[1]], template)


def _check_member(member: Member) -> None:
    settings, (model, *rivals) = member.settings, member.formulas
    if member.subset and not member.subset.columns:
        raise refusal(f"The subset {settings.subset!r} names no column.", "Write it like \"gender == 'male'\".")
    if settings.jackknife and not rivals:
        raise refusal("The jackknife is of a comparison, and there is none.", "Add `without` or `against`.")
    if settings.imputations and (rivals or settings.per_participant):
        raise refusal("Imputed models cannot be compared, or fitted per participant.", "Make that another entry.")
    if settings.per_participant and (rivals or model.random or settings.family == BINOMIAL):
        raise refusal("`per_participant` is for one linear model without random effects.", "Check the keys.")
