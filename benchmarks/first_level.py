"""Time and peak memory of the whole `participant` command for one person, against nilearn's FirstLevelModel.

    python benchmarks/first_level.py [variants]

The four runs are gzipped float32 images of 97 × 115 × 97 × 200, with noise outside the brain too, as fMRIPrep's have.
Behaviour is already fitted. nilearn is handed bidsrl's designs, and writes the same maps but no report. `variants`
compares the two on one run of other kinds, and times bidsrl alone on a long one.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from isal import igzip
from measure import measure

SHAPE, AFFINE = (97, 115, 97), nibabel.affines.from_matvec(2 * np.eye(3), [-96.5, -132.5, -78.5])
MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]


SECOND_GLM = """[glm.main]
[glm.second]
modulators = { cue = ["value"], outcome = ["prediction_error", "unsigned_prediction_error"] }
"""
VARIANTS = {
    "float32, gzipped": {},
    "uncompressed": {"ending": ".nii"},
    "int16": {"dtype": np.int16},
    "3 mm": {"size": 3},
    "3 mm, 2,000 volumes": {"size": 3, "volumes": 2000},
}


def brain_mask(size=2):
    """An ellipsoid of 235,000 voxels at 2 mm."""
    shape = np.ceil(np.multiply(SHAPE, 2 / size)).astype(int)
    return (((np.indices(shape).T * size / 2 - [48, 57, 44]) / [35.5, 45, 35.1]) ** 2).sum(axis=-1).T <= 1


def write_study(root, runs=4, volumes=200, size=2, dtype=np.float32, ending=".nii.gz", people=4):
    """Only the first participant has images."""
    random, mask, affine = np.random.default_rng(0), brain_mask(size), AFFINE @ np.diag([size / 2] * 3 + [1])
    derived = root / "derivatives/fmriprep/sub-1/func"
    derived.mkdir(parents=True)
    for run in range(1, runs + 1):
        for person in range(1, people + 1):
            onset = np.arange(4.0, 2 * volumes - 16, 8)
            events = pd.DataFrame({"onset": onset, "outcome_onset": onset + random.uniform(2, 5, len(onset))})
            events["choice"], events["outcome"] = random.integers(2, size=(2, len(onset)))
            (folder := root / f"sub-{person}/func").mkdir(parents=True, exist_ok=True)
            events.to_csv(folder / f"sub-{person}_task-x_run-{run}_events.tsv", sep="\t", index=False)
        stem = derived / f"sub-1_task-x_run-{run}"
        confounds = pd.DataFrame(random.normal(0, 0.02, (volumes, 6)).cumsum(axis=0), columns=MOTION)
        confounds.assign(framewise_displacement=0.1).to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t")
        stem = f"{stem}_space-MNI152NLin2009cAsym_desc"
        nibabel.Nifti1Image(mask.astype(np.uint8), affine).to_filename(f"{stem}-brain_mask.nii.gz")
        Path(f"{stem}-preproc_bold.json").write_text('{"RepetitionTime": 2, "SliceTimingCorrected": false}')
        header = nibabel.Nifti1Image(np.broadcast_to(dtype(0), (*mask.shape, volumes)), affine).header
        opener = partial(igzip.open, compresslevel=1) if ending == ".nii.gz" else open
        with opener(f"{stem}-preproc_bold{ending}", "wb") as stream:
            header.write_to(stream)
            noise, baseline = np.zeros(mask.shape[::-1], np.float32), np.where(mask.T, 800, 40).astype(np.float32)
            for _ in range(volumes):
                noise = 0.3 * noise + random.standard_normal(noise.shape, np.float32)
                stream.write((baseline + 10 * noise).astype(dtype).tobytes())


def with_nilearn(root):
    from nilearn.glm.first_level import FirstLevelModel

    designs = [pd.read_csv(file, sep="\t") for file in sorted(root.glob("out/sub-1/func/*main_design.tsv"))]
    model = FirstLevelModel(mask_img=next(root.glob("derivatives/**/*mask.nii.gz")), smoothing_fwhm=6, n_jobs=-1)
    model.fit(sorted(root.glob("derivatives/**/*bold.nii*")), design_matrices=designs)
    for name in designs[0].filter(regex="^(cue|outcome)"):
        maps = model.compute_contrast([(design.columns == name) * 1.0 for design in designs], output_type="all")
        for statistic in ("effect_size", "effect_variance", "stat", "z_score"):
            maps[statistic].to_filename(root / f"{name}_{statistic}.nii.gz")


def with_bidsrl(root, *options):
    """The quicker of two runs, after one that fits the behaviour."""
    command, results = ("-m", "bids_app", root, root / "out", "participant", "--participant-label", 1, *options), []
    for _ in range(2 if (root / "out").exists() else 3):
        shutil.rmtree(root / "out/sub-1", ignore_errors=True)
        results.append(measure(*command))
    return min(results[-2:])


def compare(**settings):
    with tempfile.TemporaryDirectory() as folder:
        write_study(root := Path(folder), **settings)
        results = {"bidsrl": with_bidsrl(root)}
        if "volumes" not in settings:
            results["nilearn"] = measure("-W", "ignore", __file__, "nilearn", root)
        if not settings:
            (root / "two.toml").write_text(SECOND_GLM)
            results["bidsrl, two GLMs"] = with_bidsrl(root, "--study", root / "two.toml")
    table = pd.DataFrame([result[:2] for result in results.values()], list(results), ["seconds", "megabytes"])
    return table.join((table / table.iloc[0]).add_suffix(" over bidsrl's")).round(2)


if __name__ == "__main__":
    if sys.argv[1:2] == ["nilearn"]:
        with_nilearn(Path(sys.argv[2]))
    elif sys.argv[1:] == ["variants"]:
        print(pd.concat({name: compare(runs=1, **settings) for name, settings in VARIANTS.items()}).to_string())
    else:
        print(compare().to_string())
