"""The study file's sections about images."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bidsrl.study.section import Label, Name, Positive, Probability, Section

# One value may stand for a list of one.
_LISTED = BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given)
Names = Annotated[list[str], _LISTED]
Labels = Annotated[list[str | int], _LISTED]
Direction = Literal["positive", "negative", "both"]


class Glm(Section):
    events: Names | None = None
    durations: dict[str, str | Annotated[float, Field(ge=0)]] = {}
    split: dict[str, Names] = {}
    modulators: dict[str, Names] | None = None
    contrasts: dict[Name, Annotated[Names, Field(min_length=1, max_length=50)]] = {}
    parameters: Literal["individual", "group"] = "individual"
    scale: Literal["z", "centred", "raw"] = "z"
    orthogonalise: bool = False
    derivatives: Literal["none", "time", "time+dispersion"] = "none"
    sessions: Literal["together", "apart"] = "together"
    smoothing: Annotated[float, Field(ge=0, le=50)] = 6.0
    high_pass: Annotated[float, Field(ge=10)] = 128.0
    confounds: Names = ["motion"]
    censor_displacement: Annotated[float, Field(gt=0, allow_inf_nan=True)] = 0.9


class MotionLimits(Section):
    translation: Positive | None = None
    rotation: Positive | None = None
    mean_displacement: Positive | None = None
    by: Literal["participant", "run"] = "participant"


Motion = Annotated[
    MotionLimits, BeforeValidator(lambda given: {"translation": 3.0, "rotation": 0.5} if given == "brown" else given)
]


class Analysis(Section):
    mean: bool = True
    effects: Names = []
    covariates: Names = []
    subset: str | None = None
    glms: Names | None = None
    contrasts: Names | None = None
    within: str | None = None
    blocks: str | None = None
    whole_blocks: bool = False
    permutations: Annotated[int, Field(ge=0, le=1_000_000)] = 10_000
    tfce: bool = False
    cluster_forming_p: Probability = 0.001
    direction: Direction = "both"


class Primary(Section):
    contrast: str
    effect: str = "mean"
    glm: str | None = None
    analysis: str = "main"


def _pair(given: Any) -> Any:
    return (
        dict(zip(("contrast", "effect"), given, strict=True)) if isinstance(given, list) and len(given) == 2 else given
    )


class Group(Analysis):
    alpha: Probability = 0.05
    least_coverage: Annotated[float, Field(ge=0, le=1)] = 0.0
    paired: dict[Name, str] = {}
    primary: list[Annotated[Primary, BeforeValidator(_pair)]] = []
    analyses: dict[Label, Analysis] = {}


class Region(Section):
    mask: str | None = None
    above: float | None = None
    space: str | None = None
    atlas: str | None = None
    labels: Labels = []
    centre: Annotated[list[Annotated[float, Field(ge=-1000, le=1000)]], Field(min_length=3, max_length=3)] | None = None
    radius: Annotated[float, Field(gt=0, le=500)] | None = None
    segmentation: Labels = []
    union: Names = []
    contrast: str | None = None
    glm: str | None = None
    effect: str = "mean"
    covariates: Names | None = None
    subset: str | None = None
    p: Probability = 0.001
    direction: Direction = "positive"
    min_size: Annotated[int, Field(ge=1)] = 1
    within: str | None = None
    where: str | None = None


class Atlas(Section):
    image: str | None = None
    table: str | None = None
    nilearn: str | None = None
    space: str | None = None
