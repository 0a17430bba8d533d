"""Regions through the command line, against the participants' written maps."""

import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import ndimage, stats
from support import bidsrl_cli, edit_text, edit_tsv, only, read_tsv

REGIONS = """
own = { segmentation = "Right-Amygdala" }
back = { centre = [0, -80, 0], radius = 30 }
visual = { contrast = "cueOnset", within = "back", p = 0.01, min_size = 3 }
reference = { contrast = "cueOnset", within = "back", p = 0.01, subset = "cohort == 'reference'" }
symptom = { contrast = "predictionErrorLoss", effect = "caps", p = 0.05 }
"""


def run_both(study, out):
    for level in ("participant", "group"):
        result = bidsrl_cli(study, out, level)
        assert result.code == 0, result.text
    return read_tsv(out / "group/measures.tsv")


def volumes(root, pattern):
    return np.array([nibabel.load(file).get_fdata() for file in sorted(root.glob(pattern))])


def effects(out, label):
    return volumes(out, f"sub-*/func/*-{label}_stat-effect_*.nii.gz")


@pytest.fixture(scope="module")
def analysed(small_study, small_results, tmp_path_factory):
    root = tmp_path_factory.mktemp("regions")
    study, out = shutil.copytree(small_study, root / "bids"), shutil.copytree(small_results, root / "out")
    edit_text(study / "code/bidsrl.toml", "[regions]", f"[regions]{REGIONS}")
    edit_text(study / "code/bidsrl.toml", 'effects = ["caps"]', "contrasts = []")
    edit_tsv(study / "participants.tsv", lambda table: table.assign(cohort=["reference"] * 4 + ["veteran"] * 4))
    for file in study.glob("derivatives/fmriprep/sub-08/func/*dseg.nii.gz"):
        file.unlink()
    maps = only(out, "sub-01/func/*cueOnset_stat-t_*.gz")
    written = maps.stat().st_ino
    measures = run_both(study, out)
    assert maps.stat().st_ino == written  # a new region rewrites no map
    return study, out, measures


def test_own_regions_are_each_participants_and_the_eigenvariates_are_most_peoples(analysed):
    study, out, measures = analysed
    own, maps = (
        volumes(study, "derivatives/fmriprep/sub-*/func/*run-1*dseg.nii.gz") == 54,
        effects(out, "predictionErrorLoss"),
    )
    assert len({mask.tobytes() for mask in own}) > 1
    means = [values[mask].mean() for values, mask in zip(maps, own, strict=False)]
    np.testing.assert_allclose(measures["own_main_prediction_error_loss_mean"], [*means, np.nan])
    matrix = maps[:7, own.mean(axis=0) > 0.5]
    weights = np.linalg.svd(matrix)[2][0]
    expected = matrix @ weights * np.sign(weights.sum()) / len(weights) ** 0.5
    np.testing.assert_allclose(measures["own_main_prediction_error_loss"], [*expected, np.nan])
    assert (
        read_tsv(out / "group/exclusions.tsv").query("scope == 'the regions own'")["participant_id"].item() == "sub-08"
    )


def clusters_of(maps, within, least):
    return large_clusters(within & (stats.ttest_1samp(maps, 0, alternative="greater").pvalue < 0.01), least)


def weighted_clusters(maps, within, without=slice(0)):
    """The clusters of the mean that weights everyone, or all but some, by the precision of their maps."""
    weights = np.delete(1 / np.nanmean((maps - maps.mean(axis=0)) ** 2, axis=(1, 2, 3)), without)
    maps = np.delete(maps, without, 0)
    above = np.zeros_like(within)
    for voxel in zip(*np.nonzero(within & np.isfinite(maps).all(axis=0)), strict=True):
        t = sm.WLS(maps[:, *voxel], np.ones(len(maps)), weights).fit().tvalues[0]
        above[voxel] = t > stats.t.isf(0.01, len(maps) - 1)
    return large_clusters(above, 3)


def large_clusters(above, least):
    labels = ndimage.label(above, ndimage.generate_binary_structure(3, 2))[0]
    return above & (np.bincount(labels.ravel())[labels] >= least)


