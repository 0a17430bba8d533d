"""The study file's sections about measures and regressions."""

from typing import TypeAlias

from bidsrl.study.section import Section


class Measures(Section):
    tables: list[str] = []


Regressions: TypeAlias = dict[str, str]
