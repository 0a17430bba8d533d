"""Models by name: the built-in ones, those that packages install, and those that the user loads."""

import inspect
import re
from collections.abc import Collection
from dataclasses import replace
from importlib.metadata import entry_points

from bidsrl.core.problems import refusal, suggest
from bidsrl.models import choice, pavlovian
from bidsrl.models.model import CHOICE, GO_NOGO, PAVLOVIAN, Model

ENTRY_POINTS = "bidsrl.models"
BUILT_IN = {model.name: replace(model, vectorised=True) for model in (*choice.MODELS, *pavlovian.MODELS)}
MODELS = dict(BUILT_IN)
FREED = {"default": None, "optional": False}


def model_names() -> list[str]:
    return list(dict.fromkeys([*MODELS, *entry_points(group=ENTRY_POINTS).names]))


def find_model(name: str | Model) -> Model:
    """`rw+lapse+initial_value` is `rw` with those parameters freed."""
    if isinstance(name, Model):
        return name
    base, *freed = (part.strip() for part in name.split("+"))
    if base not in MODELS:
        for installed in entry_points(group=ENTRY_POINTS, name=base):
            model = installed.load()
            code = inspect.getsource(inspect.getmodule(model.step)) if isinstance(model, Model) else ""  # type: ignore[arg-type]
            register(model, code, base)
    if base not in MODELS:
        remedy = (
            "A model's file can be named only with --model." if base.endswith(".py") else suggest(base, model_names())
        )
        raise refusal(f"Unknown model {base!r}.", remedy)
    MODELS[base].check({}, freed)
    changes = dict.fromkeys(freed, FREED)
    return MODELS[base].changing(changes, name="+".join([base, *freed]))


def with_perseveration(model: Model, fixed: Collection[str], free: Collection[str]) -> Model | None:
    """The model with perseveration added; None if it is not of choices, or the fit has that already."""
    if model.pavlovian or "perseveration" in [*fixed, *free]:
        return None
    return model.changing({"perseveration": FREED}, name=f"{model.name}+perseveration")


def register(model: object, code: str, name: str | None = None) -> Model:
    """Make a user's model known by name."""
    if not isinstance(model, Model):
        raise refusal("It does not give a bidsrl.Model.", "Assign one to MODEL, as the manual shows.")
    name = name or model.name
    if name in BUILT_IN or not re.fullmatch(r"[A-Za-z]\w*", name):
        raise refusal(f"A model cannot be named {name!r}.", "Give it a name of its own, of letters, digits and _.")
    if "value" not in model.states or "prediction_error" not in model.reports:
        raise refusal(f"The model {name!r} lacks a `value` state or a `prediction_error`.", "Every model has both.")
    if model.needs not in (CHOICE, PAVLOVIAN, GO_NOGO) or (model.pavlovian and "noise" not in model.parameters):
        remedy = f"Use {CHOICE}, {GO_NOGO}, or {PAVLOVIAN} with a `noise` parameter."
        raise refusal(f"The model {name!r} needs {model.needs}.", remedy)
    MODELS[name] = replace(model, name=name, source=code)
    return MODELS[name]
