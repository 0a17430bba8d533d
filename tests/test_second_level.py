import itertools

import nibabel
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, ndimage, stats
from support import REFERENCE, read_json, read_tsv

import bidsrl
from bidsrl.inference.leave_one_out import t_without_each
from bidsrl.inference.permutation import FreedmanLane
from bidsrl.inference.random_field import Field, Statistic
from bidsrl.inference.smoothness import images_for_smoothness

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
        found = result.peaks(p=threshold["cluster_forming_p"])
        expected = pd.DataFrame([peak | {"cluster": n} for n, own in enumerate(expected["peaks"], 1) for peak in own])
        assert found["cluster"].tolist() == expected["cluster"].tolist()
        assert found["listed"].tolist() == expected["in_default_table"].tolist()
        np.testing.assert_array_equal(found[["x", "y", "z"]], expected["mm"].tolist())
        np.testing.assert_allclose(found[["peak_t", "z_score"]], expected[["t", "z"]], rtol=0, atol=1e-4)
        np.testing.assert_allclose(
            found[["p_uncorrected", "p_fwe", "q_fdr"]], expected[["p_uncorrected", "p_FWE", "q_FDR"]], **P_TOLERANCE
        )
        found = result.summary(p=threshold["cluster_forming_p"]).iloc[0]
        critical = [np.inf if value is None else value for value in threshold["critical"].values()]
        heights = found[["threshold", "critical_peak_fwe", "critical_peak_fdr"]].tolist()
        np.testing.assert_allclose(heights, [threshold["t_threshold"], *critical[:2]], rtol=0, atol=1e-4)
        assert found[["critical_size_fwe", "critical_size_fdr"]].tolist() == critical[2:]
        names = ["expected_voxels_per_cluster", "expected_number_of_clusters", "set_level_p"]
        expected = [threshold[name] for name in names]
        np.testing.assert_allclose(
            found[["expected_size", "expected_clusters", "p_set"]].tolist(), expected, **P_TOLERANCE
        )
    assert images_for_smoothness(case["n_images"]).tolist() == case["residual_images_used"]
    assert (result.df, result.mask.sum()) == (case["df"], case["search_volume_voxels"])


def test_random_field_formulas_equal_spm():
    grid = read_json(REFERENCE / "rft/formula_grid/expected.json")
    for row in grid["ec_density"]:
        np.testing.assert_allclose(Statistic(row["df"]).euler_densities(row["t"]), row["density"], **P_TOLERANCE)
    for row in grid["p_rf"]:
        field = Field(Statistic(row["df"]), np.array(row["resel_counts"]))
        p = field.p_extent(row["k_resels"], row["t"])
        np.testing.assert_allclose([p, field.expected_clusters(row["t"])], [row["p"], row["Ec"]], **P_TOLERANCE)
        np.testing.assert_allclose(field.p_clusters(row["c"], p, row["t"]), row["P"], **P_TOLERANCE)
        np.testing.assert_allclose(field.expected_size(row["t"]), row["Ek"], **P_TOLERANCE)
    for row in grid["fwe_threshold"]:
        for voxels, name in ((np.inf, "t_random_field"), (row["search_volume_voxels"], "t")):
            field = Field(Statistic(row["df"]), np.array(row["resel_counts"]), voxels)
            assert field.critical_height(row["alpha"]) == pytest.approx(row[name], abs=1e-4)


def test_f_field_densities_equal_nipy():
    for row in read_json(REFERENCE / "f_field.json")["densities"]:
        found = Statistic(row["df"], row["rows"]).euler_densities(row["F"] ** 0.5)
        np.testing.assert_allclose(found, row["density"], rtol=1e-7)


