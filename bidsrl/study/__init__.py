"""The study file's schema. The manual explains every key."""

from typing import Annotated

from pydantic import Field, StringConstraints

from bidsrl.study.behaviour import Computed, ModelSettings, Rows, SkinConductance, Trials
from bidsrl.study.imaging import Atlas, Glm, Group, Motion, Region
from bidsrl.study.regressions import Measures, Regressions
from bidsrl.study.robustness import Robustness
from bidsrl.study.section import Label, Name, Probability, Section

RunName = Annotated[str, StringConstraints(pattern=r"^[a-z]+-[A-Za-z0-9+]+(_[a-z]+-[A-Za-z0-9+]+)*$")]


class Exclude(Section):
    behaviour: list[RunName] = []
    images: list[RunName] = []
    rows: dict[RunName, list[int]] = {}
    switching_below: Probability | None = None
    motion: Motion | None = None


class Study(Section):
    task: str | None = None
    rows: Rows = Rows()
    columns: Annotated[dict[str, Computed], Field(max_length=100)] = {}
    trials: Trials | None = None
    events: Annotated[dict[Name, str], Field(max_length=50)] = {}
    skin_conductance: SkinConductance | None = None
    model: ModelSettings = ModelSettings()
    glm: dict[Label, Glm] = {"main": Glm()}
    group: Group = Group()
    atlases: dict[Name, Atlas] = {}
    regions: dict[Name, Region] = {}
    measures: Measures = Measures()
    regressions: Regressions = {}
    robustness: Robustness = Robustness()
    exclude: Exclude = Exclude()