def test_a_region_is_made_without_a_participant_who_defines_it(analysed):
    _, out, measures = analysed
    cue, other = effects(out, "cueOnset"), effects(out, "predictionErrorLoss")
    back, visual, reference = (
        volumes(out, f"group/*desc-{name}_mask.nii.gz")[0] > 0 for name in ("back", "visual", "reference")
    )
    np.testing.assert_array_equal(visual, clusters_of(cue, back, 3))
    without = [weighted_clusters(cue, back, row) for row in range(8)]
    for name, maps in (("prediction_error_loss", other), ("cue_onset", cue)):
        expected = [maps[row][without[row]].mean() for row in range(8)]
        np.testing.assert_allclose(measures[f"visual_main_{name}_mean"], expected)
    assert not np.allclose(expected, cue[:, visual].mean(axis=1))
    assert measures.filter(regex="^symptom_|^visual_.*(?<!_mean)$").isna().all(axis=None)

    np.testing.assert_array_equal(reference, clusters_of(cue[:4], back, 1))
    np.testing.assert_allclose(measures["reference_main_cue_onset_mean"][4:], cue[4:, reference].mean(axis=1))
    assert measures["reference_main_cue_onset"].notna().tolist() == [False] * 4 + [True] * 4


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("amygdala_main_prediction_error_loss", "visual_main_cue_onset", "visual_main_cue_onset is circular"),
        ("contrasts = []", 'within = "visual"', ": mean (GLM main) is circular"),
        ("contrasts = []", 'within = "reference"\nmean = false\neffects = "caps"', "they are 4 of the 8 tested"),
        ("amygdala_main_prediction_error_loss", "symptom_main_prediction_error_loss_mean", "loss_mean is circular"),
        ('"back", p = 0.01, subset', '"visual", p = 0.01, subset', "clusters of one map within those of another"),
        ("min_size = 3", 'covariates = "back_main_cue_onset"', "no column 'back_main_cue_onset'"),
        ("min_size = 3", "min_size = 3000", "no cluster of 3000 voxel(s)"),
    ],
)
def test_circular_and_empty_regions_are_refused(analysed, tmp_path, old, new, phrase):
    study, out = (shutil.copytree(folder, tmp_path / folder.name) for folder in analysed[:2])
    edit_text(study / "code/bidsrl.toml", old, new)
    result = bidsrl_cli(study, out, "group")
    assert (result.code, phrase in result.text) == (65, True), result.text


def test_those_who_define_a_region_search_it_as_their_weighted_mean_gives_it(analysed, tmp_path):
    study, out = (shutil.copytree(folder, tmp_path / folder.name) for folder in analysed[:2])
    settings = 'contrasts = "valence"\nwithin = "visual"\nmean = false\neffects = "caps"\n'
    settings += 'paired = { valence = "predictionErrorLoss - predictionErrorGain" }'
    edit_text(study / "code/bidsrl.toml", "contrasts = []", settings)
    assert bidsrl_cli(study, out, "group").code == 0
    cue = effects(out, "cueOnset")
    back = volumes(out, "group/*desc-back_mask.nii.gz")[0] > 0
    t = volumes(out, "group/*valence_effect-caps_stat-t_*.nii.gz")[0]
    np.testing.assert_array_equal(np.isfinite(t), weighted_clusters(cue, back))

    # The paired contrast is in one unit.
    measures = read_tsv(out / "group/measures.tsv")
    events = [pd.concat(map(read_tsv, one.glob("func/*modulators_events.tsv"))) for one in sorted(out.glob("sub-*/"))]
    gain, loss = np.transpose([table.groupby("condition")["prediction_error"].std() for table in events])
    np.testing.assert_allclose(measures["signal_sd_main_prediction_error_loss"], loss)
    unit = stats.hmean([gain, loss])
    voxel = tuple(np.argwhere(np.isfinite(t))[0])
    per_unit = (
        effects(out, "predictionErrorLoss")[:, *voxel] / loss - effects(out, "predictionErrorGain")[:, *voxel] / gain
    )
    design = sm.add_constant(measures["caps"].to_numpy())
    assert t[voxel] == pytest.approx(sm.OLS(unit * per_unit, design).fit().tvalues[1], rel=1e-3)


