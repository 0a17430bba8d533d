"""Models by name."""

from bidsrl.core.problems import refusal, suggest
from bidsrl.models import choice, pavlovian
from bidsrl.models.model import Model

MODELS = {model.name: model for model in (*choice.MODELS, *pavlovian.MODELS)}


def find_model(name: str) -> Model:
    if name not in MODELS:
        raise refusal(f"Unknown model {name!r}.", suggest(name, MODELS))
    return MODELS[name]
