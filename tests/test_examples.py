"""The example study files, on the public datasets that they describe."""

import re

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY, bidsrl_cli, edit_text, read_json, read_tsv

import bidsrl
from bidsrl.fitting.comparison import participant_criteria
from bidsrl.inputs.layout import find_runs
from bidsrl.inputs.study_file import read_study
from bidsrl.inputs.trials import read_behaviour

DS002543, HOMAN = (REPOSITORY / "examples" / name / "bidsrl.toml" for name in ("ds002543", "homan2019"))


@pytest.fixture
def authors(real_data):
    files = sorted(real_data.glob("ds002543/sub-*/func/*_events.tsv"))
    table = pd.concat([read_tsv(file).assign(participant_id=file.name[:7]) for file in files], ignore_index=True)
    names = {
        "alpha_gain": "learning_rate_positive",
        "alpha_loss": "learning_rate_negative",
        "Beta_Q": "inverse_temperature",
    }
    parameters = table.groupby("participant_id")[list(names)].first().rename(columns=names)
    return table, parameters


def test_ds002543_signals_equal_the_authors(real_data, authors):
    table, parameters = authors
    trials = read_behaviour(find_runs(real_data / "ds002543", None)[1], read_study(DS002543), None, True).trials
    assert (len(trials), trials["missed"].sum()) == (13_174, 98)
    long = (
        parameters.assign(initial_value=0.5)
        .reset_index()
        .melt("participant_id", var_name="parameter", value_name="estimate")
    )
    signals, answered = bidsrl.evaluate(trials, "rw_dual", long), ~trials["missed"]
    ours, theirs = ["value", "unchosen_value", "prediction_error"], ["Q_chosen", "Q_notchosen", "RPE"]
    np.testing.assert_allclose(signals.loc[answered, ours], table.loc[answered, theirs], rtol=0, atol=0.001)
    assert signals.loc[~answered, ours].isna().all(axis=None)
    assert signals.groupby("participant_id")["log_likelihood"].sum()["sub-001"] == pytest.approx(-90.458, abs=0.001)


def test_ds002543_with_bold_simulated_on_its_events(real_data, authors, tmp_path):
    root, out = tmp_path / "bids", tmp_path / "out"
    source = "--events-from", real_data / "ds002543", "--study", DS002543
    assert bidsrl_cli("simulate", root, *source, "--voxel-size", 8).code == 0
    edit_text(root / "code/bidsrl.toml", "permutations = 10000", "permutations = 500")
    edit_text(root / "code/bidsrl.toml", '"caps",\n', "")
    for level in ("participant", "group"):
        assert bidsrl_cli(root, out, level).code == 0

    measures, parameters = read_tsv(out / "group/measures.tsv").set_index("participant_id"), authors[1]
    assert len(measures) == 45
    comparison = read_tsv(out / "group/comparison.tsv").set_index("model")
    assert comparison["converged"].to_dict() == {"rw_dual": True, "rw": True}
    assert comparison["elpd_loo"].idxmax() == "rw_dual"
    assert measures[list(parameters)].corrwith(parameters, method="spearman").min() > 0.6
    truth = read_json(root / "sourcedata/truth/truth.json")
    found = read_tsv(out / "group/clusters.tsv").query("p_family < 0.05")
    for planted in truth["planted"]:
        peaks = found.loc[found["contrast"] == planted["contrast"], ["x", "y", "z"]]
        assert np.linalg.norm(peaks - planted["peak"], axis=1).min() < truth["fwhm"]
    assert truth["null_contrasts"] == ["choiceProbability"]
    assert "choiceProbability" not in found["contrast"].tolist()


def test_homan_behaviour_only(real_data, tmp_path):
    # Sampling the rivals and the effect as well would take minutes; their maximum likelihoods are tested below.
    (study := tmp_path / "study.toml").write_text(re.sub(r"(compare|effects) = .*", r"\1 = []", HOMAN.read_text()))
    for level in ("participant", "group"):
        result = bidsrl_cli(real_data / "homan2019/bids", tmp_path, level, "--study", study)
        assert result.code == 0
        assert "behaviour only" in result.text
    assert len(list(tmp_path.glob("sub-*.html"))) == 54

    ours = pd.concat(map(read_tsv, sorted(tmp_path.glob("sub-*/beh/*_desc-modulators_events.tsv"))), ignore_index=True)
    assert ours["log_likelihood"].count() == 54 * 56
    assert ours["prediction_error"].corr(read_tsv(real_data / "homan2019/trajectories.tsv")["pe"]) > 0.9
    assert read_tsv(tmp_path / "group/regressions.tsv").groupby("regression")["n"].first().to_dict() == {
        "associability_weight": 54,
        "reversal": 54,
        "with_depression": 53,
    }
    assert read_tsv(tmp_path / "group/exclusions.tsv")["reason"].tolist() == ["There is no value for bdi."]
    assert read_tsv(tmp_path / "group/parameters.tsv")["converged"].all()
    names = ["discrimination_acquisition", "discrimination_reversal", "reversal_index"]
    files = tmp_path / "group/measures.tsv", real_data / "homan2019/measures.tsv"
    ours, theirs = (read_tsv(file).sort_values("participant_id")[names] for file in files)
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_homan_maximum_likelihoods_reach_those_of_a_grid_search(real_data):
    study = read_study(HOMAN)
    trials = read_behaviour(find_runs(real_data / "homan2019/bids", None)[1], study, None, False).trials
    expected = {"pavlovian_rw": -744.25, "hybrid_value": -601.31, "hybrid_associability": -530.91, "hybrid": -371.17}
    criteria = {name: participant_criteria(bidsrl.fit(trials, name, "mle")).sum() for name in expected}
    assert {name: found["log_likelihood"] for name, found in criteria.items()} == pytest.approx(expected, abs=3)
    assert min(criteria, key=lambda name: criteria[name]["bic"]) == "hybrid"