def test_series_and_signal_quality_follow_from_the_image(study, tmp_path):
    edit_text(study / "code/bidsrl.toml", "[group]", "[glm.main]\nsmoothing = 0\n[group]")
    edit_text(study / "code/bidsrl.toml", 'mask = "amygdala_right.nii.gz"', "centre = [20, -6, -12], radius = 15")
    edit_text(study / "code/bidsrl.toml", "[regions]", '[exclude]\nimages = ["sub-01_run-2"]\n[regions]')
    image = nibabel.load(file := only(study, "derivatives/fmriprep/sub-01/func/*run-1*bold.nii.gz"))
    places = nibabel.affines.apply_affine(image.affine, np.moveaxis(np.indices(image.shape[:3]), 0, -1))
    data, sphere = image.get_fdata(), np.linalg.norm(places - [20, -6, -12], axis=-1) <= 15
    dark = sphere & (places[..., 2] < -12)
    data[dark] /= 4
    nibabel.Nifti1Image(data, image.affine).to_filename(file)
    assert bidsrl_cli(study, tmp_path / "out", "participant", "--participant-label", "01").code == 0

    func = tmp_path / "out/sub-01/func"
    design, series = (read_tsv(only(func, f"*_{suffix}.tsv")) for suffix in ("design", "timeseries"))
    kept, voxels = ~design.filter(like="censored").any(axis=1), data[sphere & ~dark].T
    percent = 100 * (voxels / voxels[kept].mean(axis=0) - 1)
    np.testing.assert_allclose(series["mean_amygdala"], percent.mean(axis=1), atol=1e-4)
    coefficients, task = np.linalg.lstsq(design, percent)[0], design.columns.str.match("cue|outcome|missed")
    left, sizes, right = np.linalg.svd((percent - design.loc[:, ~task] @ coefficients[~task])[kept])
    expected = left[:, 0] * sizes[0] * np.sign(right[0].sum()) / voxels.shape[1] ** 0.5
    np.testing.assert_allclose(series["eigenvariate_amygdala"][kept], expected, atol=1e-3)

    quality, means = read_tsv(only(func, "*_regions.tsv")).iloc[0], data[..., kept].mean(axis=-1)
    noise = np.sqrt(((percent - design @ coefficients) ** 2).sum() / (len(design) - design.shape[1]))
    expected = [
        voxels.shape[1],
        1 - dark.sum() / sphere.sum(),
        (100 / noise).mean(),
        means[sphere].mean() / np.median(means[means > 0]),
    ]
    np.testing.assert_allclose(
        quality[["voxels", "coverage", "tsnr", "relative_intensity"]].tolist(), expected, rtol=1e-4
    )


def test_with_no_region_named_each_participants_own_are_used(study, results):
    edit_text(study / "code/bidsrl.toml", 'amygdala = { mask = "amygdala_right.nii.gz" }', "")
    edit_text(
        study / "code/bidsrl.toml", "amygdala_main_prediction_error_loss", "amygdala_right_main_prediction_error_loss"
    )
    edit_text(study / "code/bidsrl.toml", 'effects = ["caps"]', "contrasts = []")
    run_both(study, results)
    names = [f"{name}_{side}" for name in ("amygdala", "striatum", "hippocampus") for side in ("left", "right")]
    assert read_tsv(results / "group/regions.tsv")["region"].unique().tolist() == names
    assert only(results, "sub-01/func/*desc-aseg_dseg.nii.gz")
    # The prediction error was planted in the left striatum alone.
    responses = read_tsv(results / "group/responses.tsv").query("contrast == 'predictionErrorLoss' and 4 <= time <= 6")
    rise = responses.pivot_table("response", "region", "level").eval("high - low")
    assert rise.idxmax() == "striatum_left"
    assert rise["striatum_left"] > 3 * abs(rise["striatum_right"])
