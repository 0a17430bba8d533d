"""`bidsrl power`, as a user runs it."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from support import bidsrl_cli, contents, read_json, read_tsv

from bidsrl.core.problems import Exit

SMALL = ["--participants", 6, "--trials", 50, "--studies", 600, "--batches", 6, "--effects", 0.9, "--noise", 0.05]


@pytest.fixture(scope="module")
def planned(small_study, small_results, tmp_path_factory):
    """From the small study as a pilot: the command without its folder, and the folder."""
    folder, before = tmp_path_factory.mktemp("power"), contents(small_study.parent)
    study = folder.parent / "power.toml"
    study.write_text('model = { name = "rw", method = "map", compare = [] }\ngroup.effects = ["caps"]')
    options = [
        "--pilot",
        small_study,
        "--study",
        study,
        "--pilot-outputs",
        small_results,
        "--region",
        "amygdala",
        *SMALL,
    ]
    result = bidsrl_cli("power", folder, *options, "--nprocs", 1)
    assert result.code == 0, result.text
    assert contents(small_study.parent) == before
    return options, folder


def test_it_writes_a_described_table_and_a_report_that_warns_of_the_pilot(planned):
    _, folder = planned
    assert set(contents(folder)) == {"power.tsv", "power.json", "power.html"}
    table, report = read_tsv(folder / "power.tsv"), (folder / "power.html").read_text()
    assert set(table) <= set(read_json(folder / "power.json"))
    assert set(table["measure"]) == {"parameter_power", "region_power", "parameter_recovery", "vif"}
    assert set(table["basis"].dropna()) == {"stated", "pilot", "safeguard"}
    assert ((table["low"] <= table["estimate"]) & (table["estimate"] <= table["high"])).all()
    assert "come from 8 participants" in report
    assert report.count("data:image/svg+xml") == 3


def test_power_is_at_most_five_percent_at_no_effect_and_rises_with_one(planned):
    table = read_tsv(planned[1] / "power.tsv").query("basis == 'stated'")
    power = table.pivot_table("estimate", ["measure", "target"], "effect")
    # With six people, robust errors are cautious. The mean of 3,600 tests has a standard error of 0.004.
    assert 0.02 < power.loc["region_power", 0].mean() < 0.06
    assert power.loc["region_power", 0.9].max() > 0.3
    # With six people the prior still counts, and makes the hierarchy cautious.
    assert 0 < power.loc["parameter_power", 0].mean() < 0.06


def test_the_pilots_responses_and_effects_are_those_of_its_group_level(planned, small_results):
    measures, about = read_tsv(small_results / "group/measures.tsv"), read_json(planned[1] / "power.json")
    (response,) = [row for row in about["Responses"] if row["contrast"] == "predictionErrorLoss"]
    fit = smf.ols("amygdala_main_prediction_error_loss_mean ~ caps", measures).fit()
    # The one is fitted to the region's mean series, and the other is the mean of its voxels' fits.
    assert response["mean"] == pytest.approx(fit.model.endog.mean(), abs=0.05)
    assert response["sd"] < fit.model.endog.std(ddof=1)
    effects = read_tsv(small_results / "group/effects.tsv").set_index(["parameter", "condition"])
    (people,) = [row for row in about["Population"] if row["name"] == "learning_rate_loss"]
    rows = read_tsv(planned[1] / "power.tsv").query("target == 'learning_rate_loss'").set_index("basis")["effect"]
    expected = effects["standardized"]["learning_rate", "loss"] / people["spread"]
    assert rows["pilot"] == pytest.approx(np.clip(expected, -0.95, 0.95))
    assert abs(rows["safeguard"]) <= abs(rows["pilot"])


def test_the_result_does_not_depend_on_the_cores_and_may_replace_an_earlier_one(planned):
    options, folder = planned
    before = contents(folder)
    (folder / "power.tsv").write_text("stale")
    assert bidsrl_cli("power", folder, *options, "--nprocs", 2).code == 0
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--task", "browne"], "Did you mean 'brown'?"),
        (["--effects", 1.5], "from 0 to 0.95"),
        (["--region", "amygdala"], "Add --pilot-outputs."),
        (["--parameter", "learning_rate", "high", 1], "is not a number"),
    ],
)
def test_bad_arguments_have_a_remedy(tmp_path, options, says):
    result = bidsrl_cli("power", tmp_path / "power", *options)
    assert (result.code, says in result.text) == (Exit.USAGE, True)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--region", "amygdale"], "Did you mean 'amygdala'?"),
        (["--parameter", "learning_rat", 0.3, 1], "Did you mean 'learning_rate_"),
        (["--model", "rw_dual"], "Its fit is not of rw_dual"),
    ],
)
def test_what_the_pilot_lacks_is_refused(planned, tmp_path, options, says):
    result = bidsrl_cli("power", tmp_path, *planned[0], *options)
    assert (result.code, says in result.text) == (Exit.USAGE, True)


def test_a_pilots_responses_per_unit_of_signal_are_not_taken_for_those_per_sd(planned, tmp_path):
    study = tmp_path / "centred.toml"
    study.write_text('model = { name = "rw", method = "map", compare = [] }\nglm.main.scale = "centred"')
    result = bidsrl_cli("power", tmp_path / "power", *planned[0], "--study", study)
    assert (result.code, "is not z-scored" in result.text) == (Exit.USAGE, True)


def test_it_never_writes_into_a_dataset(small_study, small_results, tmp_path):
    (tmp_path / "power.tsv").write_text("someone else's")
    assert bidsrl_cli("power", tmp_path).code == Exit.CANNOT_CREATE
    assert bidsrl_cli("power", small_results).code == Exit.CANNOT_CREATE
    assert bidsrl_cli("power", small_study / "sub-01/power", "--pilot", small_study).code == Exit.USAGE


def test_simulate_adds_the_further_cohorts_on_request(tmp_path):
    options = ["--task", "homan", "--participants", 2, "--voxel-size", 10, "--cohorts"]
    assert bidsrl_cli("simulate", tmp_path, *options).code == 0
    assert read_tsv(tmp_path / "participants.tsv")["cohort"].tolist() == ["veteran", "veteran", "reference"]
