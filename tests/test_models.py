from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plain_models import choice_signals, pavlovian_signals

import bidsrl
from bidsrl.models.evaluate import per_learner
from bidsrl.models.registry import BUILT_IN
from bidsrl.models.sample import Replay, sample_choices

RW = {"learning_rate": 0.3, "inverse_temperature": 4.0}
DECAY = RW | {"decay": 0.8, "sensitivity": 1.7}
CHOICE = {
    "rw": RW | {"initial_value": 0.2},
    "rw_dual": {"learning_rate_positive": 0.6, "learning_rate_negative": 0.1, "inverse_temperature": 2.0},
    "rw_decay": DECAY,
    "associability": DECAY | {"associability_weight": 0.9},
    "kalman": {"volatility": 0.3, "inverse_temperature": 3.0},
    "go_nogo": RW | {"go_bias": 0.4, "pavlovian_bias": 1.2},
}
EXTRAS = {"lapse": 0.1, "perseveration": 0.5, "side_bias": -0.3, "counterfactual_weight": 0.4}
EXTRAS |= {"reward_sensitivity": 1.3, "punishment_sensitivity": 0.6}
RESPONSE = {"learning_rate": 0.4, "intercept": 0.1, "noise": 0.6}
HYBRID = RESPONSE | {"associability_weight": 0.3, "initial_associability": 0.6}
PAVLOVIAN = {
    "pavlovian_rw": RESPONSE | {"value_slope": 0.9},
    "hybrid_value": HYBRID | {"value_slope": 0.9},
    "hybrid_associability": HYBRID | {"associability_slope": -0.5},
    "hybrid": HYBRID | {"value_slope": 0.9, "associability_slope": 0.5},
}
VARIANTS = {"initial_value": 0.2, "reversal_scale": 2.8, "habituation_slope": -0.1}


def messy_trials(seed):
    """Interleaved people, sessions and conditions; blocks of any length, whose labels come back."""
    random, n = np.random.default_rng(seed), 400
    offered = random.permuted(np.tile(list("abcd"), (n, 1)), axis=1)
    return pd.DataFrame(
        {
            "participant_id": random.choice(["sub-10", "sub-2", "sub-1"], n),
            "session": np.where(np.arange(n) < 250, "pre", "post"),
            "condition": random.choice(["gain", "loss"], n),
            "block": (random.random(n) < 0.02).cumsum() % 2,
            "option_1": offered[:, 0],
            "option_2": offered[:, 1],
            "option_3": np.where(random.random(n) < 0.5, offered[:, 2], None),
            "choice": np.where(random.random(n) < 0.1, None, offered[np.arange(n), random.integers(2, size=n)]),
            "outcome": random.choice([-80, -20, 0, 25, 70, np.nan], n, p=[0.19] * 5 + [0.05]),
        },
        index=random.integers(50, size=n),
    )


def assert_signals_equal(trials, model, parameters):
    plain = pavlovian_signals if model in PAVLOVIAN else choice_signals
    actual, expected = bidsrl.evaluate(trials, model, parameters), plain(trials, model, parameters)
    names = [name for name in BUILT_IN[model].signals if name != "outcome"]
    names += ["log_likelihood", "predicted_response"][: 1 + (model in PAVLOVIAN)]
    # The same arithmetic in double precision: only rounding may differ.
    np.testing.assert_allclose(actual[names], expected[names], rtol=0, atol=1e-12)


def trials_for(model, seed):
    random, trials = np.random.default_rng(seed), messy_trials(seed)
    if model == "go_nogo":
        action = np.where(trials["choice"] == trials["option_1"], "go", "nogo")
        return trials.assign(cue=trials["option_2"], choice=trials["choice"].where(trials["choice"].isna(), action))
    if model in CHOICE:
        return trials
    response = np.where(random.random(400) < 0.2, np.nan, random.random(400))
    trials = trials.assign(cue=trials["option_1"], outcome=random.integers(2, size=400), response=response)
    return trials.assign(stage=random.choice(["acquisition", "reversal"], 400))


@pytest.mark.parametrize("model", CHOICE)
@pytest.mark.parametrize("left_out", [["option_1", "option_2", "option_3"], ["block", "condition", "session"]])
def test_choice_models_equal_plain_loops(model, left_out):
    assert_signals_equal(trials_for(model, len(left_out[0])).drop(columns=left_out), model, CHOICE[model])


@pytest.mark.parametrize("model", CHOICE)
def test_every_extra_works_with_every_choice_model(model):
    assert_signals_equal(trials_for(model, 0), model, CHOICE[model] | EXTRAS)


def test_a_shown_forgone_outcome_is_learned_from():
    trials = messy_trials(0).assign(forgone_outcome=np.random.default_rng(0).choice([-20, 70], 400))
    assert_signals_equal(trials, "rw", RW | {"counterfactual_weight": 1.0})


@pytest.mark.parametrize("model", PAVLOVIAN)
@pytest.mark.parametrize("variants", [{}, VARIANTS], ids=["plain", "variants"])
def test_pavlovian_models_equal_plain_loops(model, variants):
    assert_signals_equal(trials_for(model, 1), model, PAVLOVIAN[model] | variants)


def test_every_model_and_parameter_has_a_plain_loop():
    assert set(BUILT_IN) == {*CHOICE, *PAVLOVIAN}
    optional = {name for model in BUILT_IN.values() for name, one in model.parameters.items() if one.optional}
    assert optional <= {*EXTRAS, *VARIANTS}


