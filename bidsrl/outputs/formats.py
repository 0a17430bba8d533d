"""A run's events in the formats of other tools."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd

MAT_HEADER = b"MATLAB 5.0 MAT-file, written by bidsrl".ljust(116)  # free text, where the date usually goes


class Condition(NamedTuple):
    """Events that share their regressors."""

    names: list[str]  # of the unmodulated regressor, and then of each modulator's
    onsets: np.ndarray
    durations: np.ndarray
    heights: np.ndarray  # (event, regressor)


def numbers(matrix: np.ndarray) -> bytes:
    return "".join("\t".join(f"{value:.10g}" for value in row) + "\n" for row in matrix.tolist()).encode()


def events(conditions: list[Condition], prefix: str) -> pd.DataFrame:
    """A row for each event and a column for each regressor, which is 0 at other conditions' events.

    Not n/a, because pybids would convolve that into the rest of the run.
    """
    tables = [
        pd.DataFrame(
            np.column_stack([one.onsets, one.durations, one.heights]),
            columns=["onset", "duration", *(prefix + name for name in one.names)],
        )
        for one in conditions
    ]
    return pd.concat(tables).fillna(0).sort_values("onset", kind="stable")


def spm_conditions(conditions: list[Condition], orthogonalise: bool, lag: float) -> bytes:
    """SPM's "multiple conditions" file, with onsets made `lag` seconds earlier."""
    from scipy.io import savemat

    modulators = np.empty((1, len(conditions)), [(field, object) for field in ("name", "param", "poly")])
    for place, one in enumerate(conditions):
        count = len(one.names) - 1
        fields = _cells(one.names[1:]), _cells(list(one.heights.T[1:])), _cells([1.0] * count)
        modulators[0, place] = fields if count else (np.zeros((0, 0)),) * 3
    content = {
        "names": _cells([one.names[0] for one in conditions]),
        "onsets": _cells([one.onsets - lag for one in conditions]),
        "durations": _cells([one.durations for one in conditions]),
        "pmod": modulators,
        "orth": _cells([float(orthogonalise)] * len(conditions)),
    }
    with io.BytesIO() as file:
        savemat(file, content, oned_as="column")
        return MAT_HEADER + file.getvalue()[len(MAT_HEADER) :]


def _cells(items: list) -> np.ndarray:
    """A row of MATLAB's cells."""
    return np.fromiter(items, object, len(items))[None]
