"""What a [glm] section can ask for, through the command line."""

import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.interfaces.fmriprep.load_confounds_compcor import find_compcor
from support import bidsrl_cli, contents, edit_text, edit_tsv, only, read_json, read_tsv

import bidsrl
from bidsrl.design.convolve import Timing, convolve
from bidsrl.inputs.confounds import MOTION, read_confounds

GLMS = """
[events]
cue = "onset"
outcome = "outcome_onset"
press = "press_onset"

[exclude]
images = ["sub-02_run-2"]

[glm.main]
events = ["cue", "outcome"]

[glm.paper]
orthogonalise = true
scale = "raw"
derivatives = "time"
durations = { cue = "response_time", outcome = 2 }
split = { press = "hand" }
modulators = { cue = ["block_number", "response_time"], outcome = ["outcome", "prediction_error"] }
confounds = "motion24"

[glm.paper.contrasts]
left_over_right = "press_left - press_right"
valence = "outcome_x_prediction_error_loss - outcome_x_prediction_error_gain"
any_error = ["outcome_x_prediction_error_loss", "outcome_x_prediction_error_gain"]

[glm.shared]
events = "outcome"
parameters = "group"
scale = "centred"
modulators = { outcome = "value" }
"""


def with_presses(study):
    for file in study.glob("sub-*/func/*_events.tsv"):
        edit_tsv(
            file,
            lambda table: table.assign(
                press_onset=table["onset"] + table["response_time"],
                hand=np.where(table["choice"] == table["option_1"], "left", "right"),
            ),
        )


def add_settings(study, text):
    edit_text(study / "code/bidsrl.toml", "[group]", f"{text}\n[group]")


def run_first(study, out, *more):
    result = bidsrl_cli(study, out, "participant", "--participant-label", "01", *more)
    assert result.code == 0, result.text
    return out / "sub-01/func"


def volume(folder, pattern):
    return nibabel.load(only(folder, pattern)).get_fdata()


@pytest.fixture(scope="module")
def analysed(small_study, small_results, tmp_path_factory):
    root = tmp_path_factory.mktemp("glms")
    study, out = shutil.copytree(small_study, root / "bids"), shutil.copytree(small_results, root / "out")
    with_presses(study)
    add_settings(study, GLMS)
    return study, run_first(study, out, "02")


def test_further_glms_and_events_leave_the_first_as_it_was(analysed, small_results):
    for pattern in ("*desc-main_statmap.nii.gz", "*desc-main_design.tsv"):
        assert contents(analysed[1], pattern) == contents(small_results / "sub-01/func", pattern) != {}


def test_fsl_gets_impulses_that_are_long_enough_for_its_bins(small_results):
    events = np.loadtxt(only(small_results, "exports/main/sub-01/func/*run-1_ev-cue_gain.txt"))
    assert set(events[:, 1]) == {0.1}


def test_durations_splits_and_the_files_own_columns_reach_the_design(analysed):
    study, func = analysed
    runs = {run: read_tsv(only(study, f"sub-01/func/*run-{run}_events.tsv")) for run in (1, 2)}
    events = pd.concat(runs).assign(block_number=lambda table: table["block"].diff().ne(0).cumsum()).loc[2]
    design = read_tsv(only(func, "*run-2*paper_design.tsv"))
    gain, timing = events.query("condition == 'gain' and choice.notna()"), Timing(len(design), 2.0, 0.98)
    heights = gain.assign(one=1.0)[["one", "block_number", "response_time"]].to_numpy()
    expected = convolve(gain["onset"].to_numpy(), heights, timing, gain["response_time"].to_numpy(), ["time"], True)
    signals = "", "_x_block_number", "_x_response_time"
    names = [f"cue{signal}_gain{basis}" for signal in signals for basis in ("", "_time")]
    np.testing.assert_allclose(design[names], expected, atol=1e-9)
    assert read_tsv(only(func, "*run-2*_events.tsv"))["block_number"].tolist() == events["block_number"].tolist()
    left = gain.loc[gain["hand"] == "left", "press_onset"].to_numpy()
    np.testing.assert_allclose(
        design["press_gain_left"], convolve(left, np.ones((len(left), 1)), timing)[:, 0], atol=1e-9
    )
    assert len(design.filter(regex="^(trans|rot)_").columns) == 24
    assert read_json(only(func, "*valence_stat-t_desc-paper*.json"))["Orthogonalised"] is True


