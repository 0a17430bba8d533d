"""What each column and statistic of the outputs means, for their sidecars."""

import re

from bidsrl.outputs.glossary import behaviour, imaging, maps, power, regressions, robustness
from bidsrl.outputs.names import Output

COLUMNS = behaviour.COLUMNS | imaging.COLUMNS | maps.COLUMNS | regressions.COLUMNS | robustness.COLUMNS | power.COLUMNS
SHARED = {
    "participant_id": "The participant.",
    "session": "The session.",
    "condition": "The condition, which has its own parameters; n/a if the study has none.",
    "model": "The learning model.",
    "parameter": "The model's parameter.",
    "glm": "The first-level GLM.",
    "contrast": "The first-level contrast.",
    "region": "The region.",
    "voxels": "The region's voxels that were used: those in the brain mask that have signal.",
    "coverage": "The share of the region's voxels that were used.",
    "converged": "Whether the fit passed every convergence check.",
    "r_hat": "Rank-normalised split R-hat.",
    "ess": "The bulk effective sample size.",
    "group": "The group, which has a population of its own.",
}


def describe(output: Output, column: str) -> str:
    patterns = [*COLUMNS.get(output, {}).items(), *SHARED.items()]
    return next(text for pattern, text in patterns if re.fullmatch(pattern, column))
