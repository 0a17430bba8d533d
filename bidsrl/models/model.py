"""How a learning model is declared.

Declarations and rules use only arithmetic operators, so importing them does not load JAX.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from bidsrl.core.problems import Problem, Problems, suggest

Array = Any  # a JAX array
Values = Mapping[str, Array]


class Range(Enum):
    """Where a parameter lives. The hierarchy is normal in its logit, its log, or the parameter itself."""

    UNIT = (0.0, 1.0)
    POSITIVE = (0.0, math.inf)
    REAL = (-math.inf, math.inf)


class Units(Enum):
    """Whether a parameter is in the response's units, so that its prior must follow them."""

    NONE = "none"
    RESPONSE_LEVEL = "level"
    RESPONSE_CHANGE = "change"


@dataclass(frozen=True)
class Parameter:
    range: Range
    default: float | None = None  # a parameter with a default stays fixed there unless it is freed
    prior: tuple[float, float] = (0.0, 1.5)  # mean and SD of the population mean, on the link's scale
    units: Units = Units.NONE
    linear: bool = False  # it enters only the mean response, and linearly, so it can be integrated out
    kept_positive: bool = False  # any value has a likelihood, but the hierarchy allows only positive ones


class Trial(NamedTuple):
    """What a rule sees of one trial. Options are the first axis, so rules are written for all at once."""

    chosen: Array  # per option: the one chosen, or the cue shown
    offered: Array  # per option
    outcome: Array
    large: Array  # whether the outcome's magnitude is in the upper half of the study's range


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    summary: str
    parameters: Mapping[str, Parameter]
    # Each state starts at the parameter `initial_<state>`.
    states: tuple[str, ...]
    # (parameters, states, trial) -> the updated states, and the prediction error
    step: Callable[[Values, Values, Trial], tuple[Values, Array]]
    # (parameters, states) -> per option, the logit of choosing it or the mean response to it
    predict: Callable[[Values, Values], Array]
    pavlovian: bool = False

    @property
    def signals(self) -> tuple[str, ...]:
        of_choice = () if self.pavlovian else ("choice_probability", "unchosen_value")
        return (*self.states, "prediction_error", "unsigned_prediction_error", "outcome", *of_choice)

    def check(self, values: Mapping[str, Any], names: Iterable[str] = ()) -> None:
        """Refuse unknown parameter names, and values out of range."""
        problems = Problems()
        for name in [*values, *names]:
            if name not in self.parameters:
                cause = f"The model {self.name!r} has no parameter {name!r}."
                problems.append(Problem(cause, suggest(name, self.parameters)))
            elif name in values:
                low, high = self.parameters[name].range.value
                if not (math.isfinite(values[name]) and low <= values[name] <= high):
                    cause = f"{name} = {values[name]} is out of range."
                    problems.append(Problem(cause, f"Give a value from {low:g} to {high:g}."))
        problems.raise_any()

    def fixed_values(self, fixed: Mapping[str, float], free: Iterable[str] = ()) -> dict[str, float]:
        """The parameters that are not estimated: the defaults, less `free`, overridden by `fixed`."""
        freed = set(free)
        self.check(fixed, freed)
        # The two trade off, so by default exactly one of them is free.
        if "inverse_temperature" in fixed:
            freed.add("sensitivity")
        defaults = {
            name: parameter.default
            for name, parameter in self.parameters.items()
            if parameter.default is not None and name not in freed
        }
        return defaults | {name: float(value) for name, value in fixed.items()}