def test_a_small_volume_keeps_the_smoothness_and_has_its_own_resels():
    result = reference("one_sample")[1]
    peak = result.peaks().iloc[0]
    places = nibabel.affines.apply_affine(result.grid.affine, np.moveaxis(np.indices(result.mask.shape), 0, -1))
    cube = (np.abs(places - peak[["x", "y", "z"]].to_numpy(float)) <= 6).all(axis=-1)
    assert cube.sum() == (cube & result.mask).sum() == 125
    small = result.within(nibabel.Nifti1Image(cube.astype(np.uint8), result.grid.affine))
    a, b, c = 12 / result.fwhm
    np.testing.assert_allclose(small.resels, [1, a + b + c, a * b + b * c + a * c, a * b * c])
    found = small.peaks().iloc[0]
    assert found["peak_t"] == pytest.approx(peak["peak_t"])
    assert found["p_fwe"] <= 125 * stats.t.sf(peak["peak_t"], result.df) * (1 + 1e-9) < peak["p_fwe"]
    assert np.isnan(small.permute(20).p_voxel.get_fdata()[~cube]).all()
    voxel = nibabel.Nifti1Image((result.t.get_fdata() == result.t.get_fdata()[cube].max()) * 1.0, result.grid.affine)
    assert result.within(voxel).peaks()["p_fwe"].item() == pytest.approx(peak["p_uncorrected"])


def test_where_nothing_survives_the_tables_are_empty_and_the_critical_values_infinite():
    result = reference("one_sample")[1]
    permutation = result.permute(20, p=1e-15)
    for table in (result.clusters, result.peaks):
        assert table(1e-15, "both", permutation).empty
    summary = result.summary(1e-15, "both")
    assert (summary[["clusters", "p_set"]] == [0, 1]).all(axis=None)
    assert np.isinf(summary[["critical_peak_fdr", "critical_size_fwe", "critical_size_fdr"]]).all(axis=None)


def test_both_directions_are_two_families_with_doubled_p():
    result, mirrored = reference("one_sample")[1], reference("one_sample", sign=-1)[1]
    both = result.clusters(direction="both")
    for direction, alone in (("positive", result.clusters()), ("negative", mirrored.clusters())):
        assert len(alone) > 1
        corrected = both.loc[both["direction"] == direction, ["q_fdr", "p_fwe"]]
        np.testing.assert_allclose(corrected, (2 * alone[["q_fdr", "p_fwe"]]).clip(upper=1))
    assert (
        result.summary(direction="both")["critical_peak_fwe"][0] == result.summary(alpha=0.025)["critical_peak_fwe"][0]
    )
    peaks = result.peaks(direction="both").query("direction == 'negative'")
    np.testing.assert_allclose(peaks[["q_fdr", "p_fwe"]], (2 * mirrored.peaks()[["q_fdr", "p_fwe"]]).clip(upper=1))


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
    test = FreedmanLane(data, design, contrast[None])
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


@pytest.mark.parametrize("seed", range(12))
def test_the_unpermuted_statistic_is_the_parametric_one_for_any_contrast(seed):
    random, data = np.random.default_rng(seed), smooth_noise(18, seed, (4, 3, 3)) + 20
    design = np.column_stack([np.ones(18), random.normal(40, 10, (18, 3))])
    contrast = random.normal(size=(1 + seed % 3, 4)) * [seed % 2 / 100, 1, 1, 1]
    result = analyse(data, design, contrast)
    observed = FreedmanLane(result.data, design, contrast).t_maps(np.arange(18)[None], np.ones((1, 18)))[0]
    fits = [sm.OLS(values, design).fit() for values in data.reshape(-1, 18)]
    f = [fit.f_test(contrast).fvalue for fit in fits]
    expected = np.sqrt(f) if len(contrast) > 1 else [fit.t_test(contrast).tvalue.item() for fit in fits]
    np.testing.assert_allclose(result.F.get_fdata().ravel(), f, rtol=1e-5)
    np.testing.assert_allclose(result.values, expected, rtol=1e-6)
    np.testing.assert_allclose(observed, expected, rtol=1e-4, atol=1e-4)


def test_an_f_test_of_three_groups_equals_enumeration_with_scipy():
    data, groups = smooth_noise(7, seed=0), np.array([0, 0, 1, 1, 2, 2, 2])
    data[2:5, 2:5, 2:5, :2] += 5
    design = pd.get_dummies(groups, dtype=float).set_axis(list("abc"), axis=1)
    result = analyse(data, design, [{"a": 1, "b": -1}, {"b": 1, "c": -1}, {"a": 1, "c": -1}])
    orders = [groups, *set(itertools.permutations(groups)) - {tuple(groups)}]
    maps = [stats.f_oneway(*(data[..., np.equal(order, group)] for group in range(3)), axis=-1)[0] for order in orders]
    assert_equal_to_enumeration(result.permute(1000, p=0.02), np.sqrt(maps), stats.f.isf(0.02, 2, 4) ** 0.5)
    best = result.peaks(p=0.02).iloc[0]
    assert (best["direction"], best["peak_F"]) == ("any", pytest.approx(maps[0].max()))


