"""A user's own model, from a Python file that is named on the command line."""

import runpy
import traceback
from functools import cache
from pathlib import Path

from bidsrl.core.problems import blaming, refusal
from bidsrl.inputs.text import read_text
from bidsrl.models.model import Model
from bidsrl.models.registry import find_model, register


def model_from_option(option: str) -> Model:
    """Only `--model` reaches this: nothing that a dataset or study file names is ever run."""
    if not option.endswith(".py"):
        return find_model(option)
    return _load(option, read_text(Path(option)))


@cache
def _load(option: str, code: str) -> Model:
    file = Path(option)
    try:
        model = runpy.run_path(option).get("MODEL")
    except Exception as error:
        rows = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == option]
        row = getattr(error, "lineno", rows[-1] if rows else None)
        raise refusal(f"It fails with {type(error).__name__}: {error}.", "Correct it.", file, row) from None
    with blaming(file):
        return register(model, code)
