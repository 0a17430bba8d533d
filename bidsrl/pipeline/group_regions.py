"""Step: each region's eigenvariate across participants, and each participant's mean."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.problems import refusal
from bidsrl.core.records import Note
from bidsrl.inputs.phenotype import Source
from bidsrl.outputs.step import Step
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.measures import used_columns
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.region_values import Key, coverage_notes, region_mean, region_values
from bidsrl.regions.masks import resample
from bidsrl.regions.summaries import first_component

LOW_AGREEMENT = 0.9
COLUMNS = [
    "region",
    "glm",
    "contrast",
    "measure",
    "n",
    "voxels",
    "coverage",
    "variance_explained",
    "correlation_with_mean",
]


@dataclass(frozen=True)
class RegionSummaries:
    measures: Source
    quality: pd.DataFrame
    notes: list[Note]


def measure_names(plan: Plan) -> dict[Key, str]:
    return {
        (region, glm.name, contrast.label): f"{region}_{glm.name}_{contrast.measure}"
        for region in plan.imaging.regions
        for glm in plan.imaging.glms
        for contrast in glm.contrasts
    }


def region_columns(plan: Plan) -> pd.DataFrame:
    """What each region's column of the measures is of. The mean's column is `measure`, then `_mean`."""
    rows = [
        (region, glm.name, contrast.label, contrast.regressors[0].signal, contrast.regressors[0].condition, name)
        for region in plan.imaging.regions
        for glm in plan.imaging.glms
        for contrast in glm.contrasts
        for name in [f"{region}_{glm.name}_{contrast.measure}"]
    ]
    return pd.DataFrame(rows, columns=["region", "glm", "contrast", "signal", "condition", "measure"])


def summarise_regions(plan: Plan, scanned: list[tuple[Job, Step]]) -> RegionSummaries:
    regions = {name: resample(*region, scanned[0][0].scans[0].grid) for name, region in plan.imaging.regions.items()}
    values = {job.participant: region_values(job, maps, regions) for job, maps in scanned}
    notes = [note for participant, own in values.items() for note in coverage_notes(participant, own)]
    for region in regions:
        if not any(np.isfinite(own[key]).any() for own in values.values() for key in own if key[0] == region):
            remedy = "Check that its mask is in the maps' space."
            raise refusal(f"The region {region} has no voxel with signal in anyone.", remedy, plan.study_file)

    columns, descriptions, quality, used = {}, {}, [], used_columns(plan)
    for key, name in measure_names(plan).items():
        what = "the {2} effect of GLM {1} in {0}".format(*key)
        descriptions[name] = f"The first eigenvariate, across participants, of {what}."
        descriptions[f"{name}_mean"] = f"The mean of {what}, over the participant's own voxels with signal."
        rows = {person: own[key] for person, own in values.items() if key in own and np.isfinite(own[key]).any()}
        means = pd.Series({person: region_mean(voxels) for person, voxels in rows.items()}, dtype=float)
        columns[name], columns[f"{name}_mean"] = means * np.nan, means
        matrix = np.array(list(rows.values()))
        shared = np.isfinite(matrix).all(axis=0)
        if len(rows) < 3 or not shared.any():
            notes.append(Note(f"{name} is n/a: it needs three participants, and voxels that all of them have."))
            continue
        component = first_component(matrix[:, shared])
        columns[name] = pd.Series(component.scores, means.index)
        agreement = columns[name].corr(means)
        quality.append((*key, name, len(rows), shared.sum(), shared.mean(), component.variance_explained, agreement))
        # Every eigenvariate is flagged in the table; a warning is for those that a result rests on.
        if name in used and not agreement >= LOW_AGREEMENT:
            text = f"The eigenvariate {name} correlates only {agreement:.2f} with the region's mean"
            notes.append(Note(f"{text}, so it is not a summary of the whole region. Prefer {name}_mean."))
    source = Source(plan.options.output_dir, pd.DataFrame(columns), descriptions)
    table = pd.DataFrame(quality, columns=COLUMNS)
    return RegionSummaries(source, table.assign(flagged=~(table["correlation_with_mean"] >= LOW_AGREEMENT)), notes)
