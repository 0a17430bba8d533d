"""False positives on null data, in percent, at a nominal 5%.

    python benchmarks/map_calibration.py [STUDIES]

First level: 10 minutes of a jittered task with two modulators, six confounds and censored volumes, in 4 runs of
27,000 independent voxels, each with a design of its own. The noise is AR(1), or AR(1) plus white noise, which no
autoregression fits exactly.

Second level: 30 participants' maps of smooth, stationary noise. Age adds three times the noise to every voxel, and
correlates 0.7 with the symptom that is tested. Permutation is run on 18³ voxels with 99 arrangements. Random
fields are tested on 40³ voxels, at two smoothnesses, and also by F for two symptoms.
"""

import io
import sys

import nibabel
import numpy as np
import pandas as pd
from scipy import ndimage, signal

import bidsrl
from bidsrl.core.machine import thread_pool
from bidsrl.design.convolve import Timing, convolve
from bidsrl.design.matrix import build_design
from bidsrl.glm.combine import fixed_effects
from bidsrl.glm.run import fit_run
from bidsrl.glm.scratch import Scratch

# The autocorrelation over 2 s, and the share of the variance that is white.
NOISES = {"AR(1) 0.2": (0.2, 0), "AR(1) 0.45": (0.45, 0), "AR(1) 0.6 + 50% white": (0.6, 0.5)}


def first_level(repetition_time, noise, seed):
    random, timing = np.random.default_rng(seed), Timing(round(600 / repetition_time), repetition_time)
    onsets = random.uniform(5, 11, 70).cumsum()
    task = convolve(onsets, np.column_stack([np.ones(70), random.normal(size=(70, 2))]), timing)
    motion = pd.DataFrame(random.normal(size=(timing.volumes, 6)).cumsum(axis=0)).add_prefix("motion")
    censored = random.random(timing.volumes) < 0.02
    design = build_design(dict(zip("abc", task.T, strict=True)), timing, motion, censored, 128)
    coefficient, white = NOISES[noise][0] ** (repetition_time / 2), NOISES[noise][1]
    slow, fast = random.standard_normal((2, timing.volumes + 50, 30**3), np.float32)
    slow = signal.lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], slow, axis=0)
    series = Scratch(io.BytesIO(), timing.volumes, 30**3)
    for volume in (np.sqrt(1 - white) * slow + np.sqrt(white) * fast)[50:]:
        series.append(1000 + 10 * volume)
    parts = {name: (design.table.columns == name) * 1.0 for name in "abc"}
    fit = fit_run(series, design, parts, np.ones((30, 30, 30), bool), np.full(3, 3.0))
    z = {names: fixed_effects([(fit, [*names])], [*names], np.eye(len(names)))["z"] for names in ("a", "b", "bc")}
    return {
        "event": np.mean(abs(z["a"]) > 1.96),
        "modulator": np.mean(abs(z["b"]) > 1.96),
        "F": np.mean(z["bc"] > 1.645),
    }


def null_study(seed, side, fwhm):
    random = np.random.default_rng([seed, side])
    age, own, other = random.normal(size=(3, 30))
    noise = random.standard_normal((30, side, side, side), np.float32)
    noise = ndimage.gaussian_filter(noise, fwhm / np.sqrt(8 * np.log(2)), mode="wrap", axes=(1, 2, 3)).T
    design = pd.DataFrame({"intercept": 1, "symptom": age + own, "other": other, "age": age})
    return nibabel.Nifti1Image(noise / noise.std() + 3 * age.astype(np.float32), np.eye(4)), design


def permuted(seed):
    result = bidsrl.second_level(*null_study(seed, 18, 3), {"symptom": 1})
    found = result.permute(99, seed, tfce=True, threads=1)
    return {name: getattr(found, f"p_{name}").get_fdata().min() < 0.0501 for name in ("voxel", "size", "mass", "tfce")}


def random_fields(seed):
    rates = {}
    for fwhm in (3, 6):
        study = null_study(seed, 40, fwhm)
        for name, contrast in (("t", {"symptom": 1}), ("F", [{"symptom": 1}, {"other": 1}])):
            tables = bidsrl.second_level(*study, contrast).tables(0.001, "both")
            for level, table in (("cluster", tables.clusters), ("peak", tables.peaks)):
                rates |= {
                    (f"{name}, FWHM {fwhm} voxels", f"{level} {p}"): (table[p] <= 0.05).any()
                    for p in ("p_fwe", "q_fdr")
                }
    return rates


def calibrate(studies=1000):
    with thread_pool(None) as pool:
        rates = {
            (tr, noise): pd.DataFrame(pool.map(first_level, [tr] * 4, [noise] * 4, range(4))).mean()
            for tr in (2.0, 0.8)
            for noise in NOISES
        }
        print((100 * pd.DataFrame(rates).T).round(1), flush=True)
        print((100 * pd.DataFrame(pool.map(permuted, range(studies))).mean()).round(1).to_string(), flush=True)
        fields = pd.DataFrame(pool.map(random_fields, range(studies))).mean()
        print((100 * fields.set_axis(pd.MultiIndex.from_tuples(fields.index)).unstack()).round(1).to_string())
    print(f"The second level's standard error is {100 * np.sqrt(0.05 * 0.95 / studies):.1f}.")


if __name__ == "__main__":
    calibrate(*map(int, sys.argv[1:]))
