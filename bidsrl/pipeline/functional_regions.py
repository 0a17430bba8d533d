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


def plan_definition(
    plan: Plan, name: str, jobs: Mapping[str, Job], measures: pd.DataFrame
) -> tuple[Definition, list[Note]]:
    region = plan.study.regions[name]
    glm, contrast = defining_contrast(region, plan.imaging.glms)
    settings = defining(region, plan.study.group).model_copy(update={"mean": False})
    analysis = Analysis(f"the definition of {name}", settings, [Subject(glm, contrast.label, {contrast.label: 1.0})])
    check_columns(columns_of([region.effect, *settings.covariates], region.subset), measures)
    tests, notes = plan_tests(analysis, jobs, measures)
    if not tests or len(tests[0].design.tested) > 1:
        cause = notes[-1].text if not tests else f"{region.effect} needs an F test."
        raise refusal(cause, "Define the region by one effect that can be estimated.")
    return Definition(tests[0]), notes


def find_clusters(plan: Plan, name: str, definition: Definition, placed: Voxels) -> tuple[np.ndarray, Voxels]:
    """The region's voxels, and if it is defined by a mean, its voxels without each of those who define it."""
    from bidsrl.inference.clusters import Clusters, Threshold
    from bidsrl.inference.leave_one_out import t_without_each
    from bidsrl.inference.random_field import Statistic
    from bidsrl.inference.second_level import SecondLevel

    settings, test = plan.study.regions[name], definition.test
    data, mask = test.read(plan.options.nprocs)
    searched = np.zeros_like(mask)
    searched.flat[confine(plan.imaging.regions[name], np.flatnonzero(mask), test.grid, placed)] = True
    if not searched.any():
        raise refusal("`within` and `where` leave no voxel of the maps.", "Check them.")

    def clusters(t: np.ndarray, df: int) -> np.ndarray:
        found = Clusters.of(t, Threshold.at(settings.p, Statistic(df), settings.direction), result.lattice)
        return voxels[found.paint(found.size, outside=0) >= settings.min_size]

    with thread_pool(1):
        result = SecondLevel(
            data[:, searched[mask]], searched, test.grid, test.design.table.to_numpy(), test.design.weights
        )
        voxels = np.flatnonzero(result.mask)
        if not len(whole := clusters(result.values, result.df)):
            cause = f"{test.name} has no cluster of {settings.min_size} voxel(s) at p < {settings.p:g} there."
            raise refusal(cause, "Define the region in another way.")
        if not definition.by_mean:
            return whole, {}
        maps = t_without_each(result.data, result.design, result.contrast[0])
        return whole, {
            person: clusters(t, result.df - 1) for person, t in zip(definition.participants, maps, strict=True)
        }
