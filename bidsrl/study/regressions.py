"""The study file's sections about measures and regressions."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from bidsrl.study.section import Name, Section

Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
BuiltIn = Literal[
    "response_time",
    "switching_history",
    "switching_condition",
    "switching_associability",
    "switching_activity",
    "switching_surprise",
]


class Measures(Section):
    tables: list[str] = []


class Analysis(Section):
    """An entry of [regressions]. It has exactly one of the first four keys."""

    formula: str | None = None
    analysis: BuiltIn | None = None
    correlate: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    mediation: Annotated[list[str], Field(min_length=3, max_length=3)] | None = None

    table: str = "measures"
    subset: str | None = None
    each: dict[Name, Annotated[list[str], Field(min_length=1)]] = {}
    correction: Literal["bonferroni", "holm", "fdr"] = "bonferroni"

    family: Literal["gaussian", "binomial"] = "gaussian"
    reml: bool = True
    without: Texts = []
    against: Texts = []
    jackknife: bool = False
    imputations: Annotated[int, Field(ge=2, le=1000)] | None = None
    per_participant: bool = False

    activity: Texts = []
    symptom: Texts = []
    random_slope: bool = True

    method: Literal["spearman", "pearson"] = "spearman"

    covariates: Texts = []
    samples: Annotated[int, Field(ge=100, le=100_000)] = 5000


Regressions: TypeAlias = dict[
    str, Annotated[Analysis, BeforeValidator(lambda value: {"formula": value} if isinstance(value, str) else value)]
]
