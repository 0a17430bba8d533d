"""Regions that the tested maps define."""

import numpy as np
import pandas as pd
from scipy import ndimage

from bidsrl.core.grid import Grid
from bidsrl.regions.clusters import ClusterSearch
from nulls.case import Case, false_positives, for_comparison
from nulls.signals import P, rejects

GRID = Grid((12, 12, 12), np.eye(4))


def own_regions(random):
    table = pd.DataFrame({"patient": np.repeat([0, 1], [28, 12]), "age": random.normal(size=40)})
    patients = table["patient"].to_numpy() == 1
    smooth = ndimage.gaussian_filter(random.normal(size=(40, *GRID.shape)), 0.8, mode="wrap", axes=(1, 2, 3))
    maps = (smooth.reshape(40, -1) / smooth.std() * np.where(patients, 1.41, 1)[:, None]).astype(np.float32)
    mask = np.ones(GRID.shape, bool)
    everyone, controls = (ClusterSearch(one, mask, mask, GRID, 0.02, "positive", 1) for one in (maps, maps[~patients]))
    mean = np.ones((40, 1)), np.ones((1, 1))

    def differ_in(voxels):
        return rejects("patient", table, maps[:, voxels].mean(axis=1, keepdims=True, dtype=float))

    left_out = np.array([[one[voxels].mean()] for one, voxels in zip(maps, everyone.without_each(), strict=True)])
    return {
        "weighted": differ_in(everyone.of_weighted_mean()),
        "left out": rejects("patient", table, left_out),
        "plain": differ_in(everyone.of(*mean)),
        "controls": differ_in(controls.of(np.ones((28, 1)), np.ones((1, 1)))),
        "mean left out": rejects("mean", table, left_out),
    }


CASES = [
    Case(
        "own_regions",
        "28 controls' and 12 patients' maps of smooth noise, the patients' with 1.41 times the SD. A region is the "
        "voxels where a group mean has p < 0.02, and the groups are compared in it.",
        own_regions,
        {
            "weighted": false_positives("the volume that is searched where everyone defines the region", P),
            "left out": false_positives("means that each leave the participant out", P),
            "plain": for_comparison("everyone's plain mean as the volume, which is not used"),
            "controls": for_comparison("the controls' mean as the volume, which is refused"),
            "mean left out": for_comparison("the left-out means against 0, which get no p"),
        },
    ),
]
