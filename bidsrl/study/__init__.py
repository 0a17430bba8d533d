"""The study file's schema. The manual explains every key."""

from typing import Annotated

from pydantic import StringConstraints

from bidsrl.study.behaviour import Column, ModelSettings, SkinConductance, Trials
from bidsrl.study.imaging import Atlas, Glm, Group, Motion, Region
from bidsrl.study.regressions import Measures, Regressions
from bidsrl.study.section import Label, Name, Probability, Section

RunName = Annotated[str, StringConstraints(pattern=r"^sub-[A-Za-z0-9+]+(_[a-z]+-[A-Za-z0-9+]+)*$")]


class Exclude(Section):
    behaviour: list[RunName] = []
    images: list[RunName] = []
    switching_below: Probability | None = None
    motion: Motion | None = None


class Study(Section):
    task: str | None = None
    columns: dict[str, Column] = {}
    trials: Trials | None = None
    events: dict[Name, str] = {}
    skin_conductance: SkinConductance | None = None
    model: ModelSettings = ModelSettings()
    glm: dict[Label, Glm] = {"main": Glm()}
    group: Group = Group()
    atlases: dict[Name, Atlas] = {}
    regions: dict[Name, Region] = {}
    measures: Measures = Measures()
    regressions: Regressions = {}
    exclude: Exclude = Exclude()
