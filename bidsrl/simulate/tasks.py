"""The tasks of Brown et al. 2018 and Homan et al. 2019, played by simulated participants."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.models.evaluate import evaluate
from bidsrl.models.sample import sample_choices, sample_responses
from bidsrl.simulate.derivatives import AMYGDALA, CINGULATE, INSULA, STRIATUM, Coding, Planted

Random = np.random.Generator


@dataclass(frozen=True)
class Task:
    name: str
    participants: int
    cohorts: dict[str, int]  # the further ones, and their sizes
    # (whether each participant has PTSD, by ID) -> their true parameters
    draw_parameters: Callable[[pd.Series, Random], pd.DataFrame]
    # (parameters) -> the rows of the events files, with participant_id and run
    play: Callable[[pd.DataFrame, Random], pd.DataFrame]
    study: dict[str, Any]
    coding: Coding


def _scatter(centres: pd.DataFrame, rates: list[str], random: Random) -> pd.DataFrame:
    """A table of parameters around the centres: rates vary in their logit, and the others in their log."""
    noise = random.normal(size=centres.shape)
    values = centres * np.exp(0.2 * noise)
    values[rates] = special.expit(special.logit(centres[rates]) + 0.5 * noise[:, centres.columns.get_indexer(rates)])
    return values.rename_axis(columns="parameter").stack().reset_index(name="estimate")


BROWN_NAMES = ["learning_rate", "associability_weight", "decay", "sensitivity", "inverse_temperature"]
# By condition and diagnosis. Gains follow rw_decay, which is this model with no associability weight.
# These are the paper's means, with two changes. Its patients' weight in losses, 0.540, is only 2.5 standard errors
# above the controls' in 68 people, so a study would usually miss that. And its sensitivity in gains, 3.1, is left to
# the inverse temperature, because the model that is fitted holds the sensitivity at 1.
BROWN_MEANS = {
    ("gain", False): [0.10, 0.0, 0.885, 1.0, 12.7],
    ("gain", True): [0.10, 0.0, 0.885, 1.0, 14.4],
    ("loss", False): [0.708, 0.246, 0.857, 1.06, 4.35],
    ("loss", True): [0.672, 0.90, 0.883, 1.06, 5.05],
}
BLOCKS, LONGEST_BLOCK, MOST_TRIALS = 14, 25, 70
SLOWING = 0.2  # seconds of response time per unit of associability


def _brown_parameters(patients: pd.Series, random: Random) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([patients.index, ["gain", "loss"]], names=["participant_id", "condition"])
    centres = [BROWN_MEANS[condition, patients[person]] for person, condition in index]
    return _scatter(pd.DataFrame(centres, index, BROWN_NAMES), BROWN_NAMES[:3], random)


def _play_brown(parameters: pd.DataFrame, random: Random) -> pd.DataFrame:
    """Everyone plays long blocks, which are then cut where the task's rules would have ended them."""
    levels = [parameters["participant_id"].unique(), range(1, BLOCKS + 1), range(LONGEST_BLOCK)]
    trials = pd.MultiIndex.from_product(levels, names=["participant_id", "block", "trial"]).to_frame(index=False)
    gain = (trials["block"] % 2 == 1).to_numpy()
    better, worse = (trials["block"].map(f"shape{{}}{letter}".format).to_numpy() for letter in "ab")
    on_left = random.random(len(trials)) < 0.5
    trials = trials.assign(
        condition=np.where(gain, "gain", "loss"),
        option_1=np.where(on_left, better, worse),
        option_2=np.where(on_left, worse, better),
    )
    small = random.choice([20, 25, 30], len(trials) // LONGEST_BLOCK).repeat(LONGEST_BLOCK)[:, None]
    left_wins = (random.random(len(trials)) < 0.75) == on_left
    wins = np.column_stack([left_wins, ~left_wins])
    payoffs = np.where(gain[:, None], small + 50 * wins, -small - 50 * ~wins)
    trials = sample_choices(trials, payoffs, "associability", parameters, random, outcome_scale=100)
    trials["associability"] = evaluate(trials, "associability", parameters, 100)["associability"]
    trials["correct"] = trials["choice"] == better
    sessions = [_time_brown(_stop_brown(own), random) for _, own in trials.groupby("participant_id")]
    return pd.concat(sessions, ignore_index=True).drop(columns=["trial", "correct", "associability"])


def _stop_brown(trials: pd.DataFrame) -> pd.DataFrame:
    """A block ends at 7 correct in the last 10; a condition, at 25 correct and 25 incorrect, or 70 trials."""
    blocks = []
    for number, block in trials.groupby("block"):
        learned = (block["correct"].rolling(10).sum() >= 7) & (block["trial"] >= (14 if number == 1 else 9))
        blocks.append(block[learned.cumsum() - learned == 0])
    played = pd.concat(blocks)
    by_condition = played.groupby("condition")
    earlier = by_condition.cumcount()
    correct = by_condition["correct"].cumsum() - played["correct"]
    return played[((correct < 25) | (earlier - correct < 25)) & (earlier < MOST_TRIALS)]


def _time_brown(trials: pd.DataFrame, random: Random) -> pd.DataFrame:
    """Two runs, with about one trial in fifty missed."""
    trials = trials.loc[trials.index.repeat(1 + (random.random(len(trials)) < 0.02))]
    missed = trials.index.duplicated(keep="last")
    trials = trials.reset_index(drop=True)
    n = len(trials)
    response_time = np.where(missed, 2.5, random.lognormal(-0.3, 0.25, n) + SLOWING * trials["associability"])
    to_outcome = response_time + random.uniform(2, 4, n)
    length = pd.Series(to_outcome + 2 + random.uniform(1, 3, n))
    run = 1 + (trials["block"] > trials["block"].iloc[n // 2])
    onset = 6 + length.groupby(run).cumsum() - length
    timed = trials.assign(run=run, onset=onset, duration=to_outcome, outcome_onset=onset + to_outcome)
    timed["response_time"] = response_time
    for name in ("choice", "outcome", "response_time"):
        timed[name] = timed[name].mask(missed)
    return timed


HOMAN_MEANS = {
    "learning_rate": 0.35,
    "associability_weight": 0.2,
    "initial_associability": 0.7,
    "value_slope": 0.9,
    "associability_slope": 0.8,
    "intercept": 0.1,
    "noise": 0.15,
}


def _homan_parameters(patients: pd.Series, random: Random) -> pd.DataFrame:
    centres = pd.DataFrame(HOMAN_MEANS, patients.index)
    centres.loc[patients, "associability_weight"] = 0.55
    return _scatter(centres, list(HOMAN_MEANS)[:3], random)


def _play_homan(parameters: pd.DataFrame, random: Random) -> pd.DataFrame:
    sessions = []
    for participant in parameters["participant_id"].unique():
        kinds = _shuffle([], ["A"] * 12 + ["B"] * 12 + ["A+"] * 6, ["B+"], random)
        kinds = _shuffle(kinds, ["A"] * 16 + ["B"] * 16 + ["B+"] * 6, [], random)
        onset = 8.0 + 16 * np.arange(len(kinds))
        columns = {"onset": onset, "duration": 4.0, "outcome_onset": onset + 4, "cue": [kind[0] for kind in kinds]}
        columns |= {"outcome": [len(kind) - 1 for kind in kinds], "stage": ["acquisition"] * 30 + ["reversal"] * 39}
        sessions.append(pd.DataFrame({"participant_id": participant, "run": 1} | columns))
    trials = sample_responses(pd.concat(sessions, ignore_index=True), "hybrid", parameters, random)
    # As in the real data, the response on a reinforced trial holds the reaction to the shock.
    return trials.assign(response=trials["response"] + trials["outcome"])


def _shuffle(before: list[str], kinds: list[str], after: list[str], random: Random) -> list[str]:
    """An order with no two shocks in a row, and no three trials of a kind."""
    while True:
        order = np.array([*before, *random.permutation(kinds), *after])
        shock, same = np.char.endswith(order, "+"), order[1:] == order[:-1]
        if not (shock[1:] & shock[:-1]).any() and not (same[1:] & same[:-1]).any():
            return order.tolist()


TASKS = {
    "brown": Task(
        name="learning",
        participants=68,
        cohorts={"comparison": 20, "reference": 23},
        draw_parameters=_brown_parameters,
        play=_play_brown,
        study={"model": {"name": "associability", "outcome_scale": 100}},
        coding=Coding(
            [
                # Patients' associability swings more widely, so a larger response per SD need not be one per unit.
                Planted("associabilityLoss", AMYGDALA, 4.0, 4.5, per_unit=True),
                Planted("associabilityLoss", INSULA, 4.0, 4.5, per_unit=True),
                Planted("predictionErrorLoss", STRIATUM, 2.5),
            ],
            sign=1,
        ),
    ),
    "homan": Task(
        name="reversal",
        participants=54,
        cohorts={"reference": 23},
        draw_parameters=_homan_parameters,
        play=_play_homan,
        study={"model": {"name": "hybrid"}},
        coding=Coding(
            [
                Planted("value", AMYGDALA, 3.5, 2.0),
                Planted("value", CINGULATE, 2.5),
                Planted("associability", STRIATUM, 3.5, 2.0),
                Planted("predictionError", STRIATUM, 3.0),
                Planted("cueOnset", AMYGDALA, 3.0),
            ],
            sign=-1,
        ),
    ),
}
