"""The region of a planned study: its GLM, its scans, and the size of its responses and noise."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bidsrl.core.problems import Exit, blaming, listing, refusal, suggest
from bidsrl.design.convolve import Timing
from bidsrl.design.task import Task
from bidsrl.inputs.confounds import MOTION
from bidsrl.pipeline.glm_plan import FurtherColumns, plan_glm
from bidsrl.pipeline.power_options import PowerOptions
from bidsrl.pipeline.power_pilot import PilotRegion, read_region
from bidsrl.pipeline.power_plan import Pilot
from bidsrl.simulate.brain import AUTOCORRELATION, UNSTEADY_VOLUMES, draw_confounds
from bidsrl.simulate.derivatives import REPETITION_TIME
from bidsrl.simulate.region import Acquisition, Region, volumes_for
from bidsrl.study.imaging import Glm

DEFAULTS = {"response_mean": 0.5, "response_sd": 0.5, "noise": 0.3, "autocorrelation": AUTOCORRELATION}


def plan_region(options: PowerOptions, pilot: Pilot) -> tuple[Pilot, Region | None, PilotRegion | None, list[str]]:
    """The pilot comes back with the further columns that the GLM needs."""
    plan, behaviour = pilot.plan, pilot.plan.behaviour
    if (name := options.glm or next(iter(plan.study.glm), "main")) not in plan.study.glm:
        raise refusal(f"The study has no GLM {name!r}.", suggest(name, plan.study.glm), code=Exit.USAGE)
    settings, further = plan.study.glm[name], FurtherColumns(behaviour)
    onsets = pilot.trials.reindex(columns=list(behaviour.roles.onsets))[further.scanned]
    if not onsets.notna().any().all():
        return pilot, None, None, ["The trials have no scanned runs with onsets, so no region is simulated."]
    with blaming(plan.study_file):
        glm = plan_glm(name, settings, further)
        # The brain follows each person's own signals, however the study chooses to model them.
        plain = {"parameters": "individual", "scale": "z", "orthogonalise": False, "derivatives": "none"}
        true_task = plan_glm(name, settings.model_copy(update=plain), further).task
    if not (contrasts := [contrast for contrast in glm.contrasts if contrast.signal]):
        return pilot, None, None, [f"GLM {name} has no modulator, so no region is simulated."]
    if "session" in pilot.trials and glm.task.sessions_apart:
        raise refusal(f"GLM {name} keeps sessions apart, and one session is simulated.", "Choose another with --glm.")
    if options.region and settings.scale != "z":
        cause = f"GLM {name} is not z-scored, so the pilot's responses are not per SD of their signals."
        raise refusal(cause, "Choose another with --glm, or state the responses without --region.", code=Exit.USAGE)
    found = read_region(options, plan, glm, contrasts) if options.region else None
    stated = {key: value for key in DEFAULTS if (value := getattr(options, key)) is not None}
    sizes = DEFAULTS | (found.sizes if found else {}) | stated
    flags = list(found.flags) if found else []
    if assumed := [f"--{key.replace('_', '-')} {DEFAULTS[key]}" for key in DEFAULTS if not found and key not in stated]:
        flags.append(f"The region's power rests on placeholders: {listing(assumed)}. State your own, or use a pilot's.")
    acquisitions = _pilot_scans(pilot, settings) if not options.repetition_time else {}
    if not acquisitions:
        seconds = options.repetition_time or (found.repetition_time if found else REPETITION_TIME)
        acquisitions = _simulated_scans(pilot.trials[further.scanned], glm.task, settings, seconds)
    mean, spread = (np.broadcast_to(sizes[key], len(contrasts)) for key in ("response_mean", "response_sd"))
    noise = sizes["noise"], sizes["autocorrelation"]
    region = Region(glm.task, true_task, contrasts, settings.high_pass, acquisitions, mean, spread, *noise)
    # Someone who was not scanned would count toward the sample size, and add nothing to the region's test.
    trials = pilot.trials.assign(**further)
    scanned = trials["run"].isin(acquisitions).groupby(trials["participant_id"]).transform("any")
    return replace(pilot, trials=trials[scanned]), region, found, flags


def _pilot_scans(pilot: Pilot, settings: Glm) -> dict[str, Acquisition]:
    return {
        scan.run.name: Acquisition(
            scan.timing,
            scan.confounds.select(settings.confounds),
            scan.confounds.censored(settings.censor_displacement),
        )
        for scans in pilot.plan.imaging.scans.values()
        for scan in scans
    }


def _simulated_scans(trials: pd.DataFrame, task: Task, settings: Glm, seconds: float) -> dict[str, Acquisition]:
    """With the simulator's head motion, as six confounds. Like the sequences, it is the same for any seed."""
    acquisitions, random = {}, np.random.default_rng(0)
    for run, rows in trials.groupby("run"):
        timing = Timing(volumes_for(rows, task, seconds), seconds)
        motion = draw_confounds(timing.volumes, random)
        censored = (motion["framewise_displacement"] > settings.censor_displacement) | (motion.index < UNSTEADY_VOLUMES)
        acquisitions[str(run)] = Acquisition(timing, motion[list(MOTION)], censored.to_numpy())
    return acquisitions
