"""Each second-level test, with its participants and design: all that a worker process needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.grid import Grid
from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import InputError, Problems
from bidsrl.core.records import Note, incomplete_rows
from bidsrl.design.accounts import Account, accounts_of
from bidsrl.design.units import ContrastSum
from bidsrl.inputs.images import read_volume
from bidsrl.outputs.names import Output
from bidsrl.pipeline.analyses import MAIN, Analysis, Subject
from bidsrl.pipeline.effects import MEAN, EffectDesign, design_for, in_subset, terms_of, under, variables_of
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.signal_sizes import sizes_in
from bidsrl.study import imaging as schema


@dataclass(frozen=True)
class GroupTest:
    analysis: str
    subject: Subject
    effect: str
    settings: schema.Analysis
    design: EffectDesign
    blocks: list[str] | None
    weights: dict[str, np.ndarray]  # of the contrasts that are summed, for each row of the design
    accounts: list[Account]  # by the size of people's signals; a finding must be left over under each
    under: np.ndarray  # the columns that an account's response may depend on
    files: dict[str, list[Path | None]]  # of all those contrasts, for each row that has them
    made_from: list[str]  # the keys of those maps' steps
    grid: Grid

    @property
    def name(self) -> str:
        where = "" if self.analysis == MAIN else f", analysis {self.analysis}"
        return f"{self.subject.label}: {self.effect} (GLM {self.subject.glm}{where})"

    @property
    def n(self) -> int:
        return len(self.design.table)

    def read(self, threads: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Give the (participant, voxel) values with their mask; and then again, less what each account explains."""
        first = self.files[next(iter(self.weights))][0]
        assert first
        mask = np.ascontiguousarray(np.isfinite(read_volume(first)[0]))
        effects = {label: _read_maps(files, mask, threads) for label, files in self.files.items()}
        data = reduce(np.add, (_weighted(effects[label], weight) for label, weight in self.weights.items()))
        yield data, mask
        for account in self.accounts:
            yield data - account.explained(effects, self.under), mask


def _read_maps(files: list[Path | None], mask: np.ndarray, threads: int | None) -> np.ndarray:
    cells = np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F")
    data = np.empty((len(files), len(cells)), np.float32)

    def read(row: int, file: Path | None) -> None:
        data[row] = read_volume(file)[0].ravel("F")[cells] if file else np.nan

    with thread_pool(threads) as pool:
        list(pool.map(read, range(len(files)), files))
    return data


def _weighted(effects: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Spare the memory of a copy where it would change nothing."""
    return effects if (weights == 1).all() else effects * weights[:, None].astype(np.float32)


def plan_tests(
    analysis: Analysis, jobs: Mapping[str, Job], measures: pd.DataFrame, terms: ParameterTerms
) -> tuple[list[GroupTest], list[Note]]:
    """Participants are matched to their rows by ID."""
    settings, problems, tests = analysis.settings, Problems(), []
    where = "" if analysis.name == MAIN else f" in {analysis.name}"
    table, notes = in_subset(measures.loc[list(jobs)], settings.subset, f"the group maps{where}")
    for effect in analysis.effects if analysis.subjects else ():
        needed = table[analysis.columns(effect)]
        notes += incomplete_rows(needed, f"the group maps of {effect}{where}")
        complete = terms.substitute(
            table[needed.notna().all(axis=1)], variables_of([effect, *analysis.covariates(effect)])
        )
        with problems.collect(context=f"Group maps of {effect}{where}: "):
            # What cannot be estimated even in everyone is refused.
            design_for(effect, settings.covariates, complete if len(complete) else table)
            for subject in analysis.subjects:
                having = [
                    name for name in complete.index if all(jobs[name].has_map(subject.glm, c) for c in subject.weights)
                ]
                try:
                    tests.append(_plan_test(analysis, subject, effect, complete.loc[having], jobs))
                except InputError as error:
                    what = f"{subject.label} of GLM {subject.glm} was not tested for {effect}{where}"
                    notes.append(Note(f"{what}: {len(having)} participants have it. {error.problems[0].cause}"))
    problems.raise_any()
    return tests, notes


def _plan_test(
    analysis: Analysis, subject: Subject, effect: str, table: pd.DataFrame, jobs: Mapping[str, Job]
) -> GroupTest:
    settings = analysis.settings
    design = design_for(effect, settings.covariates, table)
    people = [jobs[name] for name in table.index]
    glm = next(glm for glm in people[0].glms if glm.name == subject.glm)
    summed = ContrastSum.of(subject.weights, glm.effects)
    sizes = sizes_in(table, summed.modulators, glm)
    accounts = accounts_of(summed, glm.effects, sizes) if analysis.adjust_for_signal_sd and effect != MEAN else []
    accounts = [account for account in accounts if account.matters]
    labels = [*subject.weights, *(part.label for account in accounts for part in account.parts)]
    return GroupTest(
        analysis=analysis.name,
        subject=subject,
        effect=effect,
        settings=settings,
        design=design,
        blocks=table[settings.blocks].astype(str).tolist() if settings.blocks else None,
        weights=summed.in_one_unit(sizes),
        accounts=accounts,
        under=design_for(under(terms_of(effect)), [], table).table.to_numpy(),
        files={label: [_effect_file(job, glm.name, label) for job in people] for label in labels},
        made_from=[job.steps.maps[glm.name].key for job in people],
        grid=people[0].grid,
    )


def _effect_file(job: Job, glm: str, label: str) -> Path | None:
    return job.steps.maps[glm].path(Output.MAP, contrast=label, stat="effect") if job.has_map(glm, label) else None
