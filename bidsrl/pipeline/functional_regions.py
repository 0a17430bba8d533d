"""Regions that are the clusters of a group map, and what may be tested in them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import check_columns, refusal
from bidsrl.core.records import Note
from bidsrl.pipeline.analyses import Analysis, Subject, defining, defining_contrast
from bidsrl.pipeline.effects import MEAN, columns_of
from bidsrl.pipeline.group_tests import GroupTest, plan_tests
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.plan import Plan
from bidsrl.regions.definitions import Voxels, confine


@dataclass(frozen=True)
class Definition:
    test: GroupTest

    @property
    def participants(self) -> list[str]:
        return list(self.test.design.table.index)

    @property
    def by_mean(self) -> bool:
        """Choosing voxels by their mean tells nothing of who differs from it, so symptoms can still be tested."""
        return self.test.effect == MEAN

    def check_searchable(self, test: GroupTest, region: str) -> bool:
        """Refuse a test that the choice of these voxels would bias. Return whether the two share participants."""
        defining = set(self.participants)
        tested = set(test.design.table.index)
        if defining.isdisjoint(tested):
            return False
        if not self.by_mean or test.effect == MEAN:
            remedy = "Define it in another cohort. Where a mean defines it, `mean = false` still tests the effects."
            raise refusal(f"Testing {test.name} is circular: these participants' own maps define {region}.", remedy)
        if defining != tested:
            cause = (
                f"Testing {test.name} is circular: {len(defining)} participants' mean defines {region}, and they are "
                f"{len(defining & tested)} of the {len(tested)} tested."
            )
            raise refusal(cause, "Define it in another cohort, or give it a `subset` of exactly those who are tested.")
        return True


def plan_definition(
    plan: Plan, name: str, jobs: Mapping[str, Job], measures: pd.DataFrame, terms: ParameterTerms
) -> tuple[Definition, list[Note]]:
    region = plan.study.regions[name]
    glm, contrast = defining_contrast(region, plan.imaging.glms)
    settings = defining(region, plan.study.group).model_copy(update={"mean": False})
    subject = Subject(glm, contrast.label, {contrast.label: 1.0})
    analysis = Analysis(f"the definition of {name}", settings, [subject], adjust_for_signal_sd=False)
    check_columns(columns_of([region.effect, *settings.covariates], region.subset), measures)
    tests, notes = plan_tests(analysis, jobs, measures, terms)
    if not tests or len(tests[0].design.tested) > 1:
        cause = notes[-1].text if not tests else f"{region.effect} needs an F test."
        raise refusal(cause, "Define the region by one effect that can be estimated.")
    return Definition(tests[0]), notes


def find_clusters(
    plan: Plan, name: str, definition: Definition, placed: Voxels
) -> tuple[np.ndarray, Voxels, np.ndarray]:
    """Give the region's voxels; and if a mean defines it, those without each participant, and by precision."""
    from bidsrl.regions.clusters import ClusterSearch

    settings, test = plan.study.regions[name], definition.test
    data, mask = next(test.read(plan.options.nprocs))
    searched = np.zeros_like(mask)
    searched.flat[confine(plan.imaging.regions[name], np.flatnonzero(mask), test.grid, placed)] = True
    if not searched.any():
        raise refusal("`within` and `where` leave no voxel of the maps.", "Check them.")
    search = ClusterSearch(data, mask, searched, test.grid, settings.p, settings.direction, settings.min_size)
    design = test.design.table.to_numpy()
    with thread_pool(1):
        whole = search.of(design, test.design.weights)
        if not len(whole):
            cause = f"{test.name} has no cluster of {settings.min_size} voxel(s) at p < {settings.p:g} there."
            raise refusal(cause, "Define the region in another way.")
        if not definition.by_mean:
            return whole, {}, whole
        without = dict(zip(definition.participants, search.without_each(), strict=True))
        return whole, without, search.of_weighted_mean()
