import itertools

import nibabel
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, ndimage, stats
from support import REFERENCE, read_json, read_tsv

import bidsrl
from bidsrl.inference.bootstrap import WildBootstrap
from bidsrl.inference.flips import BATCH, Flips
from bidsrl.inference.leave_one_out import t_without_each
from bidsrl.inference.random_field import Field, Statistic
from bidsrl.inference.smoothness import images_for_smoothness

P_TOLERANCE = {"rtol": 1e-4, "atol": 1e-12}
FIELD_COLUMNS = ["p_uncorrected_rft", "p_fwe_rft", "q_fdr_rft"]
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
        np.testing.assert_allclose(found[FIELD_COLUMNS], expected[["p_uncorrected", "p_FWE", "q_FDR"]], **P_TOLERANCE)
        found = result.peaks(p=threshold["cluster_forming_p"])
        expected = pd.DataFrame([peak | {"cluster": n} for n, own in enumerate(expected["peaks"], 1) for peak in own])
        assert found["cluster"].tolist() == expected["cluster"].tolist()
        assert found["listed"].tolist() == expected["in_default_table"].tolist()
        np.testing.assert_array_equal(found[["x", "y", "z"]], expected["mm"].tolist())
        np.testing.assert_allclose(found[["peak_t", "z_score"]], expected[["t", "z"]], rtol=0, atol=1e-4)
        np.testing.assert_allclose(found[FIELD_COLUMNS], expected[["p_uncorrected", "p_FWE", "q_FDR"]], **P_TOLERANCE)
        found = result.summary(p=threshold["cluster_forming_p"]).iloc[0]
        critical = [np.inf if value is None else value for value in threshold["critical"].values()]
        heights = found[["threshold", "critical_peak_fwe_rft", "critical_peak_fdr_rft"]].tolist()
        np.testing.assert_allclose(heights, [threshold["t_threshold"], *critical[:2]], rtol=0, atol=1e-4)
        assert found[["critical_size_fwe_rft", "critical_size_fdr_rft"]].tolist() == critical[2:]
        names = ["expected_voxels_per_cluster", "expected_number_of_clusters", "set_level_p"]
        expected = [threshold[name] for name in names]
        np.testing.assert_allclose(
            found[["expected_size_rft", "expected_clusters_rft", "p_set_rft"]].tolist(), expected, **P_TOLERANCE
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
    assert found["p_fwe_rft"] <= 125 * stats.t.sf(peak["peak_t"], result.df) * (1 + 1e-9) < peak["p_fwe_rft"]
    np.testing.assert_array_equal(small.noise, result.noise)
    assert np.isnan(small.permute(20).p_voxel.get_fdata()[~cube]).all()
    voxel = nibabel.Nifti1Image((result.t.get_fdata() == result.t.get_fdata()[cube].max()) * 1.0, result.grid.affine)
    assert result.within(voxel).peaks()["p_fwe_rft"].item() == pytest.approx(peak["p_uncorrected_rft"])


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
    doubled = ["q_fdr", "q_fdr_rft", "p_fwe_rft"]
    both = result.clusters(direction="both")
    for direction, alone in (("positive", result.clusters()), ("negative", mirrored.clusters())):
        assert len(alone) > 1
        np.testing.assert_allclose(
            both.loc[both["direction"] == direction, doubled], (2 * alone[doubled]).clip(upper=1)
        )
    critical = "critical_peak_fwe_rft"
    assert result.summary(direction="both")[critical][0] == result.summary(alpha=0.025)[critical][0]
    peaks = result.peaks(direction="both").query("direction == 'negative'")
    np.testing.assert_allclose(peaks[doubled], (2 * mirrored.peaks()[doubled]).clip(upper=1))


def smooth_noise(n, seed, shape=(9, 8, 7)):
    data = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(*shape, n)), (1, 1, 1, 0), mode="wrap")
    return data / data.std()


def analyse(data, design, contrast):
    return bidsrl.second_level(nibabel.Nifti1Image(data, np.diag([2, 2, 2, 1])), pd.DataFrame(design), contrast)


