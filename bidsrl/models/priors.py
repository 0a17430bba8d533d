"""The priors of the two papers."""

from typing import Any

from bidsrl.core.problems import refusal, suggest
from bidsrl.models.model import Link, Model, Range

PRIORS = ("default", "brown", "homan")


def with_priors(model: Model, priors: str) -> Model:
    if priors not in PRIORS:
        raise refusal(f"Unknown priors {priors!r}.", suggest(priors, PRIORS))
    changes: dict[str, dict[str, Any]] = {}
    for name, parameter in model.parameters.items():
        if priors == "brown" and parameter.range is Range.UNIT:
            changes[name] = {"prior": (0.0, 2.5), "cauchy_spread": 2.5}
        elif priors == "brown" and parameter.range is Range.POSITIVE:
            changes[name] = {"prior": (0.0, 10.0), "cauchy_spread": 2.5, "own_link": Link.FLOOR}
        elif priors == "homan" and parameter.range is Range.UNIT:
            spread = None if "associability" in model.states else 5.0
            changes[name] = {"prior": (0.0, 1.0), "cauchy_spread": spread, "own_link": Link.PROBIT}
    return model.changing(changes)
