"""Regions that are the clusters of a group map, and what may be tested in them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import refusal
from bidsrl.core.records import Note
from bidsrl.design.contrasts import Contrast
from bidsrl.pipeline.analyses import Analysis, Subject, defining, defining_contrast
from bidsrl.pipeline.effects import MEAN
from bidsrl.pipeline.group_tests import GroupTest, plan_tests
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.plan import Plan
from bidsrl.regions.definitions import Voxels, confine


@dataclass(frozen=True)
class Definition:
    contrast: Contrast
    test: GroupTest

    @property
    def participants(self) -> list[str]:
        return list(self.test.design.table.index)

    def biases(self, contrast: Contrast) -> bool:
        """Whether choosing voxels by this test favours some values of a contrast, in the same people.

        A group mean selects for noise only in its own event's onsets, or in that event's modulators. A symptom's
        effect selects for whatever goes with the symptom.
        """
        kinds = [{(one.event, bool(one.signal)) for one in own.regressors} for own in (self.contrast, contrast)]
        return self.test.effect != MEAN or bool(kinds[0] & kinds[1])


def plan_definition(
    plan: Plan, name: str, jobs: Mapping[str, Job], measures: pd.DataFrame
) -> tuple[Definition, list[Note]]:
    region = plan.study.regions[name]
    glm, contrast = defining_contrast(region, plan.imaging.glms)
    settings = defining(region, plan.study.group).model_copy(update={"mean": False})
    analysis = Analysis(f"the definition of {name}", settings, [Subject(glm, contrast.label, {contrast.label: 1.0})])
    tests, notes = plan_tests(analysis, jobs, measures)
    if not tests or len(tests[0].design.tested) > 1:
        cause = notes[-1].text if not tests else f"{region.effect} needs an F test."
        raise refusal(cause, "Define the region by one effect that can be estimated.")
    return Definition(contrast, tests[0]), notes


def find_clusters(plan: Plan, name: str, definition: Definition, placed: Voxels) -> tuple[np.ndarray, Voxels]:
    """The region's voxels, and for each of the participants who define it, its voxels without them."""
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
        maps = t_without_each(result.data, result.design, result.contrast[0])
        return whole, {
            person: clusters(t, result.df - 1) for person, t in zip(definition.participants, maps, strict=True)
        }
