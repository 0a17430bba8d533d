import io
import tracemalloc

import nibabel
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from nilearn.glm.first_level import FirstLevelModel
from nilearn.image import smooth_img
from scipy import linalg, signal, stats
from statsmodels.tsa.arima_process import arma_acovf
from support import bidsrl_cli, edit_text, only, read_tsv

from bidsrl.core.algebra import basis
from bidsrl.design.convolve import Timing, convolve
from bidsrl.design.matrix import build_design
from bidsrl.glm import run as run_module
from bidsrl.glm.combine import fixed_effects, t_to_z
from bidsrl.glm.diagnostics import event_related, residual_spectra
from bidsrl.glm.noise import lagged_products, whitening_filters
from bidsrl.glm.run import RunFit, fit_run
from bidsrl.glm.scratch import Scratch
from bidsrl.glm.smoothing import Smoother
from bidsrl.inputs.images import volumes


def make_design(timing, censored=()):
    random = np.random.default_rng(0)
    onsets = np.arange(4, timing.seconds - 10, 9.0)
    task = convolve(onsets, np.column_stack([np.ones(len(onsets)), random.normal(size=len(onsets))]), timing)
    motion = pd.DataFrame(random.normal(size=(timing.volumes, 6)).cumsum(axis=0)).add_prefix("motion")
    return build_design(dict(zip("ab", task.T, strict=True)), timing, motion, np.isin(range(len(task)), censored), 128)


def white(observed, _):
    return np.outer([1, 0], np.ones(observed.shape[1]))


def noise(taps, length, voxels):
    return signal.lfilter([1], taps, np.random.default_rng(1).normal(size=(length + 100, voxels)), axis=0)[100:]


def fit_series(data, design, shape):
    series = Scratch(io.BytesIO(), *data.shape)
    for values in data:
        series.append(values)
    return fit_run(series, design, parts_of(design), np.ones(shape, bool), np.full(3, 3.0))


def parts_of(design):
    return {name: (design.table.columns == name) * 1.0 for name in design.task}


def maps_of(fit, names="b"):
    return fixed_effects([(fit, list(names))], list(names), np.eye(len(names)))


@pytest.mark.parametrize(("repetition_time", "taps"), [(2.0, [1, -0.45]), (0.8, [1, -0.5, -0.2, 0.1])])
def test_fit_equals_dense_generalised_least_squares(repetition_time, taps, monkeypatch):
    monkeypatch.setattr(run_module, "whitening_filters", lambda observed, _: np.outer(taps, np.ones(observed.shape[1])))
    design = make_design(Timing(150, repetition_time), censored=[0, 1, 60])
    data = (9000 + 30 * noise(taps, 150, 8) + 90 * design.table[["b"]].to_numpy()).astype(np.float32)
    data[design.censored] *= 3
    fit = fit_series(data, design, (2, 2, 2))

    kept = ~design.censored
    covariance = linalg.toeplitz(arma_acovf(taps, [1], 150))[kept][:, kept]
    matrix = design.table[kept].loc[:, lambda table: table.any()]
    for voxel, series in enumerate(data[kept].T.astype(float)):
        expected = sm.GLS(100 * series / series.mean(), matrix, covariance).fit()
        assert fit.df == expected.df_resid
        assert maps_of(fit)["effect"][voxel] == pytest.approx(expected.params["b"], rel=1e-4)
        assert maps_of(fit)["variance"][voxel] == pytest.approx(expected.bse["b"] ** 2, rel=1e-4)
        joint = expected.f_test("a = 0, b = 0")
        assert maps_of(fit, "ab")["F"][voxel] == pytest.approx(joint.fvalue, rel=1e-4)
        assert maps_of(fit, "ab")["z"][voxel] == pytest.approx(stats.norm.isf(joint.pvalue), rel=1e-4)


@pytest.mark.parametrize(("repetition_time", "taps"), [(2.0, [1, -0.45]), (2.0, [1, 0]), (0.8, [1, -0.5, -0.2, 0])])
def test_noise_estimate_has_no_residual_bias(repetition_time, taps):
    vectors = basis(make_design(Timing(240, repetition_time)).table.to_numpy()).vectors
    data = noise(taps, 240, 5000)
    products = lagged_products(data - vectors @ (vectors.T @ data), len(taps) - 1)
    observed = (products[1:] / products[0]).mean(axis=1, keepdims=True)
    truth = arma_acovf(taps, [1], 2)
    assert observed[0, 0] < truth[1] / truth[0] - 0.04
    np.testing.assert_allclose(whitening_filters(observed, vectors)[:, 0], taps, atol=0.01)


