"""The study file's schema. docs/study-file.md explains every key."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")

Label = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9]+$", max_length=60)]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=60)]
RunName = Annotated[str, StringConstraints(pattern=r"^sub-[A-Za-z0-9+]+(_[a-z]+-[A-Za-z0-9+]+)*$")]
Probability = Annotated[float, Field(gt=0, lt=0.5)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, str_strip_whitespace=True)


class Column(Section):
    source: str = Field(alias="from")
    recode: dict[str, str | float]


class Trials(Section):
    choice: str | None = None
    options: list[str] = []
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


class Glm(Section):
    smoothing: Annotated[float, Field(ge=0, le=50)] = 6.0
    modulators: dict[str, list[str]] | None = None
    high_pass: Annotated[float, Field(ge=10)] = 128.0
    confounds: list[str] = list(MOTION)
    censor_displacement: Annotated[float, Field(gt=0, allow_inf_nan=True)] = 0.9


class Group(Section):
    effects: list[str] = []
    covariates: list[str] = []
    permutations: Annotated[int, Field(ge=0, le=1_000_000)] = 10_000
    cluster_forming_p: Probability = 0.001
    direction: Literal["positive", "negative", "both"] = "both"
    alpha: Probability = 0.05


class Region(Section):
    mask: str


class Measures(Section):
    tables: list[str] = []


class Exclude(Section):
    behaviour: list[RunName] = []
    images: list[RunName] = []
    switching_below: Probability | None = None


class Study(Section):
    task: str | None = None
    columns: dict[str, Column] = {}
    trials: Trials | None = None
    events: dict[Name, str] = {}
    skin_conductance: SkinConductance | None = None
    model: ModelSettings = ModelSettings()
    glm: dict[Label, Glm] = {"main": Glm()}
    group: Group = Group()
    regions: dict[Name, Region] = {}
    measures: Measures = Measures()
    regressions: dict[str, str] = {}
    exclude: Exclude = Exclude()
