"""The study file's model settings, and a user's own model, through the command line on behaviour alone."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY, bidsrl_cli, edit_tsv, only, read_json, read_tsv

from bidsrl.models import registry
from bidsrl.outputs.writing import write_table

OWN = REPOSITORY / "examples/own_model/pearce_hall.py"


@pytest.fixture
def run(study, tmp_path, monkeypatch):
    shutil.rmtree(study / "derivatives")
    monkeypatch.setattr(registry, "MODELS", dict(registry.BUILT_IN))

    def both_levels(settings, *options, out="out", levels=("participant", "group")):
        (study / "code/bidsrl.toml").write_text(f'[model]\nmethod = "map"\n{settings}')
        for level in levels:
            result = bidsrl_cli(study, tmp_path / out, level, *options)
            assert result.code == 0, result.text
        return tmp_path / out

    return both_levels


def test_a_users_model_is_fitted_compared_simulated_and_gives_regressors(run):
    out = run('[regressions]\nr = "caps ~ salience_loss"', "--model", OWN)
    assert {"attention", "attention_z"} <= set(read_tsv(only(out, "sub-01/func/*run-1*modulators*.tsv")))
    comparison = read_tsv(out / "group/comparison.tsv")
    assert set(comparison["model"]) == {"pearce_hall", "rw", "pearce_hall+perseveration", "pearce_hall, shared"}
    assert set(comparison["condition"]) == {"gain", "loss", "all"}
    assert comparison.groupby("condition")["best"].sum().tolist() == [1, 1, 1]
    assert "% for salience_loss" in (out / "group.html").read_text()


def test_a_broken_model_file_is_named_with_its_row(study, tmp_path):
    (file := tmp_path / "mine.py").write_text("import math\nMODEL = undefined\n")
    result = bidsrl_cli(study, tmp_path / "out", "participant", "--model", file)
    assert (result.code, "mine.py, row 2\n  It fails with NameError" in result.text) == (65, True)


def test_a_mistake_in_a_users_step_is_named_before_any_fit(study, tmp_path):
    (file := tmp_path / "mine.py").write_text(OWN.read_text().replace('p["salience"]', 'p["salence"]'))
    result = bidsrl_cli(study, tmp_path / "out", "participant", "--model", file)
    assert "mine.py, row 8\n  It fails with KeyError: 'salence'" in result.text


def test_go_nogo_with_sessions_of_few_trials(tmp_path):
    random = np.random.default_rng(0)
    for name in ("sub-1/beh/sub-1", "sub-2/ses-a/beh/sub-2_ses-a", "sub-2/ses-b/beh/sub-2_ses-b"):
        columns = {"cue": ["win", "avoid"], "choice": ["Go", "no-go"], "outcome": [-1, 0, 1]}
        write_table(
            tmp_path / f"bids/{name}_task-x_beh.tsv",
            pd.DataFrame({key: random.choice(own, 5) for key, own in columns.items()}),
        )
    (study := tmp_path / "study.toml").write_text('[model]\nname = "go_nogo"\nmethod = "map"')
    for level in ("participant", "group"):
        result = bidsrl_cli(tmp_path / "bids", tmp_path / "out", level, "--study", study)
        assert result.code == 0, result.text
    assert "2 participant(s) have too few trials for an AICc" in result.text
    assert len(read_tsv(tmp_path / "out/group/parameters.tsv")) == 3 * 4


def test_an_installed_model_is_found(run, tmp_path, monkeypatch):
    (metadata := tmp_path / "site/lab-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[bidsrl.models]\nlab_model = lab:MODEL\n")
    shutil.copy(OWN, tmp_path / "site/lab.py")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert "lab_model: Each option" in bidsrl_cli("models").text


def test_newcomers_change_nobody_under_a_frozen_hierarchy(run):
    first = run(
        'fixed = { learning_rate = 0.9 }\nfree = ["side_bias"]\n[exclude]\nbehaviour = ["sub-08"]',
        out="first",
        levels=["participant"],
    )
    later = run('frozen = "../../first"\ncompare = []', out="later")
    before, after = (read_tsv(out / "group/parameters.tsv") for out in (first, later))
    assert after[: len(before)].equals(before)
    assert after["participant_id"].nunique() == 8
    for file in later.glob("fits/*/fit.json"):
        assert read_json(file)["fixed"]["learning_rate"] == 0.9
        assert "side_bias" in read_json(file)["parameters"]["parameter"]
    name = "sub-01/func/*run-1*modulators*.tsv"
    assert only(later, name).read_bytes() == only(first, name).read_bytes()


def test_a_fit_by_group_changes_no_test_of_a_parameter(run):
    rest = 'compare = []\n[regressions]\nrate = "learning_rate_loss ~ group"'
    out = run(f'groups = "group"\n{rest}')
    tests = read_tsv(out / "group/regressions.tsv")
    assert tests["p"].notna().all()
    pd.testing.assert_frame_equal(tests, read_tsv(run(rest, out="blind") / "group/regressions.tsv"))
    assert read_json(out / "group/parameters.json")["LearningModel"]["Groups"] == "group"


def test_those_who_never_switch_are_excluded_on_request_and_compared(run, study):
    for file in study.glob("sub-03/func/*_events.tsv"):
        edit_tsv(file, lambda table: table.assign(choice=table[["option_1", "option_2"]].min(axis=1)).dropna())
    out = run(
        'compare = []\n[exclude]\nswitching_below = 0.001\n[group]\neffects = ["caps"]\ncovariates = ["factor(gender)"]'
    )
    assert "sub-03" not in set(read_tsv(out / "group/parameters.tsv")["participant_id"])
    assert "Only 0% of choices in loss are switches." in set(read_tsv(out / "group/exclusions.tsv")["reason"])
    checks = read_tsv(out / "group/behaviour_checks.tsv")
    assert checks[["outcome", "term", "n"]].to_numpy().tolist() == [
        ["model_fit", "caps", 7],
        ["excluded", "caps", 8],
        ["excluded", "factor(gender)", 8],
    ]
    effects = read_tsv(out / "group/effects.tsv")
    assert effects.groupby("term")["p_family"].count().to_dict() == {
        "caps": effects["term"].eq("caps").sum(),
        "factor(gender)": 0,
    }


def test_effects_are_tested_with_perseveration_where_people_persevere(run, study):
    for file in study.glob("sub-*/func/*_events.tsv"):
        edit_tsv(file, in_long_runs)
    out = run('compare = []\n[group]\neffects = ["caps"]')
    effects = read_tsv(out / "group/effects.tsv")
    assert set(effects["model"]) == {"rw+perseveration"}
    assert "perseveration" in set(effects["parameter"])
    assert "perseveration" not in set(read_tsv(out / "group/parameters.tsv")["parameter"])
    assert "Effects were tested in rw+perseveration" in (out / "group/methods.txt").read_text()


def in_long_runs(events):
    """Choices that change only on every fifth trial, whatever they paid."""
    options = events[["option_1", "option_2"]]
    choice = options.min(axis=1).where(events.index // 5 % 2 == 0, options.max(axis=1))
    return events.assign(choice=choice.where(events["choice"].notna()))
