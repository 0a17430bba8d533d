"""A participant's t, F and z maps, in autocorrelated noise."""

import io
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal, stats

from bidsrl.design.convolve import Timing, convolve
from bidsrl.design.matrix import build_design
from bidsrl.glm.combine import fixed_effects
from bidsrl.glm.run import fit_run
from bidsrl.glm.scratch import Scratch
from bidsrl.outputs.names import Output
from nulls.case import ALPHA, Case, false_positives

SHAPE = (10, 10, 10)
SECONDS = 300
SETTLING = 50  # volumes
# The autocorrelation over 2 s, and the share of the variance that is white.
NOISES = {"autoregressive": (0.45, 0.0), "mixed": (0.6, 0.5)}


def fitted_run(repetition_time, noise, size, random):
    timing = Timing(round(SECONDS / repetition_time), repetition_time)
    onsets = random.uniform(5, 11, 35).cumsum()
    task = convolve(onsets, np.column_stack([np.ones(35), random.normal(size=(35, 2))]), timing)
    motion = pd.DataFrame(random.normal(size=(timing.volumes, 6)).cumsum(axis=0)).add_prefix("motion")
    censored = random.random(timing.volumes) < 0.02
    design = build_design(dict(zip("abc", task.T, strict=True)), timing, motion, censored, 128)

    autocorrelation, white = NOISES[noise]
    coefficient = autocorrelation ** (repetition_time / 2)
    slow, fast = random.standard_normal((2, timing.volumes + SETTLING, np.prod(SHAPE)), np.float32)
    slow = signal.lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], slow, axis=0)
    series = Scratch(io.BytesIO(), timing.volumes, np.prod(SHAPE))
    for volume in (np.sqrt(1 - white) * slow + np.sqrt(white) * fast)[SETTLING:]:
        series.append(1000 + size * volume)
    parts = {name: (design.table.columns == name) * 1.0 for name in "abc"}
    return fit_run(series, design, parts, np.ones(SHAPE, bool), np.full(3, 3.0))


def participant(repetition_time, noise, random):
    fits = [fitted_run(repetition_time, noise, size, random) for size in (10, 20)]
    df = sum(fit.df for fit in fits)
    event, modulator, both = (
        fixed_effects([(fit, parts) for fit in fits], parts, np.eye(len(parts))) for parts in (["a"], ["b"], ["b", "c"])
    )
    return {
        "event": 2 * stats.t.sf(abs(event["t"]), df) < ALPHA,
        "modulator": 2 * stats.norm.sf(abs(modulator["z"])) < ALPHA,
        "F": stats.f.sf(both["F"], 2, df) < ALPHA,
        "z of F": stats.norm.sf(both["z"]) < ALPHA,
    }


CHECKS = {
    "event": false_positives("t of an event, in a voxel", {Output.MAP: "t"}),
    "modulator": false_positives("z of a modulator", {Output.MAP: "z"}),
    "F": false_positives("F of two modulators", {Output.MAP: "F"}),
    "z of F": false_positives("z of that F", {Output.MAP: "z"}),
}
WORDS = {
    "autoregressive": "is autoregressive, and correlates 0.45 over 2 s",
    "mixed": "is half white and half autoregressive, which no autoregression fits exactly",
}
CASES = [
    Case(
        f"{noise}_{speed}",
        f"One participant's two five-minute runs at a TR of {seconds:g} s, one twice as noisy, with six confounds and "
        f"censored volumes. The noise {WORDS[noise]}.",
        partial(participant, seconds, noise),
        CHECKS,
        studies=200,
    )
    for speed, seconds in (("slow", 2.0), ("fast", 0.8))
    for noise in NOISES
]
