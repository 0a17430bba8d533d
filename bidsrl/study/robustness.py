"""The study file's section about robustness."""

from typing import Annotated

from pydantic import Field

from bidsrl.study.section import Section


class Robustness(Section):
    enabled: bool = True
    """Whether the group level tests each region's effects under other analyses, compares the models on the regions'
    time series, and measures the reliability of what enters a regression."""
    draws: Annotated[int, Field(ge=2, le=200)] = 20
    """The number of posterior draws of the parameters that are pooled."""
    plots: Annotated[int, Field(ge=0, le=1000)] = 12
    """The most findings that get a forest plot in the report. All of them get a sentence."""
