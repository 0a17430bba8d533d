"""A user's own model, from a Python file that is named on the command line."""

import inspect
import runpy
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pandas as pd

from bidsrl.core.problems import InputError, blaming, refusal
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
    with _running(option):
        model = runpy.run_path(option).get("MODEL")
    with blaming(Path(option)):
        return register(model, code)


def try_out(model: Model, trials: pd.DataFrame) -> None:
    """Play a user's model over the trials, so that its mistakes are reported before any long work."""
    from bidsrl.models.evaluate import evaluate

    with _running(inspect.getfile(getattr(model.step, "func", model.step))):
        evaluate(trials, model, dict.fromkeys(model.split({})[1], 0.5))


@contextmanager
def _running(file: str) -> Iterator[None]:
    try:
        with blaming(Path(file)):
            yield
    except InputError:
        raise
    except Exception as error:
        rows = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        row = getattr(error, "lineno", rows[-1] if rows else None)
        cause = f"It fails with {type(error).__name__}: {str(error).partition(chr(10))[0]}."
        remedy = "Correct it. `step` returns every state, and then the signals that `reports` lists."
        raise refusal(cause, remedy, Path(file), row) from None
