"""Bad input ends with the file, the cause, a remedy and the right exit code, before any long work."""

import shutil

import nibabel
import numpy as np
import pytest
from support import bidsrl_cli, contents, edit_text, edit_tsv, only

from bidsrl.core.options import Options
from bidsrl.pipeline.plan import make_plan

EVENTS = "sub-02/func/*run-1_events.tsv"
FUNC = "derivatives/fmriprep/sub-02/func/*run-1"


def in_study(old, new):
    return lambda root: edit_text(root / "code/bidsrl.toml", old, new)


def in_table(pattern, change):
    return lambda root: edit_tsv(only(root, pattern), change)


def second_space(root):
    bold = only(root, f"{FUNC}*bold.nii.gz")
    shutil.copy(bold, str(bold).replace("2009cAsym", "6Asym_res-02"))


def region(values, shift=0):
    affine = nibabel.affines.from_matvec(10 * np.eye(3), [shift] * 3)
    return lambda root: nibabel.Nifti1Image(values.reshape(2, 2, 2), affine).to_filename(
        root / "code/amygdala_right.nii.gz"
    )


FAULTS = {
    "no folder": (shutil.rmtree, 66, ["no such folder"]),
    "not BIDS": (lambda root: [shutil.rmtree(folder) for folder in root.glob("sub-*")], 16, ["_events.tsv"]),
    "unknown key": (in_study("permutations", "permutation"), 65, ["bidsrl.toml", "Did you mean 'permutations'"]),
    "unknown section": (in_study("[group]", "[grop]"), 65, ["Did you mean 'group'"]),
    "unknown nested key": (in_study("mask =", "masks ="), 65, ["regions.amygdala.masks", "Did you mean 'mask'"]),
    "wrong type": (in_study("= 50", '= "many"'), 65, ["group.permutations", "integer"]),
    "not TOML": (in_study('"rw"', "rw"), 65, ["bidsrl.toml, row 3"]),
    "unknown model": (in_study('"rw"', '"asociability"'), 65, ["bidsrl.toml", "Did you mean 'associability'"]),
    "unknown parameter": (in_study('"rw"', '"rw"\nfixed = { decay = 1 }'), 65, ["no parameter 'decay'"]),
    "unknown signal": (in_study("[group]", '[glm.a]\nmodulators = { cue = ["valu"] }\n[group]'), 65, ["'value'"]),
    "unknown exclusion": (in_study("[group]", '[exclude]\nimages = ["sub-9"]\n[group]'), 65, ["matches no run"]),
    "absent run": (in_study("[group]", '[exclude]\nimages = ["sub-01_run-3"]\n[group]'), 65, ["matches no run"]),
    "two names in one": (in_study("[group]", '[exclude]\nimages = ["sub-01, sub-02"]\n[group]'), 65, ["Name one like"]),
    "unlike rival": (in_study("rw+perseveration", "hybrid"), 65, ["explains other behaviour"]),
    "code in the study": (in_study('"rw"', '"mine.py"'), 65, ["only with --model"]),
    "nothing to freeze": (in_study('"rw"', '"rw"\nfrozen = "earlier"'), 66, ["no fit to freeze"]),
    "relative onsets": (in_table(EVENTS, lambda t: t.assign(outcome_onset=3)), 65, ["before the previous trial"]),
    "0 for no onset": (
        in_table(EVENTS, lambda t: t.assign(outcome_onset=t["outcome_onset"].mask(t.index == 9, 0))),
        65,
        ["row 11", "before the previous trial"],
    ),
    "bad formula": (in_study("caps ~", "caps ~ *"), 65, ["unexpected '*'"]),
    "missing column": (in_table(EVENTS, lambda t: t.drop(columns="outcome")), 65, ["run-1_events.tsv", "[trials]"]),
    "choice not offered": (
        in_table(EVENTS, lambda t: t.assign(choice="left")),
        65,
        ["row 2", "not one of the options"],
    ),
    "milliseconds": (
        in_table(EVENTS, lambda t: t.assign(onset=t["onset"] * 1000)),
        65,
        ["onset is outside", "seconds"],
    ),
    "no events": (lambda root: only(root, EVENTS).unlink(), 65, ["bold.nii.gz", "No events file"]),
    "two spaces": (second_space, 64, ["--space", "MNI152NLin2009cAsym, MNI152NLin6Asym:res-02"]),
    "atlas as a mask": (region(np.arange(8.0)), 65, ["amygdala_right.nii.gz", "7 different values"]),
    "region elsewhere": (region(np.ones(8), shift=500), 65, ["covers no voxel"]),
}
FAILURES = {
    "no image": (lambda root: only(root, f"{FUNC}*bold.nii.gz").unlink(), 66, ["run-1_events.tsv", "no preprocessed"]),
    "no mask": (lambda root: only(root, f"{FUNC}*mask.nii.gz").unlink(), 66, ["no brain mask"]),
    "no sidecar": (lambda root: only(root, f"{FUNC}*bold.json").unlink(), 65, ["RepetitionTime is missing"]),
    "broken sidecar": (lambda root: only(root, f"{FUNC}*bold.json").write_text("{"), 65, ["bold.json, row 1"]),
    "short confounds": (in_table(f"{FUNC}*.tsv", lambda t: t[:-3]), 65, ["timeseries.tsv", "rows, but the image has"]),
    "empty confound": (in_table(f"{FUNC}*.tsv", lambda t: t.assign(rot_x=np.nan)), 65, ["row 3", "rot_x is n/a"]),
    "damaged header": (lambda root: only(root, f"{FUNC}*bold.nii.gz").write_text("x"), 65, ["image is damaged"]),
    "damaged mask": (lambda root: only(root, f"{FUNC}*mask.nii.gz").write_text("x"), 65, ["mask.nii.gz", "damaged"]),
    "uneven volumes": (
        lambda root: only(root, f"{FUNC}*bold.json").write_text('{"VolumeTiming": [0, 2, 5]}'),
        65,
        ["has VolumeTiming"],
    ),
}


