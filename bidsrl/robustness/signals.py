"""Everyone's signals under other parameters and other models."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.problems import InputError
from bidsrl.fitting.fit import values_of
from bidsrl.models.evaluate import with_signals
from bidsrl.models.lanes import arrange
from bidsrl.models.model import Model
from bidsrl.robustness.variants import GROUP, INDIVIDUAL, RIVAL, column_of, draw_name


def choose_draws(fit: Fit, count: int, joint: bool, seed: int) -> np.ndarray:
    """Draws that are not `joint` share their random numbers between participants, so each picks their own."""
    people, random = pd.factorize(fit.parameters["participant_id"])[0], np.random.default_rng(seed)
    rows = random.integers(len(fit.draws), size=(count, people.max() + 1))
    return np.take_along_axis(fit.draws, rows[:, people * (not joint)], axis=0)


def drawn_signals(
    trials: pd.DataFrame, model: Model, fit: Fit, draws: np.ndarray
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Give each draw's number and signals, but for those whose rule runs away."""
    lanes = arrange(trials, model, fit.scaling)
    for number, draw in enumerate(draws):
        with suppress(InputError):
            yield number, with_signals(trials, model, lanes, values_of(lanes, fit.fixed, fit.free, draw))


def other_signals(
    trials: pd.DataFrame, model: Model, fit: Fit, draws: np.ndarray, rivals: Mapping[str, Fit], wanted: Collection[str]
) -> pd.DataFrame:
    """The `wanted` signals from every source that has them, in the columns that the variants name."""

    def sources() -> Iterator[tuple[str, pd.DataFrame]]:
        yield from ((INDIVIDUAL, fit.signals), (GROUP, fit.mean_signals))
        for name, rival in rivals.items():
            yield from ((RIVAL + name, rival.signals), (f"{RIVAL}{name} {GROUP}", rival.mean_signals))
        yield from ((draw_name(number), signals) for number, signals in drawn_signals(trials, model, fit, draws))

    columns = {column_of(source, name): own[name] for source, own in sources() for name in wanted if name in own}
    return pd.DataFrame(columns, trials.index)