def test_named_contrasts_have_maps_weights_and_vifs(analysed):
    func = analysed[1]
    table = read_tsv(only(func, "*run-1*paper_contrasts.tsv")).set_index("contrast")
    expected = "press_gain_left +0.5, press_gain_right -0.5, press_loss_left +0.5, press_loss_right -0.5"
    assert table["weights"]["leftOverRight"] == expected
    vif = read_tsv(only(func, "*run-1*paper_vif.tsv")).set_index("regressor")["vif"]
    assert table["vif"]["predictionErrorLoss"] == pytest.approx(vif["outcome_x_prediction_error_loss"])

    def of_one_run(contrast, stat):
        return volume(func.parents[1] / "sub-02/func", f"*-{contrast}_stat-{stat}_desc-paper*.gz")

    names = "predictionErrorLoss", "predictionErrorGain", "valence"
    (loss, gain, both), (a, b, of_both) = (
        [of_one_run(name, stat) for name in names] for stat in ("effect", "variance")
    )
    np.testing.assert_allclose(both, loss - gain, atol=1e-4)
    covariance = (a + b - of_both) / 2
    expected = (loss**2 * b - 2 * loss * gain * covariance + gain**2 * a) / (a * b - covariance**2) / 2
    np.testing.assert_allclose(of_one_run("anyError", "F"), expected, rtol=1e-4)
    assert not list(func.glob("*anyError_stat-effect*"))


def test_group_parameters_give_the_signals_at_everyones_mean(analysed):
    study, func = analysed
    means = read_tsv(func.parents[1] / "group/parameters.tsv").groupby(["parameter", "condition"])["estimate"].mean()
    events = pd.concat(map(read_tsv, sorted(study.glob("sub-01/func/*_events.tsv")))).assign(participant_id="sub-01")
    scale = read_json(only(func, "*run-1_desc-modulators_events.json"))["LearningModel"]["OutcomeScale"]
    expected = bidsrl.evaluate(events, "rw", means.unstack().to_dict("index"), scale)
    written = pd.concat(map(read_tsv, sorted(func.glob("*_desc-modulators_events.tsv"))))
    np.testing.assert_allclose(written["value_group"], expected["value"], atol=1e-9)
    assert np.nanmax(np.abs(written["value_group"] - written["value"])) > 1e-3

    design = read_tsv(only(func, "*run-1*shared_design.tsv"))
    loss = expected.query("condition == 'loss' and choice.notna()").eval("centred = value - value.mean()")
    first = loss[(loss["onset"].diff() < 0).cumsum() == 0]
    column = convolve(first["outcome_onset"].to_numpy(), first[["centred"]].to_numpy(), Timing(len(design), 2.0, 0.98))
    np.testing.assert_allclose(design["outcome_x_value_loss"], column[:, 0], atol=1e-9)


def test_a_glm_that_the_study_drops_is_removed_and_the_rest_are_not_made_again(analysed, tmp_path):
    study, out = (
        shutil.copytree(analysed[0], tmp_path / "bids"),
        shutil.copytree(analysed[1].parents[1], tmp_path / "out"),
    )
    edit_text(study / "code/bidsrl.toml", "[glm.shared]", "[glm.renamed]")
    kept = only(out, "sub-01/func/*valence_stat-t_*.gz")
    written = kept.stat().st_ino
    func = run_first(study, out)
    assert (len(list(func.glob("*shared*"))), kept.stat().st_ino) == (0, written)
    assert contents(func, "*renamed_statmap.nii.gz")


def test_a_run_whose_durations_are_all_zero_has_the_units_of_the_others(study, tmp_path):
    for file in study.glob("sub-*/func/*_events.tsv"):
        lasts = 3 * ("sub-02" in file.name)
        edit_tsv(file, lambda table, lasts=lasts: table.assign(shock=lasts))
    add_settings(study, '[glm.main]\ndurations = { outcome = "shock" }')
    design = read_tsv(only(run_first(study, tmp_path / "out"), "*run-1*_design.tsv"))
    # An impulse peaks at 0.21, and a boxcar of one bin at an eighth of that.
    assert design["outcome_gain"].max() == pytest.approx(0.21 / 8, rel=0.15)


