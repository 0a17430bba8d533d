"""A study in which patients learn faster than controls, with a voxel for each way a finding can arise.

Its behaviour, signals and BOLD come from the plain loops here, and from none of bidsrl's code.
"""

import json
from typing import NamedTuple
from unittest import mock

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import signal, special, stats

from bidsrl.core.machine import silent
from bidsrl.core.options import Options
from bidsrl.inputs.phenotype import join
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.behaviour import main_request, provenance
from bidsrl.pipeline.group_regions import define_regions
from bidsrl.pipeline.job import make_jobs
from bidsrl.pipeline.measures import fitted_columns, read_known
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.plan import make_plan
from bidsrl.pipeline.process import process
from bidsrl.pipeline.region_measures import measure_regions
from bidsrl.pipeline.robustness import check_robustness
from bidsrl.pipeline.signal_sizes import measure_sds
from bidsrl.report.group import GroupPage

LEARNING_RATES = {"control": 0.12, "patient": 0.6}
BLOCKS, BLOCK, TR, VOLUMES, SPACING = 6, 25, 2.0, 320, 20
REGIONS = ["artefact", "genuine", "habituating", "kalman", "silent"]
STUDY = """
[trials]
choice = "choice"
outcome = "outcome"
block = "block"
response_time = "response_time"
[model]
name = "rw"
method = "map"
compare = ["kalman"]
[glm.main]
smoothing = 0
modulators = { cue = ["value"], outcome = ["outcome"] }
[group]
effects = ["group"]
contrasts = ["value"]
[regressions]
symptoms = "age ~ learning_rate + genuine_main_value_mean + silent_main_value_mean"
[regions]
"""
STUDY += "".join(f"{name} = {{ centre = [{SPACING * x}, 0, 0], radius = 5 }}\n" for x, name in enumerate(REGIONS))


def evoked(onsets, heights, volumes=VOLUMES):
    """The response to impulses, sampled at the start of each volume."""
    lags = TR * np.arange(volumes)[:, None] - np.asarray(onsets)
    return 1.2 * (stats.gamma.pdf(lags, 6) - stats.gamma.pdf(lags, 16) / 6) @ np.asarray(heights)


def noise(random, shape, sd):
    return signal.lfilter([sd * np.sqrt(1 - 0.3**2)], [1, -0.3], random.normal(size=shape), axis=0)


def play(rate, random):
    """A two-armed bandit, and what a Kalman filter that settles near the same rate would have expected."""
    rows = []
    for block in range(BLOCKS):
        values, means, variances = np.zeros(2), np.zeros(2), np.ones(2)
        for trial in range(BLOCK):
            choice = int(random.random() < special.expit(6 * (values[1] - values[0])))
            outcome = float(random.random() < (0.65 if choice == block % 2 else 0.35))
            rows.append((block, trial, "ab"[choice], outcome, values[choice], means[choice]))
            values[choice] += rate * (outcome - values[choice])
            gain = variances[choice] / (variances[choice] + 1)
            means[choice] += gain * (outcome - means[choice])
            variances[choice] *= 1 - gain
            variances += rate**2 / 2
    return pd.DataFrame(rows, columns=["block", "trial", "choice", "outcome", "value", "kalman"])


