import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import REFERENCE, read_json, read_tsv

from bidsrl import InputError
from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing, canonical_response, convolve, cosine_drifts, response_basis
from bidsrl.design.defaults import default_modulators
from bidsrl.design.estimation import plan_estimation
from bidsrl.design.matrix import build_design, mark_shifted, pooled_vif, task_columns
from bidsrl.design.modulators import describe_signals, heights_of, rescale
from bidsrl.design.task import Event, Task
from bidsrl.models.registry import MODELS

SIGNALS = ["outcome", "value", "prediction_error"]


def test_response_equals_spm():
    for case in read_json(REFERENCE / "design/hrf/expected.json")["hrf"]:
        expected = [case[name] for name in ("canonical", "time_derivative", "dispersion_derivative")]
        np.testing.assert_allclose(response_basis(case["dt"], 2).T, expected, rtol=0, atol=1e-8)
        np.testing.assert_allclose(canonical_response(case["tr"]), case["hrf_at_tr"], rtol=0, atol=1e-8)


def test_filter_equals_spm():
    for case in read_json(REFERENCE / "design/dct/expected.json")["dct"]:
        drifts = cosine_drifts(Timing(case["n_scans"], case["tr"]), case["cutoff_s"])
        np.testing.assert_allclose(drifts.T, np.reshape(case["columns"], (-1, case["n_scans"])), rtol=0, atol=1e-8)


@pytest.mark.parametrize("file", sorted(REFERENCE.glob("design/*/events.tsv")), ids=lambda file: file.parent.name)
def test_columns_and_their_names_equal_spm(file):
    case, events, columns = read_json(file.with_name("expected.json")), read_tsv(file), {}
    derivatives = ("time", "dispersion")[: case["n_basis_functions"] - 1]
    for condition in case["conditions"]:
        name, signals = condition["name"], condition["modulators"]
        rows = events[events["trial_type"] == name].assign(missed=False).rename(columns={"onset": f"onset_{name}"})
        task = Task((event(name, signals, "duration"),), "raw", condition["orthogonalise"], derivatives)
        columns |= task_columns(task, rows, heights_of(rows, signals, "raw"), Timing(case["n_scans"], case["tr"]))
    expected = read_tsv(file.with_name("expected_design.tsv")).drop(columns="constant")
    pd.testing.assert_frame_equal(pd.DataFrame(columns), expected, rtol=0, atol=1e-8)


def event(name, signals=(), *rest, **named):
    return Event(name, {signal: signal for signal in signals}, *rest, **named)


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


def design_of(table, signals, split=(), **settings):
    task, random, timing = (
        Task((event("outcome", signals, split=split),), **settings),
        np.random.default_rng(1),
        Timing(180, 2.0),
    )
    confounds = pd.DataFrame(random.normal(size=(180, 2)).cumsum(axis=0), columns=["trans_x", "rot_z"])
    columns = task_columns(task, table, heights_of(table, signals, task.scale), timing)
    return build_design(columns, timing, confounds, np.isin(np.arange(180), [0, 70]), 128)


def contrasts_of(table, signals, named=None, split=(), **settings):
    task = Task((event("outcome", signals, split=split),), **settings)
    return {contrast.label: contrast for contrast in list_contrasts(task, table, named or {})}


def test_modulators_are_scaled_within_condition_and_a_missing_value_counts_as_average():
    table = pd.DataFrame({"condition": list("aabbabb"), "value": [1, 3, 10, 30, np.nan, 20, 99]})
    table = table.assign(flat=0.7 + 1e-12 * np.arange(7), missed=np.arange(7) == 6)
    np.testing.assert_allclose(rescale(table, ["value"])["value"], [-(0.5**0.5), 0.5**0.5, -1, 1, np.nan, 0, np.nan])
    assert rescale(table, ["flat"])["flat"].isna().all()
    assert heights_of(table, ["value"], "centred")["value"][:6].tolist() == [-1, 1, -10, 10, 0, 0]
    assert heights_of(table, ["value"], "raw")["value"][:6].tolist() == [1, 3, 10, 30, 2, 20]
    assert describe_signals(table, ["value"])[["mean", "trials"]].to_numpy().tolist() == [[2, 2], [20, 3]]


def test_design_ignores_a_modulators_offset_and_unless_orthogonalised_its_order():
    shifted, order = trials(value=lambda table: table["value"] + 100), ["outcome", "prediction_error"]
    plain = design_of(trials(), ["outcome", "value"]).table
    pd.testing.assert_frame_equal(design_of(shifted, ["value", "outcome"]).table[plain.columns], plain, atol=1e-10)
    one, other = (design_of(trials(), signals, orthogonalise=True).task for signals in (order, order[::-1]))
    assert one["outcome_x_outcome"].corr(other["outcome_x_outcome"]) < 0.7
    np.testing.assert_allclose(np.triu(one.T @ one, 1), 0, atol=1e-10)