def test_runs_may_differ_in_repetition_time_length_and_conditions(study, tmp_path):
    folder = study / "derivatives/fmriprep/sub-01/func"
    image = nibabel.load(bold := only(folder, "*run-2*bold.nii.gz"))
    nibabel.Nifti1Image(np.asarray(image.dataobj).repeat(2, axis=-1), image.affine).to_filename(bold)
    edit_tsv(only(folder, "*run-2*.tsv"), lambda table: table.loc[table.index.repeat(2)].fillna(0))
    only(folder, "*run-2*bold.json").write_text('{"RepetitionTime": 1.0}')
    for run, condition in ((1, "gain"), (2, "loss")):
        edit_tsv(
            only(study, f"sub-01/func/*run-{run}_events.tsv"), lambda table, own=condition: table.assign(condition=own)
        )
    add_settings(
        study,
        '[glm.main.contrasts]\nvalence = "outcome_loss - outcome_gain"\nloss = "outcome_loss"\ngain = "outcome_gain"',
    )
    func = run_first(study, tmp_path / "out")
    for stat, sign in (("effect", -1), ("variance", 1)):
        loss, gain, both = (volume(func, f"*contrast-{name}_stat-{stat}_*.gz") for name in ("loss", "gain", "valence"))
        np.testing.assert_allclose(both, loss + sign * gain, rtol=1e-4, atol=1e-5)
    assert read_json(only(func, "*valence_stat-t_*.json"))["AutoregressiveOrder"] == [1, 2]
    assert read_json(only(func, "*predictionErrorLoss_stat-t_*.json"))["Runs"] == ["sub-01_task-learning_run-2"]


@pytest.mark.parametrize(
    ("limits", "column", "shift", "scope", "runs"),
    [
        ('"brown"', "trans_y", 1.0, None, 2),
        ('"brown"', "trans_y", -4.5, "all maps", 0),
        ('"brown"', "rot_z", 0.6, "all maps", 0),
        ('{ translation = 3, by = "run" }', "trans_x", 4.5, "the images of sub-01_task-learning_run-2", 1),
        ("{ mean_displacement = 0.5 }", "framewise_displacement", 0.6, "all maps", 0),
    ],
)
def test_motion_limits(study, results, limits, column, shift, scope, runs):
    file = only(study, "derivatives/fmriprep/sub-01/func/*run-2*.tsv")
    edit_tsv(file, lambda table: table.assign(**{column: table[column] + shift * (table.index > 20)}))
    add_settings(study, f"[exclude]\nmotion = {limits}")
    func = run_first(study, results)
    assert len(list(func.glob("*_design.tsv"))) == runs
    page = (results / "sub-01.html").read_text()
    assert f"left out of {scope}. In sub-01_task-learning_run-2, the" in page if scope else "the limit is" not in page


@pytest.mark.parametrize(
    ("settings", "phrases"),
    [
        ('durations = { cue = "rt" }', ["no signal of the model 'rw' or column 'rt'"]),
        ('durations = { cue = "outcome" }', ["_events.tsv, row", "n/a or negative"]),
        ('modulators = { cue = "choice" }', ["_events.tsv, row", "not clearly a number"]),
        ('split = { cue = "outcome_onset" }', ["the limit is 500"]),
        ('split = { cu = "choice" }', ["Did you mean 'cue'"]),
        ('contrasts = { a = "cue_los - cue_gain" }', ["Contrast a", "Did you mean 'cue_loss'"]),
        ('confounds = ["moton24"]', ["timeseries.tsv", "Did you mean 'motion24'"]),
        ('confounds = "acompcor"\nhigh_pass = 100', ["own high-pass filter"]),
    ],
)
def test_bad_settings_stop_the_run(study, tmp_path, settings, phrases):
    add_settings(study, f"[glm.main]\n{settings}")
    result = bidsrl_cli(study, tmp_path / "out", "participant", "--participant-label", "01")
    assert (result.code, [phrase for phrase in phrases if phrase not in result.text]) == (65, []), result.text


