"""fMRIPrep's confounds tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problems, refusal
from bidsrl.inputs.table import Table, read_table

DISPLACEMENT = "framewise_displacement"
MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")


@dataclass(frozen=True)
class Confounds:
    columns: pd.DataFrame
    displacement: np.ndarray  # mm; NaN for the first volume
    unsteady: np.ndarray  # volumes from before the magnetisation settled

    def censored(self, displacement: float) -> np.ndarray:
        return self.unsteady | (self.displacement > displacement)


def read_confounds(file: Path, names: Iterable[str], volumes: int) -> Confounds:
    names = sorted(MOTION)
    table = read_table(file, [*names, DISPLACEMENT])
    if len(table.rows) != volumes:
        cause = f"It has {len(table.rows)} rows, but the image has {volumes} volumes."
        raise refusal(cause, "Use the confounds and the image of the same fMRIPrep run.", file)
    problems, columns = Problems(), {}
    for name in dict.fromkeys([*names, DISPLACEMENT]):
        with problems.collect():
            columns[name] = _column(table, name)
    problems.raise_any()
    unsteady = np.zeros(volumes, bool)
    for name in table.header:
        if name.startswith("non_steady_state_outlier"):
            unsteady |= table.numbers(name) > 0
    chosen = pd.DataFrame(columns)[names]
    return Confounds(chosen.fillna(chosen.mean()), columns[DISPLACEMENT], unsteady)


def _column(table: Table, name: str) -> np.ndarray:
    """Only the first row may be missing, as it is in columns of differences."""
    values = table.numbers(name)
    missing = np.isnan(values) & (np.arange(len(values)) > 0)
    table.refuse(missing, f"{name} is n/a.", "Run fMRIPrep again, or choose other confounds in the study file.")
    return values
