"""What the two levels promise of their outputs."""

import fnmatch
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from support import bidsrl_cli, contents, edit_text, edit_tsv, only, read_json, read_tsv

import bidsrl
from bidsrl.fitting import posterior
from bidsrl.fitting.nuts import Effort
from bidsrl.outputs import saved_fit
from bidsrl.outputs.names import Output


def run_both(study, results, *options):
    for level in ("participant", "group"):
        result = bidsrl_cli(study, results, level, *options)
        assert result.code == 0, result.text
    return read_tsv(results / "group/exclusions.tsv")


def test_jobs_started_together_give_the_bytes_of_one_job(study, tmp_path):
    edit_text(study / "code/bidsrl.toml", '"map"', '"hierarchical"')
    edit_text(study / "code/bidsrl.toml", '["rw+perseveration"]', "[]")
    run_both(study, alone := tmp_path / "alone")
    command = [sys.executable, "-m", "bids_app", study, tmp_path / "many", "participant", "--nprocs", "1"]
    jobs = [
        subprocess.Popen([*command, "--participant-label", f"{number:02d}"], stderr=subprocess.PIPE, text=True)
        for number in range(1, 9)
    ]
    logs = [job.communicate()[1] for job in jobs]
    assert [job.returncode for job in jobs] == [0] * 8, logs
    assert sum("Fitting rw" in log for log in logs) == 1
    assert bidsrl_cli(study, tmp_path / "many", "group", "--nprocs", 1).code == 0
    assert contents(tmp_path / "many") == contents(alone)


def test_the_first_fit_to_be_published_wins(tmp_path):
    trials = pd.DataFrame({"participant_id": "sub-1", "choice": list("abaab"), "outcome": [1, 0, 1, 0, 1]})
    first = bidsrl.fit(trials, "rw", "map")
    for fit in (first, replace(first, signals=first.signals.assign(value=0.9))):
        saved_fit.publish(tmp_path / "fit", fit, trials)
    loaded = saved_fit.load(tmp_path / "fit", trials)
    for name in ("signals", "parameters", "population"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(first, name), check_exact=True, check_dtype=False)
    assert (loaded.scaling, loaded.draws.tolist()) == (first.scaling, first.draws.tolist())
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


def test_every_output_is_listed_and_every_column_explained(small_results):
    patterns = [re.sub(r"(\{.*?\})+", "*", output.value) for output in Output]
    patterns += [f"{pattern.partition('.')[0]}.json" for pattern in patterns] + ["fits/*/*"]
    assert [name for name in contents(small_results) if not any(fnmatch.fnmatch(name, p) for p in patterns)] == []
    # The small study's one regression is linear, and it needs no segmentation, cluster or killed job.
    unwritten = {
        output.name
        for output, pattern in zip(Output, patterns, strict=False)
        if not fnmatch.filter(contents(small_results), pattern)
    }
    of_regressions = {"RANDOM_EFFECTS", "REGRESSION_COMPARISONS", "JACKKNIFE", "CORRELATIONS", "MEDIATION"}
    assert unwritten == {*of_regressions, "SEGMENTATION", "SLURM_LOGS", "JOURNAL", "POWER", "POWER_REPORT"}
    for file in small_results.glob("**/*.tsv"):
        assert all(read_json(file.with_suffix(".json"))[column]["Description"] for column in read_tsv(file))


def test_modulators_are_z_scored_over_runs_within_condition(small_study, small_results):
    written = pd.concat(map(read_tsv, sorted(small_results.glob("sub-01/func/*_desc-modulators_events.tsv"))))
    events = pd.concat(map(read_tsv, sorted(small_study.glob("sub-01/func/*_events.tsv"))))
    assert written["onset"].tolist() == events["onset"].tolist()
    assert written["value_z"].isna().tolist() == events["choice"].isna().tolist()
    for _, rows in written.groupby("condition"):
        np.testing.assert_allclose(
            rows["value_z"], (rows["value"] - rows["value"].mean()) / rows["value"].std(), atol=1e-9
        )


def test_design_follows_the_sidecar_and_censors_without_shifting(small_study, small_results):
    file = only(small_results, "sub-01/func/*run-1_desc-main_design.tsv")
    confounds = read_tsv(only(small_study, "derivatives/fmriprep/sub-01/func/*run-1*.tsv"))
    assert read_json(file.with_suffix(".json"))["StartTime"] == 0.98
    censored = read_tsv(file).filter(like="censored").any(axis=1)
    assert censored.tolist() == ((confounds["framewise_displacement"] > 0.9) | (confounds.index < 2)).tolist()