def every_sign(flips):
    """(flip, row), spelled out."""
    odd = np.bitwise_count(np.arange(BATCH)[:, None] & flips.codes[:, None]) % 2
    return (np.where(odd, -1, 1) * flips.signs[:, None]).reshape(-1, flips.signs.shape[1])[1 : flips.total + 1]


def plain_resamples(data, design, contrast, noise, signs):
    """Flip the rescaled residuals of statsmodels' weighted null model, and fit again."""
    nuisance = design @ linalg.null_space(contrast)
    leverage = sm.OLS(noise, nuisance / noise[:, None]).fit().get_influence().hat_matrix_diag
    residuals = data - nuisance @ sm.WLS(data, nuisance, weights=noise**-2).fit().params
    inverse = np.linalg.inv(contrast @ np.linalg.inv(design.T @ design) @ contrast.T)
    for flip in signs:
        coefficients, squares, *_ = np.linalg.lstsq(design, (flip / np.sqrt(1 - leverage))[:, None] * residuals)
        effects = contrast @ coefficients
        f = (effects * (inverse @ effects)).sum(axis=0) / len(contrast) / squares * np.subtract(*design.shape)
        yield np.sqrt(f) * (np.sign(effects[0]) if len(contrast) == 1 else 1)


@pytest.mark.parametrize(
    "contrast",
    [[[1, 0, 0, 0]], [[1, -1, 0, 0]], [[0, 0, 1, -2]], [[1, 1, 0, 0.5]], [[1, -1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]],
)
def test_batched_resamples_equal_the_wild_bootstrap_done_literally(contrast):
    random, contrast = np.random.default_rng(0), np.array(contrast, float)
    group, noise = np.arange(16) < 7, random.uniform(0.5, 2, 16)
    design = np.column_stack([group, ~group, random.normal(40, 10, 16), random.normal(size=16)])
    data = 50 + random.normal(size=(16, 300)) + design[:, [2]]
    bootstrap, flips = WildBootstrap(data, design, contrast, noise), Flips.draw(np.arange(16), 150, random)
    found = np.vstack([bootstrap.t_maps(flips, batch) for batch in range(3)])
    expected = np.array(list(plain_resamples(data, design, contrast, noise, every_sign(flips))))
    assert found.shape == (150, 300)
    # In single precision, 1 − R² loses digits as t grows.
    assert (np.abs(found - expected) < 1e-4 * (1 + np.abs(expected) ** 3 / 100)).all()


@pytest.mark.parametrize("n", [3, 6, 9])
def test_few_participants_get_every_flip_once(n):
    flips = Flips.draw(np.arange(n), 1000, np.random.default_rng(0))
    assert flips.exhaustive
    assert sorted(map(tuple, every_sign(flips))) == sorted(itertools.product([1, -1], repeat=n))[:-1]


def test_random_flips_are_even_and_unrelated():
    signs = every_sign(Flips.draw(np.arange(40) // 2, 64_000, np.random.default_rng(0)))
    assert (signs[:, ::2] == signs[:, 1::2]).all()
    assert stats.chisquare(np.unique(signs[:, :12:2], axis=0, return_counts=True)[1]).pvalue > 0.001
    assert np.abs((signs[1:] * signs[:-1]).mean()) < 0.01


def test_each_participants_noise_is_estimated():
    sds = np.repeat([2.0, 1.0], [8, 24])
    result = analyse(smooth_noise(32, 0, (20, 20, 20)) * sds, {"intercept": 1, "group": sds}, [0, 1])
    assert result.noise[:8].mean() / result.noise[8:].mean() == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_the_statistic_equals_statsmodels_for_any_contrast(seed):
    random, data = np.random.default_rng(seed), smooth_noise(18, seed, (4, 3, 3)) + 20
    design = np.column_stack([np.ones(18), random.normal(40, 10, (18, 3))])
    contrast = random.normal(size=(1 + seed % 3, 4)) * [seed % 2 / 100, 1, 1, 1]
    result = analyse(data, design, contrast)
    fits = [sm.OLS(values, design).fit() for values in data.reshape(-1, 18)]
    f = [fit.f_test(contrast).fvalue for fit in fits]
    expected = np.sqrt(f) if len(contrast) > 1 else [fit.t_test(contrast).tvalue.item() for fit in fits]
    np.testing.assert_allclose(result.F.get_fdata().ravel(), f, rtol=1e-5)
    np.testing.assert_allclose(result.values, expected, rtol=1e-6)


def test_an_f_test_of_three_groups_equals_enumeration():
    data, groups = smooth_noise(8, seed=0), np.array([0, 0, 0, 1, 1, 2, 2, 2])
    data[2:5, 2:5, 2:5] += 4 * groups
    design = pd.get_dummies(groups, dtype=float).set_axis(list("abc"), axis=1)
    result = analyse(data, design, [{"a": 1, "b": -1}, {"b": 1, "c": -1}, {"a": 1, "c": -1}])
    observed = stats.f_oneway(*(data[..., groups == group] for group in range(3)), axis=-1)[0]
    flips = np.array(list(itertools.product([1, -1], repeat=8)))[1:-1]
    resampled = plain_resamples(data.reshape(-1, 8).T, design.to_numpy(), result.contrast, result.noise, flips)
    maps = [np.sqrt(observed), *(values.reshape(observed.shape) for values in resampled), np.sqrt(observed)]
    assert_equal_to_enumeration(result.permute(1000, p=0.02), maps, stats.f.isf(0.02, 2, 5) ** 0.5)
    best = result.peaks(p=0.02).iloc[0]
    assert (best["direction"], best["peak_F"]) == ("any", pytest.approx(observed.max()))


@pytest.mark.parametrize("by_blocks", [False, True])
def test_pairs_equal_the_sign_flips_of_their_differences(by_blocks):
    data, people = smooth_noise(14, seed=2) + np.tile(np.arange(7) * 5, 2), np.tile(np.arange(7), 2)
    data[2:5, 2:5, 2:5, :7] += 3
    design = pd.DataFrame({"intercept": np.ones(14)}) if by_blocks else pd.get_dummies(people, dtype=float)
    result = analyse(data, design.assign(first=np.arange(14) < 7), {"first": 1})
    paired = result.permute(1000, p=0.02, blocks=people if by_blocks else None)
    maps = flipped_means(data[..., :7] - data[..., 7:])
    assert_equal_to_enumeration(paired, maps, stats.t.isf(0.02, 6))
    assert result.clusters(0.02, "both", paired)["peak_t"][0] == pytest.approx(maps[0].max())


def flipped_means(data, units=slice(None)):
    """The one-sample t map under every flip, with the observed one first."""
    n = data.shape[-1] if isinstance(units, slice) else units.max() + 1
    flips = np.array(list(itertools.product([1, -1], repeat=n)))
    return [stats.ttest_1samp(data * signs[units], 0, axis=-1).statistic for signs in flips]


def test_one_noisy_person_is_no_finding():
    alone = np.arange(30) == 0
    for seed in range(5):
        result = analyse(smooth_noise(30, seed) * (1 + 4 * alone), {"intercept": 1, "alone": alone}, [0, 1])
        clusters = result.clusters(0.001, "both", result.permute(199))
        assert clusters["p_fwe_rft"].min() < 0.05 < clusters["p_permutation"].min()


def test_a_few_rows_with_a_mean_of_their_own_flip_together():
    random, person = np.random.default_rng(0), np.repeat(np.arange(9), [2, 3, 4, 3, 3, 2, 3, 1, 5])
    design = np.column_stack([random.normal(size=(26, 2)), np.ones(26), np.eye(9)[person, 1:]])
    units = WildBootstrap(random.normal(size=(26, 3)), design, np.eye(11)[:1], np.ones(26)).units
    assert pd.factorize(units)[0].tolist() == [*person[:21], 8, 9, 10, 11, 12]


def test_whole_blocks_flip_as_one():
    data, families = smooth_noise(12, seed=3), np.array([0, 1, 2, 3, 4, 5, 0, 1, 1, 2, 4, 4])
    data[2:5, 2:5, 2:5] += 3
    result = analyse(data, np.ones((12, 1)), [1])
    found = result.permute(1000, p=0.02, blocks=families, whole_blocks=True)
    assert_equal_to_enumeration(found, flipped_means(data, families), stats.t.isf(0.02, result.df))
    assert result.within_blocks(families) is result  # a mean is not tested within blocks


def test_an_effect_between_blocks_is_not_tested_within_them():
    families = np.tile(np.arange(6), 2)
    result = analyse(smooth_noise(12, seed=3), {"intercept": 1, "group": families < 3}, [0, 1])
    with pytest.raises(bidsrl.InputError, match="differences between the blocks"):
        result.permute(100, blocks=families)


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


def test_a_small_sample_equals_enumeration_with_scipy():
    data = smooth_noise(7, seed=0)
    data[2:5, 2:5, 2:5] += 3
    result, maps, threshold = analyse(data, np.ones((7, 1)), [1]), flipped_means(data), stats.t.isf(0.02, 6)
    assert_equal_to_enumeration(result.permute(1000, p=0.02), maps, threshold)

    sizes = [np.bincount(ndimage.label(t > threshold, EIGHTEEN)[0].ravel())[1:] for t in maps]
    heights = [t[(t > threshold) & (t == ndimage.maximum_filter(t, footprint=EIGHTEEN, mode="constant"))] for t in maps]
    for table, name, values in ((result.clusters(0.02), "size", sizes), (result.peaks(0.02), "peak_t", heights)):
        np.testing.assert_allclose(np.sort(table[name]), np.sort(values[0]))
        pooled = np.concatenate(values[1:])
        p = [(1 + (pooled >= value).sum()) / (1 + len(pooled)) for value in table[name]]
        familywise = [np.mean([own.max(initial=0) >= value - 1e-9 for own in values]) for value in table[name]]
        expected = np.column_stack([p, familywise, stats.false_discovery_control(p)])
        np.testing.assert_allclose(table[["p_uncorrected", "p_fwe", "q_fdr"]], expected)

    summary, counts = result.summary(0.02).iloc[0], np.array(list(map(len, sizes)))
    assert summary["p_set"] == pytest.approx((counts >= counts[0]).mean())
    assert summary["expected_clusters"] == pytest.approx(counts[1:].mean())
    assert summary["expected_size"] == pytest.approx(np.concatenate(sizes[1:]).mean())
    # Of 128 maps, the observed and five others may reach it.
    assert summary["critical_peak_fwe"] == pytest.approx(sorted(t.max() for t in maps[1:])[-6], rel=1e-4)


def test_resampling_is_nominal_when_the_smaller_group_is_noisier_and_a_strong_covariate_goes_with_it():
    found, small = [], np.arange(28) < 8
    for seed in range(200):
        age = small + np.random.default_rng([seed, 1]).normal(size=28)
        data = smooth_noise(28, seed) * (1 + small) + 3 * age
        permutation = analyse(data, {"intercept": 1, "small": small, "age": age}, [0, 1, 0]).permute(59, seed, p=0.01)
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
    with pytest.raises(bidsrl.InputError, match="of another map"):
        analyse(smooth_noise(7, 1), design, [1, 0]).clusters(direction="both", permutation=permutation)


def test_a_map_that_is_held_to_another_has_the_weaker_t_of_one_sign():
    random = np.random.default_rng(0)
    design = pd.DataFrame({"x": random.normal(size=12), "intercept": 1})
    images = [nibabel.Nifti1Image(random.normal(size=(6, 6, 6, 12)), np.eye(4)) for _ in range(2)]
    one, other = (bidsrl.second_level(image, design, {"x": 1}) for image in images)
    expected = np.median([one.values, other.values, 0 * one.values], axis=0)
    np.testing.assert_allclose(one.held_to(other).values, expected, rtol=1e-6)
    rows = [{"x": 1}, {"intercept": 1}]
    joint, opposed = (
        bidsrl.second_level(nibabel.Nifti1Image(sign * images[0].get_fdata(), np.eye(4)), design, rows)
        for sign in (1, -1)
    )
    np.testing.assert_allclose(joint.held_to(joint).values, joint.values, rtol=1e-6)
    assert not joint.held_to(opposed).values.any()