def write_study(root, seed, participants=30):
    random, people = np.random.default_rng(seed), [f"sub-{number:02d}" for number in range(1, participants + 1)]
    groups = np.resize(list(LEARNING_RATES), participants)
    for person, group in zip(people, groups, strict=True):
        trials = play(special.expit(special.logit(LEARNING_RATES[group]) + random.normal(0, 0.25)), random)
        gain = random.normal(10, 1.5, 4)  # per unit of signal
        heights = {
            "artefact": gain[0] * trials["value"],
            "genuine": (gain[1] + 10 * (group == "patient")) * trials["value"],
            "habituating": gain[2] * -trials["trial"] / BLOCK,
            "kalman": gain[3] * trials["kalman"],
            "silent": 0 * trials["value"],
        }
        for run, rows in trials.groupby(trials["block"] // (BLOCKS // 2) + 1):
            onset = 8 + 8 * np.arange(len(rows)) + random.uniform(0, 2, len(rows))
            times = {"onset": onset, "duration": 0, "outcome_onset": onset + random.uniform(2, 6, len(rows))}
            events = rows[["block", "choice", "outcome"]].assign(**times, response_time=random.gamma(8, 0.1, len(rows)))
            percent = evoked(onset, pd.DataFrame(heights).loc[rows.index]) + noise(random, (VOLUMES, len(REGIONS)), 0.5)
            _write_run(root, f"{person}/func/{person}_task-bandit_run-{run}", events, percent, random)
    table = pd.DataFrame({"participant_id": people, "group": groups, "age": random.integers(20, 60, participants)})
    _write_tsv(root / "participants.tsv", table)
    for folder in (root, root / "derivatives/fmriprep"):
        (folder / "dataset_description.json").write_text(json.dumps({"Name": "Two groups", "BIDSVersion": "1.9.0"}))
    (root / "code").mkdir()
    (root / "code/bidsrl.toml").write_text(STUDY)
    return root


def _write_tsv(file, table):
    file.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(file, sep="\t", index=False)


def _write_run(root, name, events, percent, random):
    _write_tsv(root / f"{name}_events.tsv", events)
    stem, motion = f"{root}/derivatives/fmriprep/{name}", [f"{kind}_{x}" for kind in ("trans", "rot") for x in "xyz"]
    confounds = pd.DataFrame(random.normal(0, 1e-3, (VOLUMES, 6)), columns=motion).assign(framewise_displacement=0.1)
    _write_tsv(root / f"{stem}_desc-confounds_timeseries.tsv", confounds)
    stem, affine = f"{stem}_space-MNI152NLin2009cAsym_desc", np.diag([SPACING] * 3 + [1.0])
    bold = np.tile((1000 + 10 * (percent - percent.mean(axis=0))).T[:, None, None], (1, 2, 2, 1))
    image = nib.Nifti1Image(bold.astype(np.float32), affine)
    image.header.set_zooms((*[SPACING] * 3, TR))
    image.to_filename(f"{stem}-preproc_bold.nii.gz")
    nib.Nifti1Image(np.ones(bold.shape[:3], np.uint8), affine).to_filename(f"{stem}-brain_mask.nii.gz")
    timing = {"RepetitionTime": TR, "SliceTimingCorrected": True, "StartTime": 0}
    (root / f"{stem}-preproc_bold.json").write_text(json.dumps(timing))


class Checked(NamedTuple):
    measures: pd.DataFrame
    notes: list
    html: str


def check(root, out, study=None):
    """Just those steps of both levels that robustness needs."""
    plan = make_plan(Options(bids_dir=root, output_dir=out, study=study))
    out.mkdir(exist_ok=True)
    fit = main_request(plan).fit_once(silent)
    about = provenance(plan, fit)
    jobs = {job.participant: job for job in make_jobs(plan, fit, about)}
    with mock.patch("bidsrl.pipeline.process.write_summary", return_value=[]):  # their reports take most of the time
        for job in jobs.values():
            if not all(step.done for step in job.steps.results):
                process(job, 1)
    step = Step(out, "group", "", task=plan.task, space=next(iter(jobs.values())).scans[0].space_entities)
    step.begin(about)
    sources, page = (
        [*read_known(plan).sources, fitted_columns(plan, fit), measure_sds(plan, fit, jobs)],
        GroupPage(plan.task),
    )
    terms = ParameterTerms(plan.behaviour.model, fit, 0)
    regions = define_regions(plan, jobs, join(sources, plan.participants)[0], terms, step)
    measures = join([*sources, measure_regions(regions, about, [])[0]], plan.participants)[0]
    notes = check_robustness(plan, fit, regions, measures, step, page, silent)
    return Checked(measures, notes, page.html("", "", []))


def robust_slope(model, column=1):
    """From statsmodels' fit: a slope, its HC2 error, and Bell and McCaffrey's degrees of freedom."""
    design = model.model.exog
    inverse = np.linalg.pinv(design)
    maker = np.eye(len(design)) - design @ inverse
    weighted = maker * inverse[column] / np.sqrt(np.diag(maker))
    sizes = np.linalg.eigvalsh(weighted.T @ weighted)
    return np.asarray(model.params)[column], np.asarray(model.HC2_se)[column], sizes.sum() ** 2 / (sizes**2).sum()


def robust_p(model):
    slope, se, df = robust_slope(model)
    return 2 * stats.t.sf(abs(slope / se), df)


def read(out, output=Output.ROBUSTNESS):
    return pd.read_csv(output.path(out), sep="\t")
