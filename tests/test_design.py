import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import REFERENCE, read_json, read_tsv

from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing, canonical_response, convolve, cosine_drifts
from bidsrl.design.defaults import choose_modulators
from bidsrl.design.matrix import build_design
from bidsrl.design.modulators import standardise
from bidsrl.models.registry import MODELS

SIGNALS = ["outcome", "value", "prediction_error"]


def test_response_equals_spm():
    for case in read_json(REFERENCE / "design/hrf/expected.json")["hrf"]:
        np.testing.assert_allclose(canonical_response(case["dt"]), case["canonical"], rtol=0, atol=1e-8)


def test_filter_equals_spm():
    for case in read_json(REFERENCE / "design/dct/expected.json")["dct"]:
        drifts = cosine_drifts(Timing(case["n_scans"], case["tr"]), case["cutoff_s"])
        np.testing.assert_allclose(drifts.T, np.reshape(case["columns"], (-1, case["n_scans"])), rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["sticks_noorth_tr2", "sticks_noorth_centred_tr0p8"])
def test_columns_equal_spm(name):
    folder = REFERENCE / "design" / name
    case, events = read_json(folder / "expected.json"), read_tsv(folder / "events.tsv")
    columns = []
    for condition in case["conditions"]:
        rows = events[events["trial_type"] == condition["name"]].assign(one=1.0)
        heights = rows[["one", *condition["modulators"]]].to_numpy()
        columns.append(convolve(rows["onset"].to_numpy(), heights, Timing(case["n_scans"], case["tr"])))
    expected = read_tsv(folder / "expected_design.tsv").drop(columns="constant")
    np.testing.assert_allclose(np.hstack(columns), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("timing", [Timing(30, 2.0, 0.98), Timing(60, 1.0, 0.0), Timing(80, 0.8, 0.3)])
@pytest.mark.parametrize("onset", [-9.3, 0.0, 11.1])
def test_an_impulse_is_the_same_response_at_any_frame_times(timing, onset):
    lag = timing.start_time + timing.repetition_time * np.arange(timing.volumes) - onset
    expected = np.interp(lag, np.arange(32_001) / 1000, canonical_response(0.001) * 1000, left=0, right=0)
    # Onsets are rounded to a sixteenth of a volume, and the response changes by at most 0.08 per second.
    atol = 0.08 * timing.repetition_time / 32 + 1e-4
    np.testing.assert_allclose(convolve(np.array([onset]), np.ones((1, 1)), timing)[:, 0], expected, atol=atol)


def trials(**changes):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"onset_outcome": random.uniform(4, 9, 50).cumsum(), "missed": False})
    table = table.assign(outcome=random.integers(2, size=50) * 1.0, value=random.random(50))
    return table.assign(prediction_error=table["outcome"] - table["value"]).assign(**changes)


def design_of(table, signals):
    modulators, random = {"outcome": signals}, np.random.default_rng(1)
    confounds = pd.DataFrame(random.normal(size=(180, 2)).cumsum(axis=0), columns=["trans_x", "rot_z"])
    contrasts, censored = list_contrasts(modulators, [None]), np.isin(np.arange(180), [0, 70])
    return build_design(
        standardise(table, SIGNALS)[0], modulators, contrasts, Timing(180, 2.0), confounds, censored, 128
    )


def test_z_scores_are_within_condition_and_skip_missing_values():
    table = pd.DataFrame(
        {"condition": list("aabbab"), "value": [1, 3, 10, 30, np.nan, 20], "flat": 0.7 + 1e-12 * np.arange(6)}
    )
    scored, scales = standardise(table, ["value", "flat"])
    np.testing.assert_allclose(scored["value_z"], [-(0.5**0.5), 0.5**0.5, -1, 1, np.nan, 0])
    assert scored["flat_z"].isna().all()
    assert scales.query("signal == 'value'")[["mean", "trials"]].to_numpy().tolist() == [[2, 2], [20, 3]]


def test_design_ignores_a_modulators_offset_and_order():
    plain = design_of(trials(), ["outcome", "value"]).table
    other = design_of(trials(value=lambda table: table["value"] + 100), ["value", "outcome"]).table
    pd.testing.assert_frame_equal(other[plain.columns], plain, atol=1e-10)


def test_vif_equals_statsmodels_on_the_filtered_design():
    design = design_of(trials(), ["outcome", "prediction_error"])
    removed = design.table.filter(regex="drift|censored|constant")
    rest = design.table.drop(columns=removed.columns)
    filtered = rest - removed.to_numpy() @ np.linalg.lstsq(removed, rest)[0]
    np.testing.assert_allclose(design.vif, [variance_inflation_factor(filtered.to_numpy(), i) for i in range(3)])
    assert design.vif["outcome_x_outcome"] > 2  # the two are correlated, so this is not 1 against 1


def test_missed_trials_have_their_own_regressor():
    table = trials(missed=np.arange(50) == 5)
    design = design_of(table, ["value"]).table
    for name, rows in (("missed_outcome", table[5:6]), ("outcome", table.drop(5))):
        expected = convolve(rows["onset_outcome"].to_numpy(), np.ones((len(rows), 1)), Timing(180, 2.0))
        np.testing.assert_allclose(design[name], expected[:, 0])


def test_dependent_and_flat_modulators_have_no_contrast():
    design = design_of(trials(), SIGNALS)
    assert list(design.weights) == ["outcomeOnset"]
    assert "outcome_x_outcome, outcome_x_value, outcome_x_prediction_error are" in design.inestimable["value"]
    assert np.isinf(design.vif["outcome_x_value"])
    assert "does not vary" in design_of(trials(value=0.5), ["value"]).inestimable["value"]


def test_contrast_labels():
    contrasts = list_contrasts({"cue": ["value"], "outcome": ["prediction_error", "value"]}, ["CS+", "big loss"])
    assert [contrast.label for contrast in contrasts[1:4]] == [
        "valueBigLossCue",
        "predictionErrorCSPlus",
        "predictionErrorBigLoss",
    ]
    assert [contrast.label for contrast in contrasts[-2:]] == ["cueOnset", "outcomeOnset"]
    assert contrasts[3].measure == "prediction_error_big_loss"


def test_default_modulators():
    at_outcome = ("outcome", "prediction_error", "associability")
    assert choose_modulators(None, ["cue", "outcome"], MODELS["hybrid"]) == {"cue": ("value",), "outcome": at_outcome}
    assert choose_modulators(None, ["trial"], MODELS["hybrid"]) == {"trial": at_outcome}
    assert choose_modulators(None, ["cue", "outcome", "press"], MODELS["rw"]) == {
        "cue": ("choice_probability",),
        "outcome": at_outcome[:2],
        "press": (),
    }
