"""The example study files, on the public datasets that they describe."""

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY, bidsrl_cli, edit_text, read_json, read_tsv

import bidsrl
from bidsrl.inputs.layout import find_runs
from bidsrl.inputs.study_file import read_study
from bidsrl.inputs.trials import read_behaviour

DS002543 = REPOSITORY / "examples/ds002543/bidsrl.toml"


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
    assert comparison["converged"].to_dict() == {"rw_dual": True, "rw": True, "rw_dual+perseveration": True}
    assert comparison["elpd_loo"].idxmax() == "rw_dual"
    assert measures[list(parameters)].corrwith(parameters, method="spearman").min() > 0.6
    truth = read_json(root / "sourcedata/truth/truth.json")
    found = read_tsv(out / "group/clusters.tsv").query("p_family < 0.05")
    for planted in truth["planted"]:
        peaks = found.loc[found["contrast"] == planted["contrast"], ["x", "y", "z"]]
        assert np.linalg.norm(peaks - planted["peak"], axis=1).min() < truth["fwhm"]
    assert truth["null_contrasts"] == ["choiceProbability"]
    assert "choiceProbability" not in found["contrast"].tolist()
