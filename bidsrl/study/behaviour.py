"""The study file's sections about trials and the learning model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bidsrl.study.section import Section

MOST_OPTION_COLUMNS = 100


class Column(Section):
    source: str = Field(alias="from")
    recode: dict[str, str | float] | None = None
    other: str | float | None = None


# An expression alone stands for { from = "..." }.
Computed = Annotated[Column, BeforeValidator(lambda given: {"from": given} if isinstance(given, str) else given)]


class Rows(Section):
    start: str | None = None
    keep: str | None = None
    order: Literal["onset", "file"] | None = None


class Trials(Section):
    choice: str | None = None
    options: Annotated[list[str], Field(max_length=MOST_OPTION_COLUMNS)] = []
    missed: str | None = None
    cue: str | None = None
    response: str | None = None
    outcome: str = "outcome"
    forgone_outcome: str | None = None
    stage: str | None = None
    block: str | None = None
    condition: str | None = None
    response_time: str | None = None
    response_precedes_outcome: bool = False


class SkinConductance(Section):
    column: str = "skin_conductance"
    threshold: Annotated[float, Field(gt=0)] | None = None


class ModelSettings(Section):
    name: str | None = None
    compare: list[str] | None = None
    method: Literal["hierarchical", "map", "mle"] = "hierarchical"
    fixed: dict[str, float | dict[str, float]] = {}
    free: list[str] = []
    shared: list[str] = []
    outcome_scale: Annotated[float, Field(gt=0)] | None = None
    priors: Literal["default", "brown", "homan"] = "default"
    two_stage: bool = False
    groups: str | None = None
    frozen: str | None = None
