"""Does the power that `bidsrl power` predicts agree with the hit rate of whole runs of the app?

    python benchmarks/power_agreement.py [STUDIES]

Each study is written as a BIDS dataset, by plain loops that share no code with bidsrl, and goes through `participant`
and `group`. Its 20 participants play 4 blocks of 15 trials as `rw`. The symptom correlates 0.65 with the learning rate
and with the response to prediction errors of four small regions; not with the inverse temperature or two more regions.
"""

import io
import json
import multiprocessing
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import signal, special, stats

from bids_app.cli import main

PARTICIPANTS, BLOCKS, TRIALS, VOLUMES, TR = 20, 4, 15, 252, 2.0
EFFECT = 0.65
RATE, TEMPERATURE = (0.35, 1.0), (4.0, 0.4)  # median and spread
RESPONSE, NOISE, AUTOCORRELATION = (0.5, 0.5), 0.5, 0.3
REGIONS = {f"r{number}": EFFECT * (number < 4) for number in range(6)}
SHAPE, AFFINE = (len(REGIONS), 3, 3), np.diag([8.0, 8, 8, 1])  # a region is the middle voxel of a slab
SPACE = "space-MNI152NLin2009cAsym"
STUDY = """
model = { name = "rw", compare = [] }
glm.main = { smoothing = 0, modulators = { outcome = ["prediction_error"] } }
group = { effects = ["symptom"], covariates = ["age"], permutations = 0 }
"""


def run(*arguments):
    with redirect_stdout(text := io.StringIO()), redirect_stderr(text):
        assert main(list(map(str, arguments))) == 0, text.getvalue()


