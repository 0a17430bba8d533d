"""Time and peak memory of the whole `participant` command for one person, against nilearn's FirstLevelModel.

    python benchmarks/first_level.py [RUNS] [VOLUMES]

The runs are gzipped float32 images of 97 × 115 × 97 voxels, with noise outside the brain too, as fMRIPrep's have.
Behaviour is already fitted. nilearn is handed bidsrl's designs, and writes the same maps but no report.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from isal import igzip
from measure import measure

SHAPE, AFFINE = (97, 115, 97), nibabel.affines.from_matvec(2 * np.eye(3), [-96.5, -132.5, -78.5])
MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]


def brain_mask():
    """An ellipsoid of 235,000 voxels."""
    return (((np.indices(SHAPE).T - [48, 57, 44]) / [35.5, 45, 35.1]) ** 2).sum(axis=-1).T <= 1


def write_study(root, runs, volumes):
    random, mask = np.random.default_rng(0), brain_mask()
    derived = root / "derivatives/fmriprep/sub-1/func"
    derived.mkdir(parents=True)
    for run in range(1, runs + 1):
        for person in range(1, 5):
            onset = np.arange(4.0, 2 * volumes - 16, 8)
            events = pd.DataFrame({"onset": onset, "outcome_onset": onset + random.uniform(2, 5, len(onset))})
            events["choice"], events["outcome"] = random.integers(2, size=(2, len(onset)))
            (folder := root / f"sub-{person}/func").mkdir(parents=True, exist_ok=True)
            events.to_csv(folder / f"sub-{person}_task-x_run-{run}_events.tsv", sep="\t", index=False)
        stem = derived / f"sub-1_task-x_run-{run}"
        confounds = pd.DataFrame(random.normal(0, 0.02, (volumes, 6)).cumsum(axis=0), columns=MOTION)
        confounds.assign(framewise_displacement=0.1).to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t")
        stem = f"{stem}_space-MNI152NLin2009cAsym_desc"
        nibabel.Nifti1Image(mask.astype(np.uint8), AFFINE).to_filename(f"{stem}-brain_mask.nii.gz")
        Path(f"{stem}-preproc_bold.json").write_text('{"RepetitionTime": 2}')
        header = nibabel.Nifti1Image(np.broadcast_to(np.float32(0), (*SHAPE, volumes)), AFFINE).header
        with igzip.open(f"{stem}-preproc_bold.nii.gz", "wb", compresslevel=1) as stream:
            header.write_to(stream)
            noise, baseline = np.zeros(SHAPE[::-1], np.float32), np.where(mask.T, 800, 40).astype(np.float32)
            for _ in range(volumes):
                noise = 0.3 * noise + random.standard_normal(noise.shape, np.float32)
                stream.write((baseline + 10 * noise).tobytes())


def with_nilearn(root):
    from nilearn.glm.first_level import FirstLevelModel

    designs = [pd.read_csv(file, sep="\t") for file in sorted(root.glob("out/sub-1/func/*_design.tsv"))]
    model = FirstLevelModel(mask_img=next(root.glob("derivatives/**/*mask.nii.gz")), smoothing_fwhm=6, n_jobs=-1)
    model.fit(sorted(root.glob("derivatives/**/*bold.nii.gz")), design_matrices=designs)
    for name in designs[0].filter(regex="^(cue|outcome)"):
        maps = model.compute_contrast([(design.columns == name) * 1.0 for design in designs], output_type="all")
        for statistic in ("effect_size", "effect_variance", "stat", "z_score"):
            maps[statistic].to_filename(root / f"{name}_{statistic}.nii.gz")


def compare(runs=4, volumes=200):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_study(root, runs, volumes)
        command = "-m", "bids_app", root, root / "out", "participant", "--participant-label", 1
        measure(*command)
        shutil.rmtree(root / "out/sub-1")
        results = {"bidsrl": measure(*command), "nilearn": measure("-W", "ignore", __file__, "nilearn", root)}
    table = pd.DataFrame({name: result[:2] for name, result in results.items()}, ["seconds", "megabytes"])
    print(table.eval("ratio = nilearn / bidsrl").round(1))


if __name__ == "__main__":
    if sys.argv[1:2] == ["nilearn"]:
        with_nilearn(Path(sys.argv[2]))
    else:
        compare(*map(int, sys.argv[1:]))