def test_region_values_follow_from_the_written_maps(small_study, small_results):
    mask = nibabel.load(small_study / "code/amygdala_right.nii.gz").get_fdata() > 0
    maps = sorted(small_results.glob("sub-*/func/*predictionErrorLoss_stat-effect_*.nii.gz"))
    matrix = np.array([nibabel.load(file).get_fdata()[mask] for file in maps])
    measures, name = read_tsv(small_results / "group/measures.tsv"), "amygdala_main_prediction_error_loss"
    np.testing.assert_allclose(measures[f"{name}_mean"], matrix.mean(axis=1), rtol=1e-9)
    weights = np.linalg.eigh(matrix.T @ matrix)[1][:, -1]
    np.testing.assert_allclose(measures[name], matrix @ weights * np.sign(weights.sum()) / mask.sum() ** 0.5, rtol=1e-8)


def test_scores_are_joined_on_id_and_a_missing_one_is_recorded(study, results):
    before = contents(results, "group/*")
    edit_tsv(study / "phenotype/symptoms.tsv", lambda table: table[::-1])
    run_both(study, results)
    assert contents(results, "group/*") == before

    edit_tsv(study / "phenotype/symptoms.tsv", lambda table: table[table["participant_id"] != "sub-05"])
    excluded = run_both(study, results).query("participant_id == 'sub-05'")
    assert {"the regression symptoms", "the group maps of caps"} <= set(excluded["scope"])
    assert set(read_tsv(results / "group/regressions.tsv")["n"]) == {7}
    about = {
        effect: read_json(only(results, f"group/*cueOnset_effect-{effect}_stat-t_*.json"))
        for effect in ("mean", "caps")
    }
    assert set(about["mean"]["Participants"]) - set(about["caps"]["Participants"]) == {"sub-05"}
    assert contents(results, "group/parameters.*") == {name: before[name] for name in before if "/parameters." in name}


def test_group_refuses_maps_of_other_settings_and_stale_maps_go(study, results):
    edit_text(
        study / "code/bidsrl.toml", "[group]", '[glm.main]\nmodulators = { outcome = ["prediction_error"] }\n[group]'
    )
    assert "made from other inputs or settings" in bidsrl_cli(study, results, "group").text
    (mine := results / "sub-01/func/my_notes.txt").write_text("mine")
    run_both(study, results)
    assert not list(results.glob("**/*choiceProbability*"))
    assert mine.exists()
    assert "8 of 8 participants are already up to date" in bidsrl_cli(study, results, "participant").text


def test_a_second_glm_does_not_change_the_first(study, results):
    before = contents(results, "sub-01/func/*desc-main*")
    glms = (
        '[glm.main]\n[glm.tangled]\nsmoothing = 0\nmodulators = { outcome = ["outcome", "value", "prediction_error"] }'
    )
    edit_text(study / "code/bidsrl.toml", "[group]", f"{glms}\n[group]")
    assert bidsrl_cli(study, results, "participant", "--participant-label", "01").code == 0
    assert contents(results, "sub-01/func/*desc-main*") == before
    made = {re.search(r"contrast-(\w+?)_", file.name)[1] for file in results.glob("sub-01/func/*tangled_statmap*")}
    assert made == {"cueOnset", "outcomeOnset"}
    assert "linearly dependent" in (results / "sub-01.html").read_text()


def test_voxels_that_a_run_lacks_are_missing_and_not_zero(study, results):
    file = only(study, "derivatives/fmriprep/sub-01/func/*run-2*bold.nii.gz")
    image = nibabel.load(file)
    data = np.asarray(image.dataobj).copy()
    data[:, :, :4] = 0
    nibabel.Nifti1Image(data, image.affine, image.header).to_filename(file)
    run_both(study, results)
    for pattern in ("sub-01/func/*cueOnset_stat-effect_*.nii.gz", "group/*cueOnset_effect-mean_stat-t_*.nii.gz"):
        has_values = np.isfinite(nibabel.load(only(results, pattern)).get_fdata()).any(axis=(0, 1))
        assert has_values[:5].tolist() == [False] * 4 + [True]
    mean = nibabel.load(only(results, "sub-01/func/*boldref.nii.gz")).get_fdata()
    assert np.nanmin(mean) > 630  # the darkest simulated voxel is 640


