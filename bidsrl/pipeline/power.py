"""`bidsrl power`: simulate a planned study at several sizes, and write its table and report."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl import __version__
from bidsrl.core.machine import Progress, silent
from bidsrl.core.problems import Exit, listing, refusal
from bidsrl.outputs.glossary import describe
from bidsrl.outputs.names import Output
from bidsrl.outputs.writing import sidecar_of, write_bytes, write_json, write_table
from bidsrl.pipeline.effects import variables_of
from bidsrl.pipeline.execution import run_jobs
from bidsrl.pipeline.power_options import PowerOptions
from bidsrl.pipeline.power_pilot import LARGEST_EFFECT, PilotEffects
from bidsrl.pipeline.power_plan import Pilot, plan_populations, read_pilot
from bidsrl.pipeline.power_region import plan_region
from bidsrl.report.power import Assumptions, power_report
from bidsrl.simulate.batch import Batch, Results, simulate_batch
from bidsrl.simulate.population import Population
from bidsrl.simulate.region import Region
from bidsrl.simulate.sequences import cast
from bidsrl.simulate.studies import Row, Studies, collinearity

log = logging.getLogger(__name__)

COLUMNS = ["measure", "target", "participants", "trials", "basis", "effect", "estimate", "low", "high", "studies"]
OWN_FILES = {Output.POWER.value, sidecar_of(Path(Output.POWER.value)).name, Output.POWER_REPORT.value}
SPARE_PEOPLE = 5  # beyond the covariates


@dataclass(frozen=True)
class Planned:
    options: PowerOptions
    pilot: Pilot
    populations: list[Population]
    region: Region | None
    covariates: int
    # A row for each basis of the effect, and a column for each target.
    parameter_effects: pd.DataFrame
    region_effects: pd.DataFrame
    flags: list[str]


def run_power(options: PowerOptions, progress: Progress = silent) -> Path:
    """Returns the report."""
    _claim_folder(options)
    planned = plan_power(options, progress)
    lengths: Sequence[int | None] = sorted(set(options.trials)) if options.trials else [None]
    # Every length is cast before any is simulated, so that one that is too short is refused at once.
    casts = [cast(planned.pilot.trials, max(options.participants), n, np.random.default_rng(0)) for n in lengths]
    tables, flags = [], list(planned.flags)
    for sequences in casts:
        trials = round(sequences.groupby("participant_id").size().mean())
        batches = _simulate(planned, sequences, trials, progress)
        tables.append(pd.DataFrame(_rows(planned, batches, trials)).assign(trials=trials))
        if unsettled := sum(batch.unsettled for batch in batches):
            flags.append(f"With {trials} trials, {unsettled} simulated fit(s) did not settle. They are counted.")
    table = pd.concat(tables).reindex(columns=COLUMNS).astype({"participants": "Int64"})
    for flag in flags:
        log.warning(flag)
    return _write(planned, table.sort_values(COLUMNS[:2], kind="stable", ignore_index=True), flags)


def _claim_folder(options: PowerOptions) -> None:
    folder = options.folder
    for source in filter(None, [options.pilot, options.pilot_outputs, options.derivatives]):
        place, source = folder.resolve(), source.resolve()
        if place.is_relative_to(source) and place.parent != source / "derivatives":
            raise refusal("The folder is part of the input.", "Choose one of its own.", folder, code=Exit.USAGE)
    if folder.exists():
        sidecar = sidecar_of(Output.POWER.path(folder))
        held = {file.name for file in folder.glob("[!.]*")}
        ours = held <= OWN_FILES and sidecar.is_file() and b'"Name": "bidsrl"' in sidecar.read_bytes()
        if not folder.is_dir() or (held and not ours):
            cause = "It holds something other than an earlier power analysis."
            raise refusal(cause, "Choose a new folder.", folder, code=Exit.CANNOT_CREATE)
    folder.mkdir(parents=True, exist_ok=True)


def plan_power(options: PowerOptions, progress: Progress) -> Planned:
    pilot = read_pilot(options)
    plan, covariates = pilot.plan, len(variables_of(pilot.plan.study.group.covariates))
    if min(options.participants) < covariates + SPARE_PEOPLE:
        cause = f"{min(options.participants)} participants are too few for a test with {covariates} covariate(s)."
        raise refusal(cause, f"Give --participants of {covariates + SPARE_PEOPLE} or more.", code=Exit.USAGE)
    scanned, region, found, of_region = plan_region(options, pilot)
    populations, flags = plan_populations(options, pilot, progress)
    flags += of_region
    if "session" in pilot.trials and pilot.trials.groupby("participant_id")["session"].nunique().max() > 1:
        flags.append("Only each participant's first session is simulated.")
    spreads = populations[0].table["spread"]
    of_responses = pd.Series(region.spread, [one.label for one in region.contrasts]) if region else pd.Series()
    stated = pd.Series(sorted({0.0, *options.effects})).rename(lambda _: "stated")
    on_parameters, on_responses = (pd.DataFrame(dict.fromkeys(own.index, stated)) for own in (spreads, of_responses))
    if options.pilot_outputs and (effects := PilotEffects.read(options.pilot_outputs, plan)):
        if plan.study.model.priors == "default":
            on_parameters = pd.concat([on_parameters, effects.on_parameters(spreads)])
        else:
            flags.append(
                "The papers' priors put the pilot's effects on parameters on other scales, so they are not used."
            )
        if found:
            on_responses = pd.concat([on_responses, effects.on_responses(found.responses, of_responses)])
        flags.append(
            f"The pilot's effects of {effects.name} come from {len(effects.symptom)} participants. They are noisy, and "
            "one that was picked for being large is too large. Plan on the safeguard, or on the smallest effect that "
            "would matter."
        )
        both = pd.concat([own[own.index == "pilot"] for own in (on_parameters, on_responses)], axis=1)
        if capped := list(both.columns[(both.abs() >= LARGEST_EFFECT).any()]):
            flags.append(
                f"The pilot's effect on {listing(capped)} is as large as people's whole spread. Do not plan on it."
            )
    elif options.pilot_outputs:
        flags.append("The pilot's group level has no test of a single effect, so only stated effects are simulated.")
    return Planned(options, scanned, populations, region, covariates, on_parameters, on_responses, flags)


def _simulate(planned: Planned, sequences: pd.DataFrame, trials: int, progress: Progress) -> list[Results]:
    options, plan = planned.options, planned.pilot.plan
    method = "mle" if plan.study.model.method == "mle" else "map"
    shared = sequences, planned.populations, method, planned.region, math.ceil(options.studies / options.batches)
    seeds = np.random.SeedSequence([options.random_seed, trials]).spawn(options.batches)
    # Recovery takes most of the fitting, and needs fewer people than power does.
    sizes, thorough = sorted(set(options.participants)), max(2, options.batches // 2)
    batches = [Batch(n, seed, *shared, sizes if n < thorough else []) for n, seed in enumerate(seeds)]
    megabytes = 600 + len(planned.populations[0].table) * sizes[-1] // 2
    task, results = f"Simulating batches of {sizes[-1]} people with {trials} trials", []
    progress(task, 0, len(batches))
    for result in run_jobs(simulate_batch, batches, plan.options, megabytes=megabytes, name=lambda _: "a batch"):
        results.append(result())
        progress(task, len(results), len(batches))
    return sorted(results, key=lambda batch: batch.number)


def _rows(planned: Planned, batches: list[Results], trials: int) -> Iterator[Row]:
    for size in sorted(set(planned.options.participants)):
        random = np.random.default_rng([planned.options.random_seed, trials, size])
        studies = Studies(batches, size, planned.covariates, random)
        yield from studies.parameter_power(planned.parameter_effects)
        yield from studies.region_power(planned.region_effects, planned.pilot.plan.study.group.alpha)
        yield from studies.parameter_recovery(list(planned.parameter_effects))
        yield from studies.model_recovery()
    yield from collinearity(batches, list(planned.region_effects))


def _write(planned: Planned, table: pd.DataFrame, flags: list[str]) -> Path:
    options, population, region = planned.options, planned.populations[0], planned.region
    settings = {
        "Sequences": f"the pilot's task {planned.pilot.plan.task}" if options.pilot else options.task or "brown",
        "Model": population.model.name,
        "Fixed": json.dumps(population.fixed),
        "Covariates": planned.covariates,
        "Batches": options.batches,
        "RandomSeed": options.random_seed,
    }
    responses = pd.DataFrame({"contrast": planned.region_effects.columns})
    if region:
        responses = responses.assign(mean=region.mean, sd=region.spread)
        seconds = np.median([one.timing.repetition_time for one in region.acquisitions.values()])
        settings |= {"Noise": region.noise, "Autocorrelation": region.autocorrelation, "RepetitionTime": seconds}
        settings["RegionAlpha"] = planned.pilot.plan.study.group.alpha
    assumed = Assumptions(settings, population.table[["median", "spread"]].reset_index(), responses)
    about = {name: {"Description": describe(Output.POWER, name)} for name in table} | {
        "GeneratedBy": [{"Name": "bidsrl", "Version": __version__}],
        "Settings": settings,
        "Population": assumed.population.to_dict("records"),
        "Responses": responses.to_dict("records"),
        "Warnings": flags,
    }
    html, file = power_report(table, assumed, flags), Output.POWER.path(options.folder)
    write_json(sidecar_of(file), about)
    write_table(file, table)
    write_bytes(report := Output.POWER_REPORT.path(options.folder), html.encode())
    return report
