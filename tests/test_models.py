import numpy as np
import pandas as pd
import pytest
from plain_models import choice_signals, pavlovian_signals

import bidsrl
from bidsrl.models.registry import MODELS
from bidsrl.models.sample import sample_choices

RW = {"learning_rate": 0.3, "inverse_temperature": 4.0}
DECAY = RW | {"decay": 0.8, "sensitivity": 1.7}
CHOICE = {
    "rw": RW | {"initial_value": 0.2},
    "rw_dual": {"learning_rate_positive": 0.6, "learning_rate_negative": 0.1, "inverse_temperature": 2.0},
    "rw_decay": DECAY,
    "associability": DECAY | {"associability_weight": 0.9},
}
RESPONSE = {"learning_rate": 0.4, "value_slope": 0.9, "intercept": 0.1, "noise": 0.6}
PAVLOVIAN = {
    "pavlovian_rw": RESPONSE,
    "hybrid": RESPONSE | {"associability_weight": 0.3, "initial_associability": 0.6, "associability_slope": 0.5},
}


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


def assert_signals_equal(actual, expected, model):
    names = [name for name in expected if name in [*MODELS[model].signals, "log_likelihood", "predicted_response"]]
    assert len(names) >= 4
    # The same arithmetic in double precision: only rounding may differ.
    np.testing.assert_allclose(actual[names], expected[names], rtol=0, atol=1e-12)


@pytest.mark.parametrize("model", CHOICE)
@pytest.mark.parametrize("left_out", [[], ["option_1", "option_2", "option_3"], ["block", "condition", "session"]])
def test_choice_models_equal_plain_loops(model, left_out):
    trials = messy_trials(len(left_out)).drop(columns=left_out)
    assert_signals_equal(
        bidsrl.evaluate(trials, model, CHOICE[model]), choice_signals(trials, model, CHOICE[model]), model
    )


@pytest.mark.parametrize("model", PAVLOVIAN)
def test_pavlovian_models_equal_plain_loops(model):
    random, trials = np.random.default_rng(0), messy_trials(1)
    response = np.where(random.random(400) < 0.2, np.nan, random.random(400))
    trials = trials.assign(cue=trials["option_1"], outcome=random.integers(2, size=400), response=response)
    assert_signals_equal(
        bidsrl.evaluate(trials, model, PAVLOVIAN[model]), pavlovian_signals(trials, PAVLOVIAN[model]), model
    )


def test_every_model_has_a_plain_loop():
    assert set(MODELS) == {*CHOICE, *PAVLOVIAN}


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
        ({"condition": None}, "rw", RW, "no condition"),
    ],
)
def test_bad_input_is_refused(change, model, parameters, message):
    with pytest.raises(bidsrl.InputError, match=message):
        bidsrl.evaluate(messy_trials(0).assign(**change), model, parameters)