@pytest.mark.parametrize(("repetition_time", "taps"), [(2.0, [1, -0.45]), (0.8, [1, -0.5, -0.2])])
def test_false_positives_are_nominal(repetition_time, taps):
    fit = fit_series(1000 + 10 * noise(taps, 200, 27_000), make_design(Timing(200, repetition_time)), (30, 30, 30))
    rate = np.mean(np.abs(maps_of(fit)["z"]) > 1.96)
    assert np.mean(maps_of(fit, "ab")["z"] > 1.645) == pytest.approx(0.05, abs=0.005)
    assert rate == pytest.approx(0.05, abs=0.005)  # the binomial standard error is 0.0013


def test_voxels_without_signal_are_missing_rather_than_zero():
    data = 1000 + noise([1], 100, 8)
    data[:, 0], data[:, 1] = 1000, -data[:, 1]
    effect = maps_of(fit_series(data, make_design(Timing(100, 2.0)), (2, 2, 2)))["effect"]
    assert np.isnan(effect).tolist() == [True] * 2 + [False] * 6


def one_voxel(part, effect, variance):
    one = np.ones(1)
    return RunFit([part], effect * one[None], variance * one, np.zeros(1, int), one[None, None], 50, one, one, one), [
        part
    ]


def test_a_difference_between_conditions_that_have_runs_of_their_own():
    runs = [one_voxel("gain", 1.0, 1.0), one_voxel("loss", 9.0, 0.2), one_voxel("gain", 6.0, 4.0)]
    maps = fixed_effects(runs, ["loss", "gain"], np.array([[1.0, -1.0]]))
    np.testing.assert_allclose([maps["effect"], maps["variance"]], [[9 - 2], [0.2 + 0.8]])


def test_whitening_flattens_the_residual_spectrum():
    fit = fit_series(1000 + 10 * noise([1, -0.5], 300, 1000), make_design(Timing(300, 2.0)), (10, 10, 10))
    spectra = residual_spectra(fit.residuals, 2.0).query("frequency > 0.07")
    expected = 1 / np.abs(1 - 0.5 * np.exp(-2j * np.pi * spectra["frequency"] * 2.0)) ** 2
    assert (spectra["before"] / expected).pipe(lambda ratio: ratio.std() / ratio.mean()) < 0.1
    assert spectra["after"].std() < 0.1 < spectra["before"].std()
    assert spectra["after"].mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("repetition_time", [2.0, 0.8])
def test_event_related_responses_recover_any_shape_from_overlapping_events(repetition_time):
    timing, random = Timing(300, repetition_time, 0.0), np.random.default_rng(0)
    onsets = (random.integers(2, 7, 70).cumsum() - 5) * repetition_time  # the first may precede the scan
    high = random.random(70) < 0.5

    def shape(seconds):
        return np.interp(seconds, [0, 4, 8, 12], [0, 1, -0.3, 0], left=0)

    series = shape(timing.frame_times[:, None] - onsets) @ np.where(high, 3.0, 1.0)
    design = make_design(timing, censored=[50])
    series[50] = 99
    responses, counts = event_related(series[:, None], design, onsets, high)
    np.testing.assert_allclose(responses[..., 0], np.outer([1, 3], shape(np.arange(15))), atol=1e-6)
    assert counts.sum() == (onsets < timing.seconds).sum()


def test_fixed_effects_by_hand():
    maps = fixed_effects([one_voxel("c", 1.0, 1.0), one_voxel("c", 6.0, 4.0)], ["c"], np.eye(1))
    np.testing.assert_allclose([maps["effect"], maps["variance"], maps["t"]], [[2], [0.8], [2 / 0.8**0.5]])
    np.testing.assert_allclose(maps["z"], stats.norm.isf(stats.t.sf(2 / 0.8**0.5, 100)), rtol=1e-6)


@pytest.mark.parametrize("df", [10, 700])
def test_z_equals_scipy(df):
    t = np.random.default_rng(0).uniform(0, 30, 500)
    np.testing.assert_allclose(t_to_z(-t, df), stats.norm.ppf(stats.t.sf(t, df)), rtol=1e-6)


def test_smoothing_equals_nilearn_away_from_the_edge_and_ignores_what_is_outside():
    volume = np.random.default_rng(0).normal(size=(30, 26, 22)).astype(np.float32)
    sizes, everywhere = np.array([2, 2.5, 3]), np.ones(volume.shape, bool)
    expected = smooth_img(nibabel.Nifti1Image(volume, np.diag([*sizes, 1])), 6).get_fdata()
    inner = (slice(6, -6),) * 3
    np.testing.assert_allclose(
        Smoother(everywhere, sizes, 6)(volume).reshape(volume.shape)[inner], expected[inner], atol=1e-6
    )
    mask = volume > 0
    np.testing.assert_allclose(Smoother(mask, sizes, 6)(np.where(mask, 5.0, np.nan)), 5, rtol=1e-5)


