"""Step: the split-half reliability of each parameter and region measure that enters a regression."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import listing
from bidsrl.core.records import Note
from bidsrl.design.units import in_one_unit
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.group_regions import KEY, GroupRegions, measure_names, region_columns
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.measures import column_names
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.regression_plan import REGIONS, plan_regressions
from bidsrl.pipeline.regression_rows import in_subset
from bidsrl.pipeline.regression_tables import SUMMARIES, Tables
from bidsrl.pipeline.robustness_series import read_runs, with_series
from bidsrl.pipeline.robustness_tests import NO_SERIES
from bidsrl.regression.correlation import PEARSON, SPEARMAN
from bidsrl.robustness.reliability import BY_TRIAL, FEWEST, agreement, parameter_halves, region_halves

COLUMNS = ["measure", "regressions", "split", "n", "correlation", "reliability", "low", "high", "note"]
HALVES = ["first", "second"]
POOR = 0.5


class Use(NamedTuple):
    """Reliability belongs to a measure in a sample, since it depends on how much those people differ."""

    measure: str
    participants: list[str]
    regressions: list[str]


def measure_reliability(
    plan: Plan, fit: Fit, regions: GroupRegions, measures: pd.DataFrame, group: Step, name: str
) -> Step:
    uses = _uses(plan, fit, measures)
    step = Step(group.root, name, digest(group.provenance, regions.step.key, uses))
    if not step.done:
        step.begin(group.provenance)
        step.finish(_write(plan, fit, regions, uses, step) if uses else [])
    return step


def _uses(plan: Plan, fit: Fit, measures: pd.DataFrame) -> list[Use]:
    names, tables = measure_names(plan), Tables(plan, measures, fit.signals, region_columns(plan))
    ours = {*column_names(fit.parameters), *(name + end for name in names.values() for end in SUMMARIES.values())}
    users = defaultdict[tuple[str, tuple[str, ...]], dict[str, None]](dict)
    for entry in plan_regressions(plan.study.regressions):
        for member in entry.members:
            of_regions = member.settings.table == REGIONS
            used = [name for name in tables.with_sessions(member.modelled) if name in ours]
            if not used and not of_regions:
                continue
            rows = in_subset(member, tables.get(member.settings.table, member.columns))
            for key in rows[KEY].drop_duplicates().itertuples(index=False, name=None) if of_regions else ():
                used += [names[key] + end for summary, end in SUMMARIES.items() if summary in member.modelled]
            for measure in used:
                having = measures[measure].dropna().index
                users[measure, tuple(having[having.isin(rows.index)])][entry.name] = None
    return [Use(measure, list(people), list(entries)) for (measure, people), entries in users.items()]


def _write(plan: Plan, fit: Fit, regions: GroupRegions, uses: list[Use], step: Step) -> list[Note]:
    wanted, rows = {use.measure for use in uses}, []
    parameters = set(column_names(fit.parameters))
    people = {person for use in uses if use.measure not in parameters for person in use.participants}
    jobs = [job for job in regions.jobs.values() if job.participant in people]
    with thread_pool(plan.options.nprocs) as pool:
        # The fits leave the interpreter free for the regions.
        fitted = pool.submit(lambda: dict(_of_parameters(plan, fit, wanted)))
        halves = dict(_of_regions(plan, jobs, wanted)) | fitted.result()
    for use in uses:
        row: dict[str, object] = {"measure": use.measure, "regressions": ", ".join(use.regressions)}
        if (own := halves.get(use.measure)) is None:
            rows.append(row | {"note": NO_SERIES})
            continue
        own = own[own.index.isin(use.participants)]
        splits = own["split"].unique().tolist()
        row |= {"split": "; ".join(splits) or None} | agreement(
            own[HALVES], SPEARMAN if BY_TRIAL in splits else PEARSON
        )
        lacking = f"It needs {FEWEST} participants who have both halves, and who differ."
        rows.append(row if "reliability" in row else row | {"note": lacking})
    step.table(Output.RELIABILITY, table := pd.DataFrame(rows).reindex(columns=COLUMNS))
    if not len(poor := table.loc[table["high"] < POOR, "measure"].unique()):
        return []
    return [Note(f"The split-half reliability of {listing(poor, 4)} is under {POOR}, which weakens any regression.")]


def _of_parameters(plan: Plan, fit: Fit, wanted: set[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    if wanted.intersection(names := column_names(fit.parameters)):
        halves = parameter_halves(plan.behaviour.trials, plan.behaviour.model, fit, plan.options.random_seed)
        table = pd.DataFrame(halves.T, fit.parameters["participant_id"], HALVES).assign(split=BY_TRIAL, measure=names)
        yield from ((str(name), own) for name, own in table.groupby("measure"))


def _of_regions(plan: Plan, jobs: list[Job], wanted: set[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """An eigenvariate has no time series of its own, so the region's mean stands in."""
    names, having = measure_names(plan), with_series(plan)
    keys = [key for key, name in names.items() if key[0] in having and {name, f"{name}_mean"} & wanted]
    for glm in plan.imaging.glms:
        ours = [(region, label) for region, name, label in keys if name == glm.name]
        contrasts = [one for one in glm.effects if any(label == one.label for _, label in ours)]
        found = {
            job.participant: region_halves(runs, [in_one_unit(one, job.signal_sizes[glm.name]) for one in contrasts])
            for job in jobs
            if contrasts and (runs := read_runs(job, glm, having))
        }
        for region, label in ours:
            own = {person: halves[label] for person, halves in found.items() if label in halves}
            rows = [(split, *values[:, having.index(region)]) for split, values in own.values()]
            table = pd.DataFrame(rows, list(own), ["split", *HALVES])
            yield from ((names[region, glm.name, label] + end, table) for end in SUMMARIES.values())
