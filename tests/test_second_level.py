import itertools

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, ndimage, stats
from support import REFERENCE, read_json, read_tsv

import bidsrl
from bidsrl.inference.permutation import FreedmanLane
from bidsrl.inference.random_field import Field, euler_densities

P_TOLERANCE = {"rtol": 1e-4, "atol": 1e-12}
EIGHTEEN = ndimage.generate_binary_structure(3, 2)


def reference(name, sign=1):
    folder = REFERENCE / "rft" / name
    case = read_json(folder / "expected.json")
    images, mask = (nibabel.load(folder / f"{file}.nii.gz") for file in ("images", "mask"))
    return case, bidsrl.second_level(
        images, read_tsv(folder / "design.tsv"), sign * np.array(case["contrast"]), mask=mask
    )


@pytest.mark.parametrize("name", ["one_sample", "regression_anisotropic", "regression_over_64"])
def test_t_smoothness_and_clusters_equal_spm(name):
    case, result = reference(name)
    expected_t = nibabel.load(REFERENCE / "rft" / name / "expected_t.nii.gz").get_fdata()
    np.testing.assert_allclose(np.nan_to_num(result.t.get_fdata()), expected_t, rtol=0, atol=1e-4)
    np.testing.assert_allclose(result.fwhm, case["fwhm_mm"], rtol=1e-5)
    np.testing.assert_allclose(result.resels, case["resel_counts"], rtol=1e-5)
    for threshold in case["results"]:
        found, expected = result.clusters(p=threshold["cluster_forming_p"]), pd.DataFrame(threshold["clusters"])
        assert found["size"].tolist() == expected["size"].tolist()
        np.testing.assert_array_equal(found[["x", "y", "z"]], expected["peak_mm"].tolist())
        np.testing.assert_allclose(found["peak_t"], expected["peak_t"], rtol=0, atol=1e-4)
        np.testing.assert_allclose(
            found[["p_uncorrected", "p_fwe", "q_fdr"]], expected[["p_uncorrected", "p_FWE", "q_FDR"]], **P_TOLERANCE
        )


def test_random_field_formulas_equal_spm():
    grid = read_json(REFERENCE / "rft/formula_grid/expected.json")
    for row in grid["ec_density"]:
        np.testing.assert_allclose(euler_densities(row["t"], row["df"]), row["density"], **P_TOLERANCE)
    for row in grid["p_rf"]:
        field = Field(row["df"], np.array(row["resel_counts"]))
        p = field.p_extent(row["k_resels"], row["t"])
        np.testing.assert_allclose([p, field.expected_clusters(row["t"])], [row["p"], row["Ec"]], **P_TOLERANCE)
        if row["c"] == 1:
            np.testing.assert_allclose(field.p_familywise(p, row["t"]), row["P"], **P_TOLERANCE)


def test_both_directions_are_two_families_with_doubled_p():
    result, mirrored = reference("one_sample")[1], reference("one_sample", sign=-1)[1]
    both = result.clusters(direction="both")
    for direction, alone in (("positive", result.clusters()), ("negative", mirrored.clusters())):
        assert len(alone) > 1
        corrected = both.loc[both["direction"] == direction, ["q_fdr", "p_fwe"]]
        np.testing.assert_allclose(corrected, (2 * alone[["q_fdr", "p_fwe"]]).clip(upper=1))
    assert result.clusters(p=1e-15).empty


def smooth_noise(n, seed, shape=(9, 8, 7)):
    data = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(*shape, n)), (1, 1, 1, 0), mode="wrap")
    return data / data.std()


def analyse(data, design, contrast):
    return bidsrl.second_level(nibabel.Nifti1Image(data, np.diag([2, 2, 2, 1])), pd.DataFrame(design), contrast)


@pytest.mark.parametrize("contrast", [[1, 0, 0, 0], [1, -1, 0, 0], [0, 0, 1, 0], [0, 0, 1, -2], [1, 1, 0, 0.5]])
def test_batched_t_equals_freedman_lane_done_literally(contrast):
    random, contrast = np.random.default_rng(0), np.array(contrast, float)
    group = np.arange(16) < 7
    design = np.column_stack([group, ~group, random.normal(40, 10, 16), random.normal(size=16)])
    data = 50 + random.normal(size=(16, 1500)) + design[:, [2]]
    test = FreedmanLane(data, design, contrast)
    assert test.shuffled == (contrast[0] + contrast[1] == 0)
    arranged = test.arrange(3, seed=0)
    order, sign = np.vstack([np.arange(16), arranged.order]), np.vstack([np.ones(16), arranged.sign])
    nuisance = design @ linalg.null_space(contrast[None])
    fitted = nuisance @ np.linalg.lstsq(nuisance, data)[0]
    for t, rows, signs in zip(test.t_maps(order, sign), order, sign, strict=True):
        coefficients, squares, *_ = np.linalg.lstsq(
            design, fitted + (signs[:, None] * (data - fitted))[np.argsort(rows)]
        )
        expected = (
            contrast @ coefficients / np.sqrt(squares / 12 * (contrast @ np.linalg.inv(design.T @ design) @ contrast))
        )
        # In single precision, 1 − R² loses digits as t grows.
        assert (np.abs(t - expected) < 1e-4 * (1 + np.abs(expected) ** 3 / 100)).all()