@pytest.mark.parametrize("model", ["go_nogo", "kalman"])
def test_a_replay_keeps_the_trials_and_follows_the_model(model):
    trials = pd.concat([trials_for(model, seed).assign(session=seed) for seed in range(15)], ignore_index=True)
    trials = trials.drop(columns=["option_1", "option_2", "option_3"] if model == "go_nogo" else [])
    replay, parameters = Replay(trials, BUILT_IN[model]), CHOICE[model] | EXTRAS
    replayed = replay.table(per_learner(replay.model, replay.lanes, parameters), np.random.default_rng(0))
    assert replayed["choice"].isna().equals(trials["choice"].isna())
    assert set(replayed["outcome"].dropna()) >= set(trials["outcome"].dropna())
    p = bidsrl.evaluate(replayed, model, parameters, outcome_scale=80)["first_option_probability"].dropna()
    surprise = (replayed["choice"] == replayed.get("option_1", "go"))[p.index] - p
    for weight in (1, p - p.mean()):
        assert abs((weight * surprise).sum()) < 3 * np.sqrt((weight**2 * p * (1 - p)).sum())


def test_an_unchosen_option_pays_what_it_paid_nearby():
    trials = pd.DataFrame({"participant_id": 1, "choice": ["a", "b"] * 20, "outcome": [1, 0] * 10 + [0, 1] * 10})
    payoffs = Replay(trials, BUILT_IN["rw"]).payoffs(np.random.default_rng(0))
    assert payoffs[:12].tolist() == [[1, 0]] * 12
    assert payoffs[-12:].tolist() == [[0, 1]] * 12


def test_rw_by_hand():
    trials = pd.DataFrame({"participant_id": 1, "choice": ["a", None, "a", "b"], "outcome": [10, 99, 0, 10]})
    signals = bidsrl.evaluate(trials, "rw", {"learning_rate": 0.5, "inverse_temperature": 2})
    np.testing.assert_allclose(signals["value"], [0, np.nan, 0.5, 0])
    np.testing.assert_allclose(signals["prediction_error"], [1, np.nan, -0.5, 1])
    np.testing.assert_allclose(signals["choice_probability"], [0.5, np.nan, 0.7310586, 0.3775407], rtol=1e-6)


def test_signals_do_not_depend_on_the_outcomes_units():
    trials = messy_trials(2).replace({"outcome": {25: 40}})  # 40 is the midpoint of the magnitudes
    cents, dollars = (
        bidsrl.evaluate(trials.assign(outcome=trials["outcome"] * unit), "associability", CHOICE["associability"])
        for unit in (1, 0.01)
    )
    pd.testing.assert_frame_equal(cents.drop(columns="outcome"), dollars.drop(columns="outcome"), atol=1e-12)


def test_sampled_choices_follow_the_models_probabilities():
    random = np.random.default_rng(0)
    trials = pd.DataFrame({"participant_id": np.repeat(range(400), 20), "option_1": "b", "option_2": "a"})
    payoffs = (random.random((len(trials), 2)) < [0.2, 0.8]) * 1.0
    sampled = sample_choices(trials, payoffs, "rw", RW, random, outcome_scale=1)
    chose_a = sampled["choice"] == "a"
    np.testing.assert_array_equal(sampled["outcome"], payoffs[np.arange(len(trials)), chose_a * 1])
    chosen = choice_signals(sampled, "rw", RW)["choice_probability"]
    p = chosen.where(chose_a, 1 - chosen)
    assert p.mean() > 0.7
    assert abs((chose_a - p).sum()) < 3 * np.sqrt((p * (1 - p)).sum())


@pytest.mark.parametrize(
    ("change", "model", "parameters", "message"),
    [
        ({}, "rww", RW, "Did you mean 'rw'"),
        ({}, "rw", {"learning_rat": 0.3}, "Did you mean 'learning_rate'"),
        ({}, "rw", {"learning_rate": 0.3}, "lacks inverse_temperature"),
        ({}, "rw", RW | {"learning_rate": 1.5}, "from 0 to 1"),
        ({}, "pavlovian_rw", RESPONSE, "needs a column 'cue'"),
        ({"choice": "z"}, "rw", RW, "not one of the options"),
        ({"outcome": "win"}, "rw", RW, "not always a number"),
        ({"outcome": 0}, "rw", RW, "Every outcome is 0"),
        ({}, "rw+laps", RW, "Did you mean 'lapse'"),
        ({"cue": "x"}, "go_nogo", CHOICE["go_nogo"], "Use go and nogo"),
        ({"condition": None}, "rw", RW, "no condition"),
    ],
)
def test_bad_input_is_refused(change, model, parameters, message):
    with pytest.raises(bidsrl.InputError, match=message):
        bidsrl.evaluate(messy_trials(0).assign(**change), model, parameters)


def test_a_users_model_cannot_mix_participants():
    def relative(p, state, trial):
        return p["inverse_temperature"] * state["value"] / (1 + abs(state["value"]).max())

    model, trials = replace(BUILT_IN["rw"], name="mine", predict=relative, vectorised=False), messy_trials(0)
    own = (trials["participant_id"] == "sub-2").to_numpy()
    alone, together = (bidsrl.evaluate(table, model, RW, outcome_scale=80) for table in (trials[own], trials))
    np.testing.assert_allclose(alone["log_likelihood"], together["log_likelihood"][own], atol=1e-12)
    with pytest.raises(bidsrl.InputError, match="likelihood of mine is not a number"):
        bidsrl.evaluate(
            trials, replace(model, predict=lambda p, state, trial: state["value"] / state["value"].sum()), RW
        )