def test_vif_equals_statsmodels_on_the_filtered_design():
    design = design_of(trials(), ["outcome", "prediction_error"])
    removed = design.table.filter(regex="drift|censored|constant")
    rest = design.table.drop(columns=removed.columns)
    filtered = rest - removed.to_numpy() @ np.linalg.lstsq(removed, rest)[0]
    np.testing.assert_allclose(design.vif, [variance_inflation_factor(filtered.to_numpy(), i) for i in range(3)])
    assert design.vif["outcome_x_outcome"] > 2  # the two are correlated, so this is not 1 against 1
    np.testing.assert_allclose(design.correlations, np.corrcoef(filtered.T)[:3])
    products, rows = (filtered.T @ filtered).to_numpy(), np.eye(design.table.shape[1])
    assert design.contrast_vif(rows[1]) == pytest.approx(design.vif.iloc[1])
    for weights in (rows[1] - rows[2], rows[1] + rows[2]):
        own = weights[:5]
        expected = own @ np.linalg.inv(products) @ own / (own**2 / np.diag(products)).sum()
        assert design.contrast_vif(weights) == pytest.approx(expected)


def test_missed_trials_have_their_own_regressor():
    table = trials(missed=np.arange(50) == 5)
    design = design_of(table, ["value"]).table
    for name, rows in (("missed_outcome", table[5:6]), ("outcome", table.drop(5))):
        expected = convolve(rows["onset_outcome"].to_numpy(), np.ones((len(rows), 1)), Timing(180, 2.0))
        np.testing.assert_allclose(design[name], expected[:, 0])


def test_dependent_and_flat_modulators_have_no_contrast():
    contrasts = contrasts_of(trials(), SIGNALS)

    def why(label, design):
        return plan_estimation(contrasts[label], {"run": design}).left_out.get("run")

    design = design_of(trials(), SIGNALS)
    assert why("outcomeOnset", design) is None
    assert "outcome_x_outcome, outcome_x_value, outcome_x_prediction_error are" in why("value", design)
    assert np.isinf(design.vif["outcome_x_value"])
    assert "does not vary" in why("value", design_of(trials(value=0.5), ["value"]))
    assert "does not vary" in why("predictionError", design_of(trials(), SIGNALS, orthogonalise=True))


def test_contrast_labels():
    table = trials(condition=["CS+", "big loss"] * 25, side=["L"] * 25 + ["R"] * 25)
    task = Task((event("cue", ["value"]), event("outcome", ["prediction_error", "value"], split=("side",))))
    contrasts = list_contrasts(task, table, {})
    labels = [contrast.label for contrast in contrasts]
    assert labels[1:4] == ["valueBigLossCue", "predictionErrorCSPlusL", "predictionErrorCSPlusR"]
    assert labels[-4:] == ["cueOnset", "outcomeOnset", "outcomeOnsetL", "outcomeOnsetR"]
    assert contrasts[4].measure == "prediction_error_big_loss_L"


def weights_in(design, contrast):
    own = plan_estimation(contrast, {"run": design}).weights["run"]
    return [{name: weight for name, weight in zip(design.table, row, strict=True) if weight} for row in own.values()]


def test_a_name_that_leaves_a_level_out_is_the_mean_over_it():
    table, split = trials(cue=list("AB") * 25, stage=["early"] * 20 + ["late"] * 30), ("cue", "stage")
    named = {
        "a_over_b": ["outcome_A - outcome_B"],
        "early": ["2 * (outcome_x_value_A_early - outcome_x_value_B_early) / 4"],
        "any": [
            "outcome_A_early - outcome_A_late",
            "outcome_A_late - outcome_B_late",
            "outcome_B_late - outcome_A_early",
        ],
    }
    contrasts, design = contrasts_of(table, ["value"], named, split), design_of(table, ["value"], split)
    assert weights_in(design, contrasts["aOverB"]) == [
        {"outcome_A_early": 0.5, "outcome_A_late": 0.5, "outcome_B_early": -0.5, "outcome_B_late": -0.5}
    ]
    assert weights_in(design, contrasts["early"]) == [{"outcome_x_value_A_early": 0.5, "outcome_x_value_B_early": -0.5}]
    assert len(weights_in(design, contrasts["any"])) == 2  # the third row follows from the others


