"""Step: each region's eigenvariate across participants, each participant's mean, and the group's responses."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.machine import thread_pool
from bidsrl.core.names import camel_case
from bidsrl.core.problems import listing, refusal
from bidsrl.core.records import Note
from bidsrl.inputs.phenotype import Source
from bidsrl.outputs.names import Output
from bidsrl.pipeline.effects import MEAN
from bidsrl.pipeline.group_regions import KEY, GroupRegions, defining_column, measure_names, search_label
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.region_values import RegionValues, coverage_notes, region_values
from bidsrl.regions.definitions import Functional, Voxels, made_from, place
from bidsrl.regions.summaries import first_component, group_responses

LOW_AGREEMENT = 0.9
EIGENVARIATE = ["n", "voxels", "coverage", "variance_explained", "correlation_with_mean"]


def coming_measures(plan: Plan) -> list[str]:
    """Name the columns that `measure_regions` will give."""
    values = [name + ending for name in measure_names(plan).values() for ending in ("", "_mean")]
    by_mean = {name for name, region in plan.study.regions.items() if region.contrast and region.effect == MEAN}
    defined = [name for name, sources in made_from(plan.imaging.regions, Functional).items() if sources & by_mean]
    return [*values, *map(defining_column, defined)]


def measure_regions(regions: GroupRegions, about: dict[str, Any], used: list[str]) -> tuple[Source, list[Note]]:
    """Give the measures of the regions. `used` are those that some result rests on."""
    step, names = regions.step, measure_names(regions.plan)
    regions.refuse_circular_measures(used)
    descriptions: dict[str, str] = {}
    if not names:
        step.discard()
        return Source(step.root, pd.DataFrame(), descriptions), []
    if not step.done:
        step.begin(about)
        _write(regions)
    for key, name in names.items():
        what = "the {2} effect of GLM {1} in {0}".format(*key)
        descriptions[name] = f"The first eigenvariate, across participants, of {what}."
        descriptions[f"{name}_mean"] = f"The mean of {what}, over the participant's own voxels with signal."
    table = step.kept("measures").set_index("participant_id")
    marks = {}
    for region in regions.plan.imaging.regions:
        if people := regions.left_out_of(region):
            marks[defining_column(region)] = table.index.isin(people).astype(int)
            descriptions[defining_column(region)] = f"1 if the participant is in the group whose mean defines {region}."
    table = table.join(pd.DataFrame(marks, table.index))
    return Source(step.root, table, descriptions), [*regions.notes, *step.notes]


def cautions(regions: GroupRegions, used: list[str]) -> list[Note]:
    """About the measures that some result rests on."""
    step, names = regions.step, measure_names(regions.plan)
    if not names:
        return []
    # Every eigenvariate is flagged in the table; a warning is for those that a result rests on.
    doubtful = step.read(Output.REGIONS).loc[lambda table: table["flagged"] & table["measure"].isin(used)]
    return [
        Note(
            f"The eigenvariate {row.measure} correlates only {row.correlation_with_mean:.2f} with the region's mean, "
            f"so it is not a summary of the whole region. Prefer {row.measure}_mean."
        )
        for row in doubtful.itertuples()
    ]


def _write(regions: GroupRegions) -> None:
    plan, jobs, step = regions.plan, regions.jobs, regions.step
    common, without, searched = regions.common_voxels()
    biased = {name: regions.defined_by(name) for name in common}
    with thread_pool(plan.options.nprocs) as pool:
        read = partial(_read_values, regions, common, without)
        values = dict(zip(jobs, pool.map(read, jobs.values()), strict=True))
    means = pd.concat({name: own.table for name, own in values.items()}, names=["participant_id"]).reset_index(level=0)
    measured = [name for name in common if not regions.defined_by(name, mean_too=False) >= set(jobs)]
    if empty := sorted(set(measured).difference(means.dropna(subset="mean")["region"])):
        raise refusal(f"The region {listing(empty)} has no voxel with signal in anyone.", "Check its place and space.")
    notes = [note for name, own in values.items() for note in coverage_notes(name, own.table)]
    for name in (name for name, job in jobs.items() if regions.segmented and not job.segmentation):
        text = "No segmentation of theirs, with its transforms, was found."
        notes.append(Note(text, name, f"the regions {listing(regions.segmented)}"))

    columns, quality, by_key = {}, [], dict(iter(means.set_index("participant_id").groupby(KEY)["mean"]))
    for key, name in measure_names(plan).items():
        own = by_key.get(key, pd.Series(dtype=float)).dropna()
        columns[name], columns[f"{name}_mean"] = own * np.nan, own
        independent = [person for person in own.index if person not in biased[key[0]]]
        matrix = np.array([values[person].voxels[key] for person in independent])
        summary = [len(independent), *[np.nan] * 4]
        if len(independent) >= 3 and (shared := np.isfinite(matrix).all(axis=0)).any():
            component = first_component(matrix[:, shared])
            columns[name] = pd.Series(component.scores, independent)
            summary[1:] = shared.sum(), shared.mean(), component.variance_explained, columns[name].corr(own)
        elif not biased[key[0]]:
            notes.append(Note(f"{name} is n/a: it needs three participants, and voxels that all of them have."))
        quality.append((*key, name, *summary, len(biased[key[0]])))
    table = pd.DataFrame(quality, columns=[*KEY, "measure", *EIGENVARIATE, "defined_by"])
    table = table.join(means.groupby(KEY)[["tsnr", "relative_intensity"]].median(), KEY)
    flagged = table["variance_explained"].notna() & ~(table["correlation_with_mean"] >= LOW_AGREEMENT)
    step.table(Output.REGIONS, table.assign(flagged=flagged))
    step.table(Output.REGION_VALUES, means)
    _write_responses(regions)
    for name, voxels in common.items():
        where = ", where most participants have it" if name in regions.segmented else ""
        about = {"Description": f"The region {name}{where}."}
        step.image(Output.REGION_MASK, regions.grid.mask_image(voxels), about, region=camel_case(name))
    for name, voxels in searched.items():
        about = {"Description": f"The region {name}, as searched for effects in the very sample that defines it."}
        step.image(Output.REGION_MASK, regions.grid.mask_image(voxels), about, region=search_label(name))
    step.finish(notes, {"measures": pd.DataFrame(columns).rename_axis("participant_id").reset_index()})


def _read_values(regions: GroupRegions, common: Voxels, without: dict[str, Voxels], job: Job) -> RegionValues:
    """For someone who defines a region, it is as the others define it; and if by a symptom, they have no value."""
    functional = {name: without[name].get(job.participant, common[name]) for name in regions.definitions}
    own = place(regions.plan.imaging.regions, regions.grid, job.read_segmentation(), functional)
    own = {name: own[name] for name in own if job.participant not in regions.defined_by(name, mean_too=False)}
    return region_values(job, own, {name: common[name] for name in own})


def _write_responses(regions: GroupRegions) -> None:
    tables = [
        step.read(Output.RESPONSES).assign(glm=glm)
        for job in regions.jobs.values()
        for glm, step in job.steps.series.items()
        if step.holds(Output.RESPONSES)
    ]
    if tables:
        regions.step.table(Output.GROUP_RESPONSES, group_responses(pd.concat(tables), [*KEY, "level", "time"]))
