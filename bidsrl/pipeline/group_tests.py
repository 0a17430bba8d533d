"""Each second-level test, with its participants and design: all that a worker process needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.grid import Grid
from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import InputError, Problems
from bidsrl.core.records import Note, incomplete_rows
from bidsrl.design.units import ContrastSum
from bidsrl.inputs.images import read_volume
from bidsrl.outputs.names import Output
from bidsrl.pipeline.analyses import MAIN, Analysis, Subject
from bidsrl.pipeline.effects import EffectDesign, columns_of, design_for, in_subset, variables_of
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.signal_sizes import adjusted_design, sd_covariates, sd_measures
from bidsrl.study import imaging as schema


@dataclass(frozen=True)
class GroupTest:
    analysis: str
    subject: Subject
    effect: str
    settings: schema.Analysis
    design: EffectDesign
    blocks: list[str] | None
    files: list[dict[Path, float]]  # for each row of the design, the maps to sum and their weights
    made_from: list[str]  # the keys of those maps' steps
    grid: Grid

    @property
    def name(self) -> str:
        where = "" if self.analysis == MAIN else f", analysis {self.analysis}"
        return f"{self.subject.label}: {self.effect} (GLM {self.subject.glm}{where})"

    def read(self, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The (participant, voxel) values, and the mask of the first participant that they are over."""

        def volume(row: int) -> np.ndarray:
            return np.sum(
                [np.float32(weight) * read_volume(file)[0] for file, weight in self.files[row].items()], axis=0
            )

        mask = np.ascontiguousarray(np.isfinite(volume(0)))
        cells = np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F")
        data = np.empty((len(self.files), len(cells)), np.float32)
        with thread_pool(threads) as pool:
            for row, values in enumerate(pool.map(lambda row: volume(row).ravel("F")[cells], range(len(data)))):
                data[row] = values
        return data, mask


def plan_tests(
    analysis: Analysis, jobs: Mapping[str, Job], measures: pd.DataFrame, terms: ParameterTerms
) -> tuple[list[GroupTest], list[Note]]:
    """Participants are matched to their rows by ID."""
    settings, problems, tests = analysis.settings, Problems(), []
    where = "" if analysis.name == MAIN else f" in {analysis.name}"
    table, notes = in_subset(measures.loc[list(jobs)], settings.subset, f"the group maps{where}")
    sds = sd_measures(jobs)
    glms = {glm.name: glm for job in jobs.values() for glm in job.glms}
    for effect in analysis.effects if analysis.subjects else ():
        needed = table[
            list(dict.fromkeys([*columns_of([effect, *settings.covariates]), *filter(None, [settings.blocks])]))
        ]
        notes += incomplete_rows(needed, f"the group maps of {effect}{where}")
        complete = terms.substitute(table[needed.notna().all(axis=1)], variables_of([effect, *settings.covariates]))
        with problems.collect(context=f"Group maps of {effect}{where}: "):
            # What cannot be estimated even in everyone is refused.
            design_for(effect, settings.covariates, complete if len(complete) else table)
            for subject in analysis.subjects:
                having = [
                    name for name in complete.index if all(jobs[name].has_map(subject.glm, c) for c in subject.weights)
                ]
                glm = glms[subject.glm]
                summed = ContrastSum.of(subject.weights, glm.effects)
                sizes = sd_covariates(summed, glm.name, glm.task.scale, sds) if analysis.adjust_for_signal_sd else None
                try:
                    design = adjusted_design(effect, settings.covariates, complete.loc[having], sizes, terms)
                except InputError as error:
                    what = f"{subject.label} of GLM {subject.glm} was not tested for {effect}{where}"
                    notes.append(Note(f"{what}: {len(having)} participants have it. {error.problems[0].cause}"))
                    continue
                steps = [jobs[name].steps.maps[subject.glm] for name in having]
                files = [_weighted_files(jobs[name], glm.name, summed) for name in having]
                blocks = complete.loc[having, settings.blocks].astype(str).tolist() if settings.blocks else None
                keys, grid = [step.key for step in steps], jobs[having[0]].grid
                tests.append(GroupTest(analysis.name, subject, effect, settings, design, blocks, files, keys, grid))
    problems.raise_any()
    return tests, notes


def _weighted_files(job: Job, glm: str, summed: ContrastSum) -> dict[Path, float]:
    step = job.steps.maps[glm]
    weights = summed.in_one_unit(job.signal_sizes[glm])
    return {step.path(Output.MAP, contrast=label, stat="effect"): float(weight) for label, weight in weights.items()}