def test_a_contrast_uses_the_runs_that_have_all_of_it_or_else_each_terms_own():
    table = trials(condition=["gain", "loss"] * 25)
    contrast = contrasts_of(table, [], {"valence": ["outcome_loss - outcome_gain"]})["valence"]
    runs = {name: design_of(rows, []) for name, rows in table.groupby("condition")}
    apart = plan_estimation(contrast, runs)
    assert (apart.possible, list(apart.weights), apart.combination.tolist()) == (True, ["gain", "loss"], [[1, -1]])
    together = plan_estimation(contrast, runs | {"both": design_of(table, [])})
    assert (list(together.weights), list(together.left_out)) == (["both"], ["gain", "loss"])
    assert not plan_estimation(contrast, {"gain": runs["gain"]}).possible


def test_sessions_apart_give_each_contrast_for_each_session_unless_it_names_them():
    named = {"twice": ["2 * outcome"], "change": ["outcome_ses_post - outcome_ses_pre"]}
    contrasts = contrasts_of(trials(session=["pre"] * 25 + ["post"] * 25), ["value"], named, sessions_apart=True)
    assert list(contrasts) == [
        f"{name}Ses{session}" for name in ("value", "outcomeOnset", "twice") for session in ("Post", "Pre")
    ] + ["change"]
    assert [regressor.name for regressor in contrasts["twiceSesPre"].regressors] == ["outcome_ses_pre"]


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"c": ["outcome_x_valu"]}, "Did you mean 'outcome_x_value'"),
        ({"c": ["outcome_1 - outcome_0"]}, "the levels of two columns"),
        ({"c": ["outcome * outcome"]}, "not a weighted sum"),
        ({"c": ["outcome - outcome"]}, "not a weighted sum"),
        ({"outcome_onset": ["outcome"]}, "Two contrasts would be named"),
    ],
)
def test_doubtful_contrasts_are_refused(named, message):
    table = trials(won=list("01") * 25, right=list("00011") * 10)
    with pytest.raises(InputError, match=message):
        contrasts_of(table, ["value"], named, ("won", "right"))


def test_a_run_with_few_trials_counts_for_little_in_the_vif():
    table = trials()
    few = table[:3].assign(value=[0.9, 0.91, 0.92])
    designs = [design_of(rows, ["value"], scale="raw") for rows in (table.assign(value=table["value"] - 0.5), few)]
    assert designs[1].vif["outcome_x_value"] > 100
    columns = [design.filtered for design in designs]
    precision = sum(1 / np.linalg.inv(one.T @ one)[1, 1] for one in columns)
    expected = sum(one["outcome_x_value"] @ one["outcome_x_value"] for one in columns) / precision
    assert pooled_vif(designs)["outcome_x_value"] == pytest.approx(expected)
    assert expected < 5


def test_default_modulators():
    at_outcome = ["prediction_error", "associability"]
    assert default_modulators(["cue", "outcome"], MODELS["hybrid"]) == {"cue": ["value"], "outcome": at_outcome}
    assert default_modulators(["trial"], MODELS["hybrid"]) == {"trial": at_outcome}
    expected = {"cue": ["choice_probability"], "outcome": at_outcome[:1]}
    assert default_modulators(["cue", "outcome", "press"], MODELS["rw"]) == expected


def test_a_modulator_that_is_flat_in_one_run_is_dropped_for_that_run_alone():
    table = trials(run=[1] * 25 + [2] * 25)
    table["value"] = table["value"].where(table["run"] == 1, 0.05 + 1e-13 * table["value"])
    task, timing = Task((event("outcome", ["value"]),)), Timing(180, 2.0)
    designs = {
        run: build_design(
            task_columns(task, rows, heights_of(table, ["value"], "z"), timing),
            timing,
            pd.DataFrame(),
            np.zeros(180, bool),
            128,
        )
        for run, rows in table.groupby("run")
    }
    estimation = plan_estimation(contrasts_of(table, ["value"])["value"], designs)
    assert list(estimation.weights) == [1]
    assert "does not vary" in estimation.left_out[2]

    # There, the event's column would also take the effect of a value far below the mean.
    event_contrast = contrasts_of(table, ["value"])["outcomeOnset"]
    for scale, flat, runs in (("z", 0.05, [1]), ("raw", 0, [1, 2])):
        own = table.assign(value=table["value"].where(table["run"] == 1, flat))
        marked = mark_shifted(task, own, heights_of(own, ["value"], scale), designs)
        assert list(plan_estimation(event_contrast, marked).weights) == runs


@pytest.mark.parametrize(("confound", "drifts"), [("cosine00", 0), ("a_comp_cor_00", 5)])
def test_only_a_runs_own_cosines_replace_the_filter(confound, drifts):
    design = build_design({}, Timing(180, 2.0), pd.DataFrame({confound: np.arange(180.0)}), np.zeros(180, bool), 128)
    assert len(design.removed.filter(like="drift_").columns) == drifts
