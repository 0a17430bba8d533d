"""Step: second-level maps, their clusters and their thresholds."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.grid import Grid, unmask
from bidsrl.core.machine import Progress, thread_pool
from bidsrl.core.names import camel_case
from bidsrl.core.problems import blaming
from bidsrl.core.records import Note
from bidsrl.inference.second_level import SecondLevel
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.group_designs import GroupTest
from bidsrl.pipeline.job import Job, read_map
from bidsrl.pipeline.plan import Plan
from bidsrl.report.group import GroupPage

MUCH_LOST = 0.2  # of the typical participant's mask


@dataclass(frozen=True)
class GroupMap:
    test: GroupTest
    clusters: pd.DataFrame
    surviving: np.ndarray  # t in the clusters that pass either correction, 0 elsewhere, NaN outside the mask
    about: dict[str, object]
    notes: list[Note]


def write_group_maps(
    plan: Plan, tests: list[GroupTest], scanned: list[tuple[Job, Step]], step: Step, page: GroupPage, progress: Progress
) -> list[Note]:
    grid, maps = scanned[0][0].scans[0].grid, {job.participant: own for job, own in scanned}
    tables, notes = [], []
    progress("Group maps", 0, len(tests))
    for done, found in enumerate(_test_maps(plan, tests, maps, grid, step), 1):
        test = found.test
        names = pd.DataFrame({"glm": test.glm, "contrast": test.contrast, "effect": test.effect}, found.clusters.index)
        tables.append(names.join(found.clusters))
        page.add_map(test.glm, test.contrast, test.effect, found.clusters, found.surviving, grid, found.about)
        notes += found.notes
        progress("Group maps", done, len(tests))
    if tables:
        step.table(Output.CLUSTERS, pd.concat(tables), about={"MapsTested": len(tests)})
    return notes


def _test_maps(plan: Plan, tests: list[GroupTest], maps: dict[str, Step], grid: Grid, step: Step) -> Iterator[GroupMap]:
    """Each contrast's images are read once, for all the effects that are tested on it."""
    by_contrast = defaultdict(list)
    for test in tests:
        by_contrast[test.glm, test.contrast].append(test)
    for (glm, contrast), own in by_contrast.items():
        people = sorted({person for test in own for person in test.design.index})
        with thread_pool(plan.options.nprocs) as pool:
            images = dict(
                zip(people, pool.map(partial(_read_effect, glm, contrast), map(maps.get, people)), strict=True)
            )
        for test in own:
            with blaming(plan.options.output_dir), thread_pool(1):
                yield _test(plan, test, [images[person] for person in test.design.index], grid, step, len(tests))


def _read_effect(glm: str, contrast: str, maps: Step) -> tuple[np.ndarray, np.ndarray]:
    """Where the map has values, and those values."""
    volume = np.ascontiguousarray(read_map(maps, glm, contrast))
    mask = np.isfinite(volume)
    return mask, volume[mask]


def _test(
    plan: Plan, test: GroupTest, images: list[tuple[np.ndarray, np.ndarray]], grid: Grid, step: Step, family: int
) -> GroupMap:
    group, options = plan.study.group, plan.options
    mask = np.logical_and.reduce([own for own, _ in images])
    data = np.array([values[mask[own]] for own, values in images])
    result = SecondLevel(data, mask, grid, test.design.to_numpy(), test.weights)
    forming: dict[str, Any] = {"p": group.cluster_forming_p, "direction": group.direction}
    permutation = None
    if group.permutations:
        permutation = result.permute(group.permutations, options.random_seed, threads=options.nprocs, **forming)
    clusters = result.clusters(permutation=permutation, **forming)
    clusters = clusters.assign(p_family=(clusters["p_permutation"] * family).clip(upper=1), n=len(data))
    labels = result.labels(**forming)

    def within(passed: pd.Series) -> np.ndarray:
        return np.where(np.isin(labels, clusters.index[passed]), result.t_values, 0)

    by_fdr, by_permutation = (clusters[name] <= group.alpha for name in ("q_fdr", "p_permutation"))
    about: dict[str, object] = {
        "PositiveMeans": test.meaning,
        "DesignColumns": list(test.design),
        "Participants": list(test.design.index),
        "DegreesOfFreedom": result.df,
        "Voxels": len(labels),
        "FWHM": [float(width) if np.isfinite(width) else None for width in result.fwhm],
        "Resels": [float(count) if np.isfinite(count) else None for count in result.resels],
        "ClusterFormingP": group.cluster_forming_p,
        "Direction": group.direction,
        "Alpha": group.alpha,
    }
    volumes = {"effect": result.effect_values, "t": result.t_values, "tFdr": within(by_fdr)}
    written = {stat: result.image(values) for stat, values in volumes.items()}
    notes = _coverage_notes(test, [len(values) for _, values in images], len(labels))
    if permutation:
        about |= {"Permutations": permutation.arrangements, "Exhaustive": permutation.exhaustive}
        written |= {"tPermutation": result.image(within(by_permutation)), "pVoxel": permutation.p_voxel}
        if permutation.exhaustive:
            count = permutation.arrangements + 1
            text = f"With {len(data)} participants, all {count} arrangements were used for {test.effect}"
            notes.append(Note(f"{text}, so no permutation p can be under {permutation.smallest_p:.3g}."))
    for stat, image in written.items():
        names = {"glm": test.glm, "contrast": test.contrast, "effect": camel_case(test.effect), "stat": stat}
        step.image(Output.GROUP_MAP, image, about, **names)
    return GroupMap(test, clusters, unmask(within(by_fdr | by_permutation), result.mask), about, notes)


def _coverage_notes(test: GroupTest, sizes: list[int], shared: int) -> list[Note]:
    if (lost := 1 - shared / np.median(sizes)) <= MUCH_LOST:
        return []
    smallest = test.design.index[np.argmin(sizes)]
    text = f"Group maps use the voxels that everyone has, {lost:.0%} fewer than the typical participant"
    return [Note(f"{text}. The smallest mask is {smallest}'s.")]
