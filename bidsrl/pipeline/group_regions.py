"""The study's regions at the group level: their voxels, and whose values in them are independent of that choice."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.grid import Grid
from bidsrl.core.names import camel_case
from bidsrl.core.problems import Problems, listing, refusal
from bidsrl.core.records import Note
from bidsrl.design.contrasts import Contrast
from bidsrl.inputs.images import read_volume
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.functional_regions import Definition, find_clusters, plan_definition
from bidsrl.pipeline.group_tests import GroupTest
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.region_values import Key
from bidsrl.regions.definitions import Functional, Structures, Voxels, made_from, place

KEY = ["region", "glm", "contrast"]


def region_contrasts(plan: Plan) -> dict[Key, Contrast]:
    regions, glms = plan.imaging.regions, plan.imaging.glms
    return {(region, glm.name, one.label): one for region in regions for glm in glms for one in glm.effects}


def measure_names(plan: Plan) -> dict[Key, str]:
    return {key: f"{key[0]}_{key[1]}_{contrast.measure}" for key, contrast in region_contrasts(plan).items()}


def region_columns(plan: Plan) -> pd.DataFrame:
    """What each region's column of the measures is of. The mean's column is `measure`, then `_mean`."""
    names = measure_names(plan)
    rows = [(*key, one.signal, one.cell.condition, names[key]) for key, one in region_contrasts(plan).items()]
    return pd.DataFrame(rows, columns=[*KEY, "signal", "condition", "measure"])


def defining_column(region: str) -> str:
    """Name the measure that marks those whose group mean defines a region."""
    return f"defines_{region}"


def search_label(region: str) -> str:
    """Label the mask that is searched for effects in the sample that defines a region."""
    return camel_case(region, "weighted by precision")


@dataclass(frozen=True)
class GroupRegions:
    plan: Plan
    jobs: Mapping[str, Job]
    definitions: dict[str, Definition]  # of the functional regions
    notes: list[Note]
    step: Step
    terms: ParameterTerms  # for tests whose effects or covariates are fitted parameters

    @property
    def grid(self) -> Grid:
        return next(iter(self.jobs.values())).grid

    @property
    def segmented(self) -> list[str]:
        """The regions that differ between participants."""
        return [name for name, sources in made_from(self.plan.imaging.regions, Structures).items() if sources]

    def defined_by(self, region: str, mean_too: bool = True) -> set[str]:
        """The participants whose maps helped to choose the region's voxels.

        That biases all their contrasts, because the estimates of a GLM's contrasts are correlated.
        """
        sources = (self.definitions[name] for name in made_from(self.plan.imaging.regions, Functional)[region])
        return {person for source in sources if mean_too or not source.by_mean for person in source.participants}

    def left_out_of(self, region: str) -> set[str]:
        """Name the participants whose means are over the region as the others define it."""
        return self.defined_by(region) - self.defined_by(region, mean_too=False)

    def refuse_circular_measures(self, used: list[str]) -> None:
        """Those that nobody has. Leaving each participant out is no cure where a symptom chose the voxels: the
        means then depend on one another, and the symptom is significant in noise over a third of the time.
        """
        for (region, *_), name in measure_names(self.plan).items():
            by_symptom = self.defined_by(region, mean_too=False)
            for measure, lacking in ((name, self.defined_by(region)), (f"{name}_mean", by_symptom)):
                if measure in used and lacking >= set(self.jobs):
                    remedy = "Define it in another cohort" + ("." if by_symptom else f", or use {name}_mean.")
                    raise refusal(f"{measure} is circular: these participants' own maps define {region}.", remedy)

    def search_volume(self, test: GroupTest) -> np.ndarray | None:
        """Give the voxels that a test is confined to, and refuse those that were chosen in a way that biases it."""
        if not (region := test.settings.within):
            return None
        sources = [self.definitions[name] for name in made_from(self.plan.imaging.regions, Functional)[region]]
        overlapping = [source.check_searchable(test, region) for source in sources]
        label = search_label(region) if any(overlapping) else camel_case(region)
        if any(overlapping) and not all(overlapping):
            cause = f"{region} joins clusters that the participants of {test.name} define with clusters that others do."
            raise refusal(cause, "Search each in an analysis of its own.")
        return np.flatnonzero(read_volume(self.step.path(Output.REGION_MASK, region=label))[0])

    def common_voxels(self) -> tuple[Voxels, dict[str, Voxels], Voxels]:
        """Give each region's voxels for the group, without each of those who define it, and as those search it."""
        regions, grid = self.plan.imaging.regions, self.grid
        having = [job for job in self.jobs.values() if job.segmentation]
        if self.segmented and not having:
            remedy = "Give FreeSurfer's folder with --fs-subjects-dir, and keep fMRIPrep's anat folders."
            raise refusal(f"Nobody has a segmentation, with its transforms, for {listing(self.segmented)}.", remedy)
        counts: Voxels = {}
        for job in having:
            for name, voxels in place(regions, grid, job.read_segmentation()).items():
                counts.setdefault(name, np.zeros(np.prod(grid.shape), np.int16))[voxels] += 1
        supplied = {name: np.flatnonzero(count > len(having) / 2) for name, count in counts.items()}
        problems = Problems()
        without = {}
        weighted = {}
        for name, definition in self.definitions.items():
            with problems.collect(context=f"Region {name}: "):
                placed = place(regions, grid, None, supplied)
                supplied[name], without[name], weighted[name] = find_clusters(self.plan, name, definition, placed)
            problems.raise_any()
        searched = place(regions, grid, None, supplied | weighted)
        searched = {name: searched[name] for name in searched_regions(self.plan) if self.left_out_of(name)}
        return place(regions, grid, None, supplied), without, searched


def searched_regions(plan: Plan) -> list[str]:
    return list(dict.fromkeys(filter(None, (analysis.settings.within for analysis in plan.imaging.analyses))))


def define_regions(
    plan: Plan, jobs: Mapping[str, Job], measures: pd.DataFrame, terms: ParameterTerms, group: Step
) -> GroupRegions:
    """Functional regions are defined on the `measures` that do not themselves come from regions."""
    regions, problems, definitions, notes = plan.imaging.regions, Problems(), {}, []
    for name in (name for name, region in regions.items() if isinstance(region.source, Functional)):
        with problems.collect(context=f"Region {name}: "):
            definitions[name], own = plan_definition(plan, name, jobs, measures, terms)
            notes += own
    problems.raise_any()
    tests = [(plan.study.regions[name], own.test.design.table.reset_index()) for name, own in definitions.items()]
    earlier = [[step.key for step in job.steps.results] for job in jobs.values()]
    key = digest(group.provenance, regions, tests, earlier, searched_regions(plan))
    return GroupRegions(plan, jobs, definitions, notes, Step(group.root, "group_regions", key, **group.entities), terms)
