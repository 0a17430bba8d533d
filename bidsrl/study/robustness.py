"""The study file's section about robustness."""

from bidsrl.study.section import Section


class Robustness(Section):
    enabled: bool = True
