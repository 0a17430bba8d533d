"""Milliseconds per permutation with cluster size and mass, against nilearn's permuted_ols, both on every core.

    python benchmarks/permutation.py [PARTICIPANTS]

The maps have 235,000 voxels, and one effect is tested beside four covariates. Each contender is timed at two
numbers of permutations, and the difference is taken, so that neither pays for its set-up.
"""

import sys
import time
import warnings

import nibabel
import numpy as np
import pandas as pd
from first_level import AFFINE, SHAPE, brain_mask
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


def compare(participants=68):
    random, mask = np.random.default_rng(0), nibabel.Nifti1Image(brain_mask().astype(np.uint8), AFFINE)
    noise = (ndimage.gaussian_filter(random.standard_normal(SHAPE, np.float32), 1.5) for _ in range(participants))
    images = [nibabel.Nifti1Image(volume, AFFINE) for volume in noise]
    design = pd.DataFrame(random.normal(size=(participants, 5))).assign(intercept=1.0)
    result = bidsrl.second_level(images, design, [1, 0, 0, 0, 0, 0], mask=mask)
    masker = NiftiMasker(mask).fit()
    data, columns = masker.transform(images), design.to_numpy()

    def with_nilearn(count):
        permuted_ols(columns[:, :1], data, columns[:, 1:5], n_perm=count, masker=masker, threshold=0.002, n_jobs=-1)

    ours, theirs = per_permutation(result.permute, 256, 4352), per_permutation(with_nilearn, 20, 420)
    print(f"bidsrl {ours:.2f} ms, nilearn {theirs:.1f} ms, ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    compare(*map(int, sys.argv[1:]))