@pytest.mark.parametrize("name", ["bold.nii", "bold.nii.gz"])
@pytest.mark.parametrize("dtype", ["<i2", ">f4"])
def test_streamed_volumes_equal_nibabel(tmp_path, name, dtype):
    header = nibabel.Nifti1Header(endianness=dtype[0])
    header.set_data_dtype(dtype)
    data = np.random.default_rng(0).normal(500, 50, (50, 40, 30, 75))
    nibabel.Nifti1Image(data, np.eye(4), header).to_filename(tmp_path / name)
    streamed = np.stack(list(volumes(tmp_path / name, ahead=dtype == "<i2")), axis=-1)
    np.testing.assert_allclose(streamed, nibabel.load(tmp_path / name).get_fdata(), rtol=1e-6)


def test_a_run_of_7000_volumes_is_never_in_memory(tmp_path):
    design, random, voxels = make_design(Timing(7000, 0.8)), np.random.default_rng(0), 20**3
    noises = 100 + random.standard_normal((997, voxels), np.float32)
    tracemalloc.start()
    with (tmp_path / "scratch").open("w+b") as file:
        series = Scratch(file, 7000, voxels)
        for volume in random.integers(997, size=7000):
            series.append(noises[volume])
        fit_run(series, design, parts_of(design), np.ones((20, 20, 20), bool), np.full(3, 3.0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7000 * voxels * 4 / 2


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_maps_equal_nilearns_given_the_same_noise_model(monkeypatch):
    monkeypatch.setattr(run_module, "whitening_filters", white)
    design, shape = make_design(Timing(120, 2.0)), (5, 4, 3)
    data = (900 + 9 * noise([1], 120, 60) + 30 * design.table[["b"]].to_numpy()).astype(np.float32)
    fit, mask = fit_series(data, design, shape), nibabel.Nifti1Image(np.ones(shape, np.uint8), np.eye(4))
    model = FirstLevelModel(mask_img=mask, noise_model="ols")
    model.fit(nibabel.Nifti1Image(data.T.reshape(*shape, -1).astype(float), np.eye(4)), design_matrices=design.table)
    rows = np.eye(design.table.shape[1])
    for names, weights, kinds in (
        ("b", rows[1], {"effect": "effect_size", "variance": "effect_variance", "t": "stat", "z": "z_score"}),
        ("ab", rows[:2], {"F": "stat", "z": "z_score"}),
    ):
        theirs = model.compute_contrast(weights, output_type="all")
        for ours, kind in kinds.items():
            np.testing.assert_allclose(
                maps_of(fit, names)[ours], theirs[kind].get_fdata().ravel(), rtol=1e-4, atol=1e-5
            )


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_written_maps_equal_nilearns_given_the_written_design(study, results, monkeypatch):
    monkeypatch.setattr(run_module, "whitening_filters", white)
    edit_text(study / "code/bidsrl.toml", "[group]", "[glm.main]\nsmoothing = 0\n[group]")
    assert bidsrl_cli(study, results, "participant", "--participant-label", "01").code == 0
    folder, name = study / "derivatives/fmriprep/sub-01/func", "outcome_x_prediction_error_loss"
    designs = [read_tsv(file) for file in sorted(results.glob("sub-01/func/*_design.tsv"))]
    mask = nibabel.load(only(folder, "*run-1*mask.nii.gz"))
    inside, runs = mask.get_fdata() > 0, []
    for file, design in zip(sorted(folder.glob("*bold.nii.gz")), designs, strict=True):
        bold = nibabel.load(file).get_fdata()
        # nilearn's own scaling would count the censored volumes in the mean.
        mean = bold[..., ~design.filter(like="censored").any(axis=1)].mean(axis=-1, keepdims=True)
        model = FirstLevelModel(mask_img=mask, noise_model="ols", signal_scaling=False)
        model.fit(nibabel.Nifti1Image(100 * bold / mean.clip(min=1), mask.affine), design_matrices=design)
        maps = model.compute_contrast((design.columns == name) * 1.0, output_type="all")
        runs.append([maps[kind].get_fdata()[inside] for kind in ("effect_size", "effect_variance")])
    # nilearn would weight the runs alike, so they are combined here.
    effects, variances = np.swapaxes(runs, 0, 1)
    effect = np.average(effects, axis=0, weights=1 / variances)
    for stat, expected in (("effect", effect), ("t", effect * np.sqrt((1 / variances).sum(axis=0)))):
        written = nibabel.load(only(results, f"sub-01/func/*predictionErrorLoss_stat-{stat}_*.nii.gz")).get_fdata()
        np.testing.assert_allclose(written[inside], expected, rtol=1e-4, atol=1e-4)
        assert np.isnan(written[~inside]).all()
