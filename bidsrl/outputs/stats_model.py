"""A first-level GLM as a BIDS Stats Model, over the exported events and nuisance regressors."""

from typing import Any

from bidsrl.design.contrasts import Contrast
from bidsrl.design.task import Regressor, Task
from bidsrl.design.units import compared_in

# These keep the exported columns apart from the dataset's own, which a tool reads too.
TASK, NUISANCE = "bidsrl_", "nuisance_"
ENDINGS = {None: "", "time": "_derivative", "dispersion": "_dispersion"}  # as pybids names them


def stats_model(glm: str, task_name: str, task: Task, contrasts: list[Contrast]) -> dict[str, Any]:
    """Patterns name the columns, because runs differ in their conditions, missed trials and censored volumes."""
    # These have other weights in each participant, which a Stats Model cannot say.
    left_out = [contrast.label for contrast in contrasts if task.scale == "z" and compared_in(contrast)]
    description = "A GLM of bidsrl. The nuisance regressors include the high-pass filter, so add none."
    if left_out:
        description += f" The weights of {', '.join(left_out)} differ by participant: see each run's contrasts table."
    convolve = {"Name": "Convolve", "Input": [f"{TASK}*"], "Model": "spm"}
    shapes = {"Derivative": "time" in task.derivatives, "Dispersion": "dispersion" in task.derivatives}
    run = {
        "Level": "Run",
        "Name": "run",
        "GroupBy": ["run", "session", "subject"],
        "Transformations": {"Transformer": "pybids-transforms-v1", "Instructions": [convolve | shapes]},
        "Model": {"Type": "glm", "X": [f"{TASK}*", f"{NUISANCE}*", 1]},
        "Contrasts": [_contrast(contrast) for contrast in contrasts if contrast.label not in left_out],
    }
    subject = {
        "Level": "Subject",
        "Name": "subject",
        "GroupBy": ["subject", "contrast"],
        "Model": {"Type": "meta", "X": [1]},
        "DummyContrasts": {"Test": "t"},
    }
    return {
        "Name": glm,
        "BIDSModelVersion": "1.0.0",
        "Description": description,
        "Input": {"task": [task_name]},
        "Nodes": [run, subject],
    }


def _variable(regressor: Regressor) -> str:
    return TASK + regressor._replace(derivative=None).name + ENDINGS[regressor.derivative]


def _contrast(contrast: Contrast) -> dict[str, Any]:
    rows = [
        [
            sum(term.weight / len(term.regressors) for term in row if one in term.regressors)
            for one in contrast.regressors
        ]
        for row in contrast.rows
    ]
    return {
        "Name": contrast.label,
        "ConditionList": list(map(_variable, contrast.regressors)),
        "Weights": rows if contrast.is_joint else rows[0],
        "Test": "F" if contrast.is_joint else "t",
    }