def test_everything_left_out_is_recorded(study, results):
    edit_text(study / "code/bidsrl.toml", "[group]", '[exclude]\nimages = ["sub-02", "sub-03_run-2"]\n[group]')
    shutil.rmtree(study / "derivatives/fmriprep/sub-02")
    shutil.rmtree(study / "derivatives/freesurfer/sub-04")
    for file in study.glob("sub-05/func/*_events.tsv"):
        edit_tsv(file, lambda table: table.assign(choice=np.nan))
    late = only(study, "sub-06/func/*run-1_events.tsv")
    edit_tsv(late, lambda table: table.assign(outcome_onset=table["outcome_onset"].mask(table.index == 3, 9999)))
    shutil.rmtree(study / "sub-07")
    excluded = set(run_both(study, results)[["participant_id", "scope"]].itertuples(index=False, name=None))
    assert excluded >= {
        ("sub-02", "all maps"),
        ("sub-03", "the images of sub-03_task-learning_run-2"),
        ("sub-04", "volumes"),
        ("sub-05", "everything"),
        ("sub-06", "the design of sub-06_task-learning_run-1, rows 5"),
    }
    assert read_json(only(results, "sub-03/func/*cueOnset_stat-t_*.json"))["Runs"] == ["sub-03_task-learning_run-1"]
    assert not list(results.glob("sub-02/func/*statmap*"))
    assert not list(results.glob("sub-0[57]*/func/*")) + list(results.glob("sub-0[57].html"))


def test_sessions_have_their_own_parameters_and_files(study, tmp_path):
    for file in [*study.glob("sub-*/func/*"), *study.glob("derivatives/fmriprep/sub-*/func/*")]:
        session = "ses-pre" if "run-1" in file.name else "ses-post"
        (folder := file.parents[1] / session / "func").mkdir(parents=True, exist_ok=True)
        file.rename(folder / re.sub(r"_task-learning_run-\d", f"_{session}_task-learning", file.name))
    run_both(study, out := tmp_path / "sessions")
    assert set(read_tsv(out / "group/parameters.tsv")["session"]) == {"pre", "post"}
    assert {"learning_rate_loss_ses_pre", "learning_rate_loss_ses_post"} <= set(read_tsv(out / "group/measures.tsv"))
    assert len(list(out.glob("sub-01/ses-*/func/*_design.tsv"))) == 2


def test_no_study_file_and_no_images(study, tmp_path):
    for name in ("code", "derivatives"):
        shutil.rmtree(study / name)
    run_both(study, out := tmp_path / "plain")
    assert set(read_tsv(out / "group/parameters.tsv")["model"]) == {"rw"}
    assert "behaviour only" in (out / "group.html").read_text()


def test_a_fit_that_did_not_converge_says_so_downstream(study, tmp_path, monkeypatch):
    monkeypatch.setattr(posterior, "EFFORTS", (Effort((1, 1), 1, 0.8, 1),) * 2)
    edit_text(study / "code/bidsrl.toml", '"map"', '"hierarchical"')
    out = tmp_path / "hasty"
    assert bidsrl_cli(study, out, "participant", "--participant-label", "01").text.count("did not converge") == 1
    assert not read_tsv(out / "group/parameters.tsv")["converged"].any()
    assert read_json(only(out, "sub-01/func/*cueOnset_stat-z_*.json"))["LearningModel"]["Converged"] is False
    assert "did not converge" in (out / "sub-01.html").read_text()


def test_anatomical_files_that_were_not_fetched_stop_nothing(study, results):
    (anat := study / "derivatives/fmriprep/sub-01/anat").mkdir(exist_ok=True)
    (anat / "sub-01_space-MNI152NLin2009cAsym_res-9_desc-preproc_T1w.nii.gz").symlink_to("annex")
    for file in (file for file in anat.glob("*T1w.nii*") if not file.is_symlink()):
        file.unlink()
    assert bidsrl_cli(study, results, "participant").code == 0


def test_users_text_stays_text(study, results):
    edit_text(study / "code/bidsrl.toml", "symptoms =", '"=<script>$\\\\x$" =')
    edit_tsv(study / "participants.tsv", lambda table: table.assign(remark="=1+1"))
    run_both(study, results)
    assert "<script>" not in (results / "group.html").read_text()
    assert "=&lt;script&gt;" in (results / "group.html").read_text()
    assert set(read_tsv(results / "group/measures.tsv")["remark"]) == {"'=1+1"}


@pytest.mark.parametrize(("name", "figures"), [("sub-01.html", 5), ("group.html", 3)])
def test_reports_are_self_contained(small_results, name, figures):
    page = (small_results / name).read_text()
    assert page.count('<img src="data:image/svg+xml') >= figures
    assert not re.search(r'(src|href)="(?!data:|#)', page)