def test_pairs_shuffled_within_blocks_equal_the_sign_flips_of_their_differences():
    data, people = smooth_noise(14, seed=2) + np.tile(np.arange(7) * 5, 2), np.tile(np.arange(7), 2)
    data[2:5, 2:5, 2:5, :7] += 3
    design = pd.get_dummies(people, dtype=float).assign(first=np.arange(14) < 7)
    paired = analyse(data, design, {"first": 1}).permute(1000, p=0.02, blocks=people)
    differences = data[..., :7] - data[..., 7:]
    maps = [
        stats.ttest_1samp(differences * signs, 0, axis=-1).statistic for signs in itertools.product([1, -1], repeat=7)
    ]
    assert_equal_to_enumeration(paired, maps, stats.t.isf(0.02, 6))
    assert paired.smallest_p == 2 / 128


@pytest.mark.parametrize("two_groups", [False, True])
def test_whole_blocks_move_or_flip_as_one(two_groups):
    data, families = smooth_noise(12, seed=3), np.tile(np.arange(6), 2)
    data[2:5, 2:5, 2:5, families < (3 if two_groups else 6)] += 3
    if two_groups:
        result = analyse(data, {"intercept": 1, "group": families < 3}, [0, 1])
        splits = [np.isin(families, first) for first in itertools.combinations(range(6), 3)]
        maps = [stats.ttest_ind(data[..., first], data[..., ~first], axis=-1).statistic for first in splits]
        with pytest.raises(bidsrl.InputError, match="No shuffle that the blocks allow"):
            result.permute(100, blocks=families)
    else:
        result, flips = analyse(data, np.ones((12, 1)), [1]), np.array(list(itertools.product([1, -1], repeat=6)))
        maps = [stats.ttest_1samp(data * signs[families], 0, axis=-1).statistic for signs in flips]
    found = result.permute(1000, p=0.02, blocks=families, whole_blocks=True)
    assert_equal_to_enumeration(found, maps, stats.t.isf(0.02, result.df))


def test_random_shuffles_stay_within_their_blocks():
    sites, design = np.arange(30) % 3, np.column_stack([np.ones(30), np.arange(30)])
    order = FreedmanLane(smooth_noise(30, 0)[0, 0].T, design, np.array([[0, 1]])).arrange(200, 0, sites).order
    assert (sites[order] == sites).all()
    assert (np.sort(order) == np.arange(30)).all()
    assert len(set(order[:, 0])) == 10


def test_leaving_each_out_equals_fitting_again():
    random = np.random.default_rng(0)
    data, design = random.normal(size=(12, 5)), np.column_stack([np.ones(12), random.normal(size=(12, 2))])
    for row, t in enumerate(t_without_each(data, design, np.array([0, 1, 0]))):
        fits = (sm.OLS(np.delete(values, row), np.delete(design, row, 0)).fit() for values in data.T)
        np.testing.assert_allclose(t, [fit.tvalues[1] for fit in fits])


def assert_equal_to_enumeration(found, maps, threshold):
    """The first of the `maps` is the observed one."""
    every = np.array([plain_statistics(t, threshold) for t in maps])
    expected = (every.max(axis=(2, 3, 4), keepdims=True) >= every[0] - 1e-9).mean(axis=0)
    assert (found.exhaustive, found.arrangements) == (True, len(maps) - 1)
    assert expected.min() < 0.11
    images = found.p_voxel, found.p_size, found.p_mass
    np.testing.assert_allclose([image.get_fdata() for image in images], expected, rtol=1e-6)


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
    assert_equal_to_enumeration(result.permute(1000, p=0.02), maps, stats.t.isf(0.02, result.df))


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
