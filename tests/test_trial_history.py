import numpy as np
import pandas as pd
import pytest

import bidsrl
from bidsrl.pipeline.trial_history import History

N = np.nan


def trials_of(choices, outcomes, **columns):
    table = pd.DataFrame({"participant_id": "sub-01", "choice": list(choices), "outcome": outcomes} | columns)
    return table.assign(missed=table["choice"] == "-", choice=table["choice"].mask(table["choice"] == "-"))


def test_lags_pass_over_misses_and_stop_at_a_block_that_comes_back():
    history = History(trials_of("aa-bbaab", [1, 0, N, 1, 1, 0, 1, 0], block=list("11112211")))
    np.testing.assert_equal(history.switch().to_numpy(), [N, 0, 1, N, 1, N, 1])
    np.testing.assert_equal(history.lag(history.better(), 2).to_numpy(), [N, N, 1, N, N, N, N])
    assert history.trial().tolist() == list(range(1, 9))


def test_lags_equal_a_search_back_through_interleaved_pairs():
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([["sub-1", "sub-2"], ["1", "2"], ["1", "2"], range(40)])
    trials = index.to_frame(index=False, name=["participant_id", "session", "block", "number"])
    pairs = [random.permutation(list(pair)) for pair in random.choice(["ab", "cd", "ac"], len(trials))]
    trials[["option_1", "option_2"]] = pairs
    trials["condition"], trials["missed"] = (
        random.choice(["gain", "loss"], len(trials)),
        random.random(len(trials)) < 0.1,
    )
    last, expected = {}, []
    for row in trials[~trials["missed"]].itertuples():
        key = row.participant_id, row.session, row.block, row.condition, frozenset([row.option_1, row.option_2])
        expected.append(last.get(key, N))
        last[key] = row.number
    np.testing.assert_equal(History(trials).lag(trials["number"], 1).to_numpy(), expected)


def test_the_better_outcome_is_judged_within_its_condition():
    outcomes, conditions = [20, 70, -30, -80, 80, 30], ["gain", "gain", "loss", "loss", "gain", "gain"]
    trials = trials_of("aaaaaa", outcomes, condition=conditions, block=list("112233"))
    assert History(trials).better().tolist() == [0, 1, 1, 0, 1, 0]
    with pytest.raises(bidsrl.InputError, match="Name the `condition`"):
        History(trials.drop(columns="condition")).better()
    one_small_block = trials_of("a" * 10, [0, 100] * 4 + [0, 10], block=list("1122334455"))
    with pytest.raises(bidsrl.InputError, match="differ in their range"):
        History(one_small_block).better()


def test_surprise_is_carried_until_the_option_is_chosen_again():
    # The trials favour a, b, b, a, a, b. Before each, a's share is ½, 1, ½, ⅓, ½, ⅗.
    history = History(trials_of("aabbab", [1, 0, 1, 0, 1, 1]))
    np.testing.assert_allclose(history.surprise(history.better()), [N, 1 / 2, N, 1 / 2, 1, 2 / 3])
