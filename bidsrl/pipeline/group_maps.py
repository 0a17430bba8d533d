"""Step: run the second-level tests that are not up to date, and gather their tables."""

from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
import pandas as pd

from bidsrl.core.machine import Progress
from bidsrl.core.problems import Problems
from bidsrl.core.records import Note
from bidsrl.inference.findings import judge
from bidsrl.inputs.images import read_volume
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, discard_others
from bidsrl.pipeline.analyses import is_primary
from bidsrl.pipeline.backdrops import group_backdrop
from bidsrl.pipeline.execution import run_jobs
from bidsrl.pipeline.group_map import STEP, MapJob, test_map
from bidsrl.pipeline.group_regions import GroupRegions
from bidsrl.pipeline.group_tests import plan_tests
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.methods_maps import describe_second_level
from bidsrl.pipeline.plan import Plan
from bidsrl.regions.definitions import Atlas
from bidsrl.report.group import GroupPage
from bidsrl.report.map_result import MapResult
from bidsrl.report.maps import add_maps

CONFIRMATORY, EXPLORATORY = "confirmatory", "exploratory"


def plan_maps(plan: Plan, regions: GroupRegions, measures: pd.DataFrame, step: Step) -> tuple[list[MapJob], list[Note]]:
    options, entities = plan.options, {name: str(value) for name, value in step.entities.items()}
    common = plan.study.group.alpha, options.random_seed, options.output_dir, entities, step.provenance
    problems, jobs, notes = Problems(), [], []
    for analysis in plan.imaging.analyses if regions.jobs else ():
        with problems.collect():
            tests, own = plan_tests(analysis, regions.jobs, measures, regions.terms)
            jobs += [MapJob(test, regions.search_volume(test), *common) for test in tests]
            notes += own
    problems.raise_any()
    return jobs, notes


def run_tests(plan: Plan, jobs: list[MapJob], progress: Progress) -> None:
    discard_others(plan.options.output_dir, STEP, (job.step for job in jobs))
    pending = [job for job in jobs if not job.step.done]
    if pending:
        progress("Group maps", 0, len(pending))
    megabytes = max((job.megabytes for job in pending), default=0)
    results = run_jobs(
        test_map, pending, plan.options, megabytes=megabytes, threaded=True, name=lambda job: job.test.name
    )
    for done, result in enumerate(results, 1):
        result()
        progress("Group maps", done, len(pending))
    for job in pending:
        job.step.refresh()


def write_tables(plan: Plan, jobs: list[MapJob], people: list[Job], step: Step, page: GroupPage) -> list[Note]:
    group, results = plan.study.group, []
    # A confirmatory test that could not be run still counts in its family.
    family = sum(
        is_primary(group, analysis.name, subject, effect)
        for analysis in plan.imaging.analyses
        for subject in analysis.subjects
        for effect in analysis.effects
    ) or len(jobs)
    maps = max(len(jobs), family)
    for job in jobs:
        test = job.test
        primary = is_primary(group, test.analysis, test.subject, test.effect)
        names = {"glm": test.subject.glm, "contrast": test.subject.label, "effect": test.effect}
        clusters, peaks, summary = (job.step.kept(name) for name in ("clusters", "peaks", "summary"))
        in_family = primary or not group.primary
        clusters = judge(clusters, test.settings.by_fields, family if in_family else None, maps, group.alpha)
        ending = {"analysis": test.analysis, "role": CONFIRMATORY if primary else EXPLORATORY}
        clusters, peaks = (_labelled(table, plan.imaging.atlases) for table in (clusters, peaks))
        clusters, peaks, summary = (_named(own, names, ending) for own in (clusters.assign(n=test.n), peaks, summary))
        what = test.name, test.design.meaning, test.settings, test.grid, _reader(job.step)
        results.append(MapResult(*what, clusters, peaks, summary, group.alpha))
        _write_findings(results[-1], job, step)
    about = {"MapsTested": len(jobs), "Family": family, "Alpha": group.alpha}
    for output, kind in ((Output.CLUSTERS, "clusters"), (Output.PEAKS, "peaks"), (Output.MAP_SUMMARY, "summary")):
        step.table(output, pd.concat([getattr(result, kind) for result in results]), about=about)
    searched = reduce(np.logical_or, (np.isfinite(result.values) for result in results))
    add_maps(page["Brain maps"], results, group, family, maps, group_backdrop(people, searched))
    describe_second_level(page.methods, results, group, family, maps)

    notes = [note for job in jobs for note in job.step.notes]
    if any(result.settings.by_fields for result in results):
        notes.append(
            Note("Random fields decide in the group maps, as the study asks. Resampling has fewer false findings.")
        )
    counts = [job.test.settings.permutations for job in jobs if not job.test.settings.by_fields]
    if counts and maps / (min(counts) + 1) > group.alpha:
        text = f"With {min(counts)} permutations, a p that is corrected over {maps} maps cannot reach {group.alpha:g}."
        notes.append(Note(f"{text} Test fewer maps, or ask for more permutations."))
    return notes


def _write_findings(result: MapResult, job: MapJob, step: Step) -> None:
    """Save what the report draws. It depends on the number of maps, which a map's own step does not know."""
    if len(result.findings):
        names = {name: job.step.entities[name] for name in ("analysis", "glm", "contrast", "effect")}
        about = {"PositiveMeans": result.meaning, "Alpha": result.alpha}
        image = result.grid.image(result.finding_map())
        step.image(Output.GROUP_MAP, image, about, stat=f"{result.statistic}Findings", **names)


def _named(table: pd.DataFrame, first: Mapping[str, str], last: Mapping[str, str]) -> pd.DataFrame:
    return pd.DataFrame(first, table.index).join(table).assign(**last)


def _labelled(table: pd.DataFrame, atlases: Mapping[str, Atlas]) -> pd.DataFrame:
    places = table[list("xyz")].to_numpy(float)
    return table.assign(**{f"label_{name}": atlas.name_at(places) for name, atlas in atlases.items()})


def _reader(step: Step) -> Callable[[str], np.ndarray | None]:
    def read(stat: str) -> np.ndarray | None:
        return (
            read_volume(step.path(Output.GROUP_MAP, stat=stat))[0] if step.holds(Output.GROUP_MAP, stat=stat) else None
        )

    return read
