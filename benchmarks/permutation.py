"""Milliseconds per resample, with clusters and FDR and with TFCE, against nilearn's permuted_ols, both on every core.

    python benchmarks/permutation.py [PARTICIPANTS] [VOXEL_SIZE]

The maps have 235,000 voxels at 2 mm, and one effect is tested beside four covariates. Each contender is timed at two
numbers of permutations, and the difference is taken, so that neither pays for its set-up.
"""

import sys
import time
import warnings
from functools import partial

import nibabel
import numpy as np
import pandas as pd
from first_level import AFFINE, brain_mask
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from scipy import ndimage

import bidsrl


def per_permutation(run, few, many):
    run(few)  # compiles, or starts the workers
    seconds = []
    for count in (few, many):
        start = time.perf_counter()
        run(count)
        seconds.append(time.perf_counter() - start)
    return 1000 * (seconds[1] - seconds[0]) / (many - few)


def compare(participants=68, size=2):
    random, mask = np.random.default_rng(0), nibabel.Nifti1Image(brain_mask(size).astype(np.uint8), AFFINE)
    noise = (ndimage.gaussian_filter(random.standard_normal(mask.shape, np.float32), 1.5) for _ in range(participants))
    images = [nibabel.Nifti1Image(volume, AFFINE) for volume in noise]
    design = pd.DataFrame(random.normal(size=(participants, 5))).assign(intercept=1.0)
    result = bidsrl.second_level(images, design, [1, 0, 0, 0, 0, 0], mask=mask)
    masker = NiftiMasker(mask).fit()
    data, columns = masker.transform(images), design.to_numpy()

    def with_nilearn(count, **statistic):
        permuted_ols(columns[:, :1], data, columns[:, 1:5], n_perm=count, masker=masker, n_jobs=-1, **statistic)

    many = 4096
    for name, ours, theirs in (
        (
            "clusters and FDR",
            (result.permute, 64, 64 + many),
            (partial(with_nilearn, threshold=0.002), 10, 138),
        ),
        ("TFCE", (partial(result.permute, tfce=True), 64, 192), (partial(with_nilearn, tfce=True), 2, 10)),
    ):
        ours, theirs = per_permutation(*ours), per_permutation(*theirs)
        print(f"{name}: bidsrl {ours:.2f} ms, nilearn {theirs:.1f} ms, ratio {theirs / ours:.1f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    compare(*map(int, sys.argv[1:]))