def plain_statistics(t, threshold):
    """Each voxel's |t|, and the size and mass of its cluster."""
    size, mass = np.zeros((2, *t.shape))
    for signed in (t, -t):
        labels, count = ndimage.label(signed > threshold, EIGHTEEN)
        for label in range(1, count + 1):
            size[labels == label], mass[labels == label] = (
                (labels == label).sum(),
                (signed[labels == label] - threshold).sum(),
            )
    return np.array([np.abs(t), size, mass])


@pytest.mark.parametrize("two_groups", [False, True])
def test_small_samples_equal_enumeration_with_scipy(two_groups):
    data = smooth_noise(7, seed=0)
    data[2:5, 2:5, 2:5, : 3 if two_groups else 7] += 3
    if two_groups:
        result = analyse(data, {"intercept": 1, "group": np.arange(7) < 3}, [0, 1])
        splits = [np.isin(range(7), first) for first in itertools.combinations(range(7), 3)]
        maps = [stats.ttest_ind(data[..., first], data[..., ~first], axis=-1).statistic for first in splits]
    else:
        result = analyse(data, np.ones((7, 1)), [1])
        maps = [stats.ttest_1samp(data * signs, 0, axis=-1).statistic for signs in itertools.product([1, -1], repeat=7)]
    every = np.array([plain_statistics(t, stats.t.isf(0.02, result.df)) for t in maps])
    expected = (every.max(axis=(2, 3, 4), keepdims=True) >= every[0] - 1e-9).mean(axis=0)
    found = result.permute(1000, p=0.02)
    assert (found.exhaustive, found.arrangements) == (True, len(maps) - 1)
    assert expected.min() < 0.06
    np.testing.assert_allclose(
        [image.get_fdata() for image in (found.p_voxel, found.p_size, found.p_mass)], expected, rtol=1e-6
    )


def test_permutation_is_nominal_when_a_strong_covariate_goes_with_the_effect():
    found = []
    for seed in range(200):
        age, own = np.random.default_rng([seed, 1]).normal(size=(2, 20))
        result = analyse(
            smooth_noise(20, seed) + 3 * age, {"intercept": 1, "symptom": age + own, "age": age}, [0, 1, 0]
        )
        permutation = result.permute(59, seed, p=0.01, threads=1)
        found.append([image.get_fdata().min() for image in (permutation.p_voxel, permutation.p_mass)])
    for p in np.transpose(found):
        assert stats.binomtest((p < 0.0501).sum(), 200, 0.05).pvalue > 0.01
        assert stats.binomtest((p < 0.3001).sum(), 200, 0.3).pvalue > 0.01


def test_permutation_does_not_depend_on_threads_and_tfce_finds_the_effect():
    data = smooth_noise(20, seed=1)
    data[2:5, 2:5, 2:5] -= 1.5
    data[0, 0, 0, 3] = np.nan
    result = analyse(data, np.ones((20, 1)), [1])
    one, three = (result.permute(199, tfce=True, threads=threads) for threads in (1, 3))
    for name in ("p_voxel", "p_size", "p_mass", "p_tfce"):
        p = getattr(one, name).get_fdata()
        np.testing.assert_array_equal(p, getattr(three, name).get_fdata())
        assert p[3, 3, 3] == pytest.approx(1 / 200)
        assert p[7, 7, 6] > 0.5
        assert np.isnan(p[0, 0, 0])
    assert result.permute(199, tfce=True, direction="positive").p_tfce.get_fdata()[3, 3, 3] == 1


@pytest.mark.parametrize(
    ("design", "contrast", "message"),
    [
        ({"one": 1, "age": range(8), "months": range(0, 96, 12)}, [1, 0, 0], "age, months are constant or linearly"),
        ({"one": [1] * 7}, [1], "8 images and 7 design rows"),
        ({"one": [1] * 8}, [1, 0], "a weight for each"),
        ({"age": [np.nan, *range(7)]}, [1], "age is not all numbers"),
    ],
)
def test_bad_designs_are_refused(design, contrast, message):
    with pytest.raises(bidsrl.InputError, match=message):
        analyse(smooth_noise(8, 0), design, contrast)


def test_contrasts_go_by_name_and_permutations_must_match():
    design = {"intercept": 1, "score": np.arange(7)}
    result = analyse(smooth_noise(7, 0) + 40, design, pd.Series({"score": 0, "intercept": 1}))
    permutation = result.permute(1000)
    assert np.nanmin(permutation.p_voxel.get_fdata()) == permutation.smallest_p == 2 / 128
    with pytest.raises(bidsrl.InputError, match="another p or direction"):
        result.clusters(permutation=permutation)
