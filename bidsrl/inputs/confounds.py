"""fMRIPrep's confounds tables."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problems, refusal, suggest
from bidsrl.inputs.table import Table, read_table
from bidsrl.inputs.text import read_text

DISPLACEMENT = "framewise_displacement"
MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
TISSUES = ("white_matter", "csf")
EXPANSIONS = ("", "_derivative1", "_power2", "_derivative1_power2")
SETS = {
    "motion": MOTION,
    "motion12": [name + ending for name in MOTION for ending in EXPANSIONS[:2]],
    "motion24": [name + ending for name in MOTION for ending in EXPANSIONS],
    "wm_csf": TISSUES,
    "wm_csf8": [name + ending for name in TISSUES for ending in EXPANSIONS],
}
COMPCOR, COMPONENTS = "acompcor", 6
# How many of these a run has varies, and it may have none.
OPTIONAL_FAMILIES = ("cosine", "motion_outlier", "non_steady_state_outlier")
# Before fMRIPrep 1.2, names were in camel case. These changed in more than that.
RENAMED = {"x": "trans_x", "y": "trans_y", "z": "trans_z", "non_steady_state": "non_steady_state_outlier"}


@dataclass(frozen=True)
class Confounds:
    columns: pd.DataFrame
    members: dict[str, list[str]]  # the columns of each name, pattern or set that was asked for
    displacement: np.ndarray  # mm; NaN for the first volume
    unsteady: np.ndarray  # volumes from before the magnetisation settled

    def select(self, names: Iterable[str]) -> pd.DataFrame:
        return self.columns[list(dict.fromkeys(column for name in names for column in self.members[name]))]

    def censored(self, displacement: float) -> np.ndarray:
        return self.unsteady | (self.displacement > displacement)


def filters_itself(names: Iterable[str]) -> bool:
    """CompCor was computed after fMRIPrep's own high-pass filter, and is valid only with that one."""
    return any(name == COMPCOR or "comp_cor" in name or name.startswith("cosine") for name in names)


def read_confounds(file: Path, names: Iterable[str], volumes: int) -> Confounds:
    """`names` are columns, patterns such as `motion_outlier*`, or sets. Motion is always read."""
    table = read_table(file, [*MOTION, DISPLACEMENT, "FramewiseDisplacement"])
    if len(table.rows) != volumes:
        cause = f"It has {len(table.rows)} rows, but the image has {volumes} volumes."
        raise refusal(cause, "Use the confounds and the image of the same fMRIPrep run.", file)
    spelled = {_modern(name): name for name in table.header} | {name: name for name in table.header}
    modern = list(dict.fromkeys(map(_modern, table.header)))
    problems, members, columns = Problems(), {}, {}
    for name in sorted({"motion", DISPLACEMENT, *names}):
        with problems.collect():
            members[name] = _members(name, modern, file)
            members[name] += _members("cosine*", modern, file) if filters_itself([name]) else []
    for name in dict.fromkeys(column for own in members.values() for column in own):
        with problems.collect():
            columns[name] = _column(table, name, spelled)
    problems.raise_any()
    unsteady = np.zeros(volumes, bool)
    for name in _members("non_steady_state_outlier*", modern, file):
        unsteady |= table.numbers(spelled[name]) > 0
    chosen = pd.DataFrame(columns)
    return Confounds(chosen.fillna(chosen.mean()), members, columns[DISPLACEMENT], unsteady)


def _modern(name: str) -> str:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=Cor)(?=\d)", "_", name).lower()
    return RENAMED.get(snake, snake)


def _members(name: str, header: list[str], file: Path) -> list[str]:
    if name == COMPCOR:
        return _anatomical_components(header, file)
    if not set(name) & set("*?["):
        return list(SETS.get(name, [name]))
    matching = [column for column in header if fnmatchcase(column, name)]
    if not matching and not name.startswith(OPTIONAL_FAMILIES):
        raise refusal(f"No column matches {name!r}.", suggest(name, header), file)
    return matching


def _anatomical_components(header: list[str], file: Path) -> list[str]:
    """Those of the combined mask. Some versions number all three masks' as a_comp_cor, and only the sidecar tells."""
    names = [name for name in header if name.startswith("a_comp_cor")]
    if (sidecar := file.with_suffix(".json")).exists():
        try:
            about = json.loads(read_text(sidecar))
            names = [name for name in names if about.get(name, {}).get("Mask", "combined") == "combined"]
        except (ValueError, AttributeError, RecursionError):
            raise refusal("It is not a JSON description of the columns.", "Copy it again.", sidecar) from None
    elif len(names) > COMPONENTS and not any(name.startswith("c_comp_cor") for name in header):
        raise refusal("It is missing, and only it tells each a_comp_cor's mask.", "Copy it from fMRIPrep.", sidecar)
    if not names:
        raise refusal("It has no a_comp_cor columns of the combined mask.", "Choose other confounds.", file)
    return names[:COMPONENTS]


def _column(table: Table, name: str, spelled: dict[str, str]) -> np.ndarray:
    """Only the first row may be missing, as it is in differences. Expansions that fMRIPrep left out are made."""
    if name not in spelled and name.endswith("_power2"):
        return _column(table, name.removesuffix("_power2"), spelled) ** 2
    if name not in spelled and name.endswith("_derivative1"):
        return np.diff(_column(table, name.removesuffix("_derivative1"), spelled), prepend=np.nan)
    if name not in spelled and not table.has(name):
        raise refusal(
            f"There is no column {name!r}.",
            suggest(name, spelled if name in (*MOTION, *TISSUES) else [*SETS, COMPCOR, *spelled]),
            table.file,
        )
    values = table.numbers(spelled.get(name, name))
    missing = np.isnan(values) & (np.arange(len(values)) > 0)
    table.refuse(missing, f"{name} is n/a.", "Run fMRIPrep again, or choose other confounds in the study file.")
    return values