def test_sets_of_confounds_in_every_version(real_data):
    files = sorted(real_data.glob("fmriprep/*/*confounds*.tsv"))
    assert len(files) == 6
    for file in files:
        table = read_tsv(file)
        found = read_confounds(file, ["motion24", "wm_csf8", "acompcor", "motion_outlier*"], len(table))
        np.testing.assert_allclose(
            found.select(["motion24", "wm_csf8"])[1:], table[found.members["motion24"] + found.members["wm_csf8"]][1:]
        )
        assert found.select(["motion24"]).shape == (len(table), 24)
        expected = find_compcor(read_json(file.with_suffix(".json")), "anat_combined", 6) + list(
            table.filter(like="cosine")
        )
        assert found.members["acompcor"] == expected
        assert found.members["motion_outlier*"] == list(table.filter(like="motion_outlier"))
        assert found.unsteady.sum() == len(table.filter(like="non_steady").columns)


def test_components_of_unknown_masks_are_refused(real_data, tmp_path):
    file = shutil.copy(only(real_data, "fmriprep/v1_*/*.tsv"), tmp_path / "confounds.tsv")
    with pytest.raises(bidsrl.InputError, match="tells each a_comp_cor's mask"):
        read_confounds(file, ["acompcor"], len(read_tsv(file)))


def test_old_names_and_absent_expansions_give_the_same_confounds(real_data, tmp_path):
    table = read_tsv(file := only(real_data, "fmriprep/v23.1*/*.tsv"))
    old = dict(zip(MOTION, ["X", "Y", "Z", "RotX", "RotY", "RotZ"], strict=True))
    old |= {"framewise_displacement": "FramewiseDisplacement", "csf": "CSF", "white_matter": "WhiteMatter"}
    old |= {f"non_steady_state_outlier0{n}": f"NonSteadyStateOutlier0{n}" for n in (0, 1)}
    old |= {f"a_comp_cor_0{n}": f"aCompCor0{n}" for n in range(6)} | {
        name: name.title() for name in table.filter(like="cosine")
    }
    table[list(old)].rename(columns=old).to_csv(tmp_path / "old.tsv", sep="\t", index=False, na_rep="n/a")
    names = ["motion24", "wm_csf", "acompcor"]
    new, found = (read_confounds(one, names, len(table)) for one in (file, tmp_path / "old.tsv"))
    pd.testing.assert_frame_equal(found.select(names), new.select(names), atol=1e-9)
    assert found.unsteady.tolist() == new.unsteady.tolist()


def test_only_a_confounds_first_row_may_be_missing_and_unsteady_volumes_are_each_runs_own(tmp_path):
    table = pd.DataFrame(np.arange(30.0).reshape(5, 6), columns=MOTION).assign(
        framewise_displacement=0.1, dvars=[np.nan, 1, 2, 3, 6]
    )
    unsteady = pd.DataFrame(np.eye(5)[:, :3]).add_prefix("non_steady_state_outlier0")
    for own, censored in ((table.join(unsteady), 3), (table, 0)):
        own.to_csv(file := tmp_path / "confounds.tsv", sep="\t", index=False, na_rep="n/a")
        found = read_confounds(file, ["dvars"], 5)
        assert found.select(["dvars"])["dvars"].tolist() == [3, 1, 2, 3, 6]
        assert found.censored(0.9).tolist() == [True] * censored + [False] * (5 - censored)


def test_signed_and_unsigned_errors_have_their_own_names_and_definitions(small_results):
    file = only(small_results, "sub-01/func/*run-1_desc-modulators_events.tsv")
    table, about = read_tsv(file), read_json(file.with_suffix(".json"))
    assert table["prediction_error"].min() < 0
    np.testing.assert_allclose(table["unsigned_prediction_error"], table["prediction_error"].abs())
    assert "Signed" in about["prediction_error"]["Description"]
    assert "absolute" in about["unsigned_prediction_error"]["Description"]