def save(table, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(file, sep="\t", index=False, na_rep="n/a")


def play(rate, temperature, random):
    rows = []
    for block, trial in np.ndindex(BLOCKS, TRIALS):
        values = values if trial else np.zeros(2)  # noqa: F821
        choice = int(random.random() < special.expit(temperature * (values[1] - values[0])))
        paid = (random.random(2) < [0.7, 0.3]) * 1
        error, onset = paid[choice] - values[choice], 6 + 8 * len(rows)
        values[choice] += rate * error
        rows.append(
            (onset, 0, onset + random.uniform(2, 5), block, "ab"[choice], paid[choice], paid[1 - choice], error)
        )
    names = ["onset", "duration", "outcome_onset", "block", "choice", "outcome", "forgone_outcome", "error"]
    return pd.DataFrame(rows, columns=names)


def scan(stem, events, responses, random):
    lags = TR * (np.arange(VOLUMES)[:, None] + 0.5) - events["outcome_onset"].to_numpy()
    evoked = (stats.gamma.pdf(lags, 6) - stats.gamma.pdf(lags, 16) / 6) * 6 / 5 @ stats.zscore(events["error"], ddof=1)
    shocks = random.normal(0, NOISE * np.sqrt(1 - AUTOCORRELATION**2), (*SHAPE, VOLUMES))
    percent = responses[:, None, None, None] * evoked + signal.lfilter([1], [1, -AUTOCORRELATION], shocks)
    names = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    motion = pd.DataFrame(random.normal(0, 1e-3, (VOLUMES, 6)).cumsum(axis=0), columns=names)
    save(motion.assign(framewise_displacement=0.1), Path(f"{stem}_desc-confounds_timeseries.tsv"))
    nib.save(nib.Nifti1Image(np.float32(1000 + 10 * percent), AFFINE), f"{stem}_{SPACE}_desc-preproc_bold.nii.gz")
    nib.save(nib.Nifti1Image(np.ones(SHAPE, np.uint8), AFFINE), f"{stem}_{SPACE}_desc-brain_mask.nii.gz")
    Path(f"{stem}_{SPACE}_desc-preproc_bold.json").write_text(json.dumps({"RepetitionTime": TR, "StartTime": TR / 2}))


def write_study(root, random):
    people = pd.DataFrame(random.normal(size=(PARTICIPANTS, 2)), columns=["symptom", "age"])
    people.insert(0, "participant_id", [f"sub-{number:02d}" for number in range(PARTICIPANTS)])
    save(people, root / "participants.tsv")
    effects = np.array([EFFECT, 0, *REGIONS.values()])
    for person in people.itertuples():
        z = effects * person.symptom + np.sqrt(1 - effects**2) * random.normal(size=len(effects))
        rate = special.expit(special.logit(RATE[0]) + RATE[1] * z[0])
        events = play(rate, TEMPERATURE[0] * np.exp(TEMPERATURE[1] * z[1]), random)
        stem = f"{person.participant_id}/func/{person.participant_id}_task-bandit"
        save(events.drop(columns="error"), root / f"{stem}_events.tsv")
        scan(root / "derivatives/fmriprep" / stem, events, RESPONSE[0] + RESPONSE[1] * z[2:], random)
    (root / "code").mkdir()
    study = STUDY
    for index, name in enumerate(REGIONS):
        mask = np.zeros(SHAPE, np.uint8)
        mask[index, 1, 1] = 1
        nib.save(nib.Nifti1Image(mask, AFFINE), root / f"code/{name}.nii.gz")
        study += f'regions.{name}.mask = "{name}.nii.gz"\n'
        study += f'regressions.{name} = "{name}_main_prediction_error_mean ~ symptom + age"\n'
    (root / "code/bidsrl.toml").write_text(study)


def whole_run(seed):
    """Whether each test found the symptom."""
    with tempfile.TemporaryDirectory() as folder:
        root, out = Path(folder, "bids"), Path(folder, "out")
        write_study(root, np.random.default_rng([1, seed]))
        for level in ("participant", "group"):
            run(root, out, level, "--nprocs", 1, "--random-seed", seed)
        inside, regions = (pd.read_csv(out / f"group/{name}.tsv", sep="\t") for name in ("effects", "regressions"))
    hits = [
        (row.parameter, EFFECT * (row.parameter == "learning_rate"), row.p_family < 0.05)
        for row in inside[inside["tested"]].itertuples()
    ]
    regions = regions[regions["term"] == "symptom"]
    return hits + [("predictionError", REGIONS[row.regression], row.p < 0.05) for row in regions.itertuples()]


def predict():
    """From another study's sequences, and the stated truth."""
    with tempfile.TemporaryDirectory() as folder:
        root, out = Path(folder, "bids"), Path(folder, "power")
        write_study(root, np.random.default_rng(0))
        stated = ["--parameter", "learning_rate", *RATE, "--parameter", "inverse_temperature", *TEMPERATURE]
        stated += ["--response-mean", RESPONSE[0], "--response-sd", RESPONSE[1], "--effects", EFFECT]
        stated += ["--noise", NOISE, "--autocorrelation", AUTOCORRELATION, "--participants", PARTICIPANTS]
        run("power", out, "--pilot", root, *stated, "--batches", 40, "--studies", 2000, "--nprocs", 1)
        return pd.read_csv(out / "power.tsv", sep="\t").set_index(["target", "effect"])[["estimate", "low", "high"]]


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        predicted = pool.apply_async(predict)
        studies = pool.map(whole_run, range(int(sys.argv[1]) if sys.argv[1:] else 24), chunksize=1)
        predicted = predicted.get()
    found = pd.DataFrame([hit for study in studies for hit in study], columns=["target", "effect", "hit"])
    for key, hits in found.groupby(["target", "effect"])["hit"]:
        low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
        print(
            f"{key[0]}, r = {key[1]}: {hits.sum()} of {len(hits)}, {hits.mean():.2f} ({low:.2f} to {high:.2f});",
            "predicted {:.2f} ({:.2f} to {:.2f})".format(*predicted.loc[[key]].iloc[0]),
        )