@pytest.mark.parametrize("fault", FAILURES)
def test_faulty_images_fail_only_their_participant(study, tmp_path, fault):
    damage, code, phrases = FAILURES[fault]
    damage(study)
    options = Options(study, tmp_path / "out", participant_label=["01", "02"])
    plan = make_plan(options)
    assert (list(plan.failures), plan.participants, list(plan.imaging.scans)) == (["sub-02"], ["sub-01"], ["sub-01"])
    assert "sub-02" in plan.behaviour.participants
    result = bidsrl_cli(study, tmp_path / "out", "participant", "--dry-run", "--participant-label", "02")
    assert (result.code, [phrase for phrase in phrases if phrase not in result.text]) == (code, []), result.text


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_stop_the_run_at_once(study, tmp_path, fault):
    damage, code, phrases = FAULTS[fault]
    damage(study)
    result = bidsrl_cli(study, tmp_path / "out", "participant")
    assert (result.code, [phrase for phrase in phrases if phrase not in result.text]) == (code, []), result.text
    assert not (tmp_path / "out").exists()


def test_problems_are_shown_together(study, tmp_path):
    faults = ["bad formula", "missing column", "short confounds"]
    for fault in faults:
        (FAULTS | FAILURES)[fault][0](study)
    text = bidsrl_cli(study, tmp_path / "out", "participant").text
    assert all(phrase in text for fault in faults for phrase in (FAULTS | FAILURES)[fault][2])


@pytest.mark.parametrize(
    ("arguments", "code", "phrase"),
    [
        (["subject"], 17, "participant, group"),
        (["participant", "--nprocs", "0"], 64, "--nprocs"),
        (["participant", "--bogus"], 64, "--bogus"),
        (["participant", "--participant_label", "1"], 18, "no sub-1."),
        (["participant", "--task", "rest"], 18, "learning"),
        (["participant", "--space", "T1w"], 18, "MNI152NLin2009cAsym"),
        (["participant", "--model", "hybrid"], 65, "no column 'cue'"),
        (["participant", "--study", "absent.toml"], 66, "absent.toml"),
        (["participant", "--derivatives", "absent"], 66, "no such folder"),
        (["group"], 66, "Run the participant level first"),
    ],
)
def test_bad_command_lines(small_study, tmp_path, arguments, code, phrase):
    result = bidsrl_cli(small_study, tmp_path / "out", *arguments)
    assert (result.code, phrase in result.text) == (code, True), result.text


@pytest.mark.parametrize("out", [".", "sub-01", "derivatives/fmriprep"])
def test_inputs_are_never_written_to(study, out):
    before = contents(study)
    assert bidsrl_cli(study, study / out, "participant").code == 64
    assert bidsrl_cli("simulate", study).code == 73
    assert contents(study) == before


def test_another_datasets_folder_is_not_overwritten(small_study, tmp_path):
    (tmp_path / "dataset_description.json").write_text('{"Name": "MRIQC"}')
    assert bidsrl_cli(small_study, tmp_path, "participant").code == 73


def test_forgetting_the_derivatives_removes_no_map(study, results):
    before = contents(results)
    shutil.rmtree(study / "derivatives")
    assert bidsrl_cli(study, results, "participant").code == 64
    assert contents(results) == before


def test_group_checks_its_columns_before_anything_is_fitted(study, tmp_path):
    in_study("prediction_error_loss", "prediction_eror_loss")(study)
    result = bidsrl_cli(study, tmp_path / "out", "group", "--dry-run")
    assert result.code == 65
    assert "Did you mean 'amygdala_main_prediction_error_loss'" in result.text
