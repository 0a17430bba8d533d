"""The trial sequences that a planned study's people play: a pilot's, cut or repeated to a length."""

import math

import numpy as np
import pandas as pd

from bidsrl.core.problems import Exit, refusal
from bidsrl.models.lanes import conditions_of, visits

SOURCE = "source_run"  # the pilot's run that a run copies


def cast(pilot: pd.DataFrame, people: int, trials: int | None, random: np.random.Generator) -> pd.DataFrame:
    """For participants numbered from 0, the pilot's first sessions in turn. Without `trials`, as long as they were."""
    if "session" in pilot:
        first = pilot.groupby("participant_id")["session"].transform("first")
        pilot = pilot[pilot["session"].eq(first) | first.isna()].drop(columns="session")
    conditions = set(conditions_of(pilot[~pilot["missed"]]))
    sequences = [_resized(own, trials or len(own)) for _, own in pilot.groupby("participant_id")]
    whole = [own for own in sequences if set(conditions_of(own[~own["missed"]])) == conditions]
    if not whole:
        cause = f"Nobody meets every condition in {f'their first {trials} trials' if trials else 'one session'}."
        raise refusal(cause, "Ask for more trials, or plan one condition at a time.", code=Exit.USAGE)
    order = np.resize(random.permutation(len(whole)), people)
    return pd.concat([whole[n].assign(participant_id=person) for person, n in enumerate(order)], ignore_index=True)


def _resized(own: pd.DataFrame, trials: int) -> pd.DataFrame:
    """A repeat has runs of its own, and is learned afresh as if with new stimuli."""
    blocks = visits(own)
    repeats = [
        own.assign(**{SOURCE: own["run"]}, run=own["run"] + f"_{repeat}", block=blocks + repeat * (blocks.max() + 1))
        for repeat in range(math.ceil(trials / len(own)))
    ]
    return pd.concat(repeats)[:trials]
