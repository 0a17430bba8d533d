"""How a learning model is declared.

Declarations and rules use only arithmetic operators, so importing them does not load JAX.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

from bidsrl.core.problems import Problem, Problems, listing, refusal, suggest

Array = Any  # a JAX array
Values = Mapping[str, Array]
Fixed = Mapping[str, float | Mapping[str, float]]  # a value, or one per condition

CHOICE, PAVLOVIAN, GO_NOGO = ("choice",), ("cue", "response"), ("cue", "choice")


class Range(Enum):
    UNIT = (0.0, 1.0)
    POSITIVE = (0.0, math.inf)
    REAL = (-math.inf, math.inf)


class Link(Enum):
    """From the scale on which the population is normal to the parameter's own."""

    LOGISTIC = "logistic"
    PROBIT = "probit"
    EXP = "exp"
    SOFTPLUS = "softplus"
    FLOOR = "floor"  # the identity, bent smoothly just above 0; the population's mean is positive too
    IDENTITY = "identity"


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
    optional: bool = False  # absent from the model unless it is freed or fixed
    own_link: Link | None = None  # instead of the range's usual one
    cauchy_spread: float | None = None  # the scale of a half-Cauchy prior, instead of a half-Normal(0, 1)
    units: Units = Units.NONE
    linear: bool = False  # it enters only the mean response, and linearly

    @property
    def link(self) -> Link:
        return self.own_link or {Range.UNIT: Link.LOGISTIC, Range.POSITIVE: Link.EXP}.get(self.range, Link.IDENTITY)

    @property
    def solved(self) -> bool:
        """Whether its posterior is Gaussian given the other parameters."""
        return self.linear and self.link is Link.IDENTITY


class Trial(NamedTuple):
    """What a model sees of one trial. Options are the first axis, so rules are written for all at once."""

    chosen: Array  # per option: the one chosen, or the cue shown
    offered: Array  # per option
    first: Array  # per option: the one in option_1, or go
    outcome: Array
    large: Array  # the magnitude above which an outcome is large
    total: Array  # the outcome plus what another option would have paid
    reversal: Array  # whether the trial is in the reversal stage
    log_number: Array  # the log of its place in the session, from 1


# Added to the logits, or mixed into the probabilities, of any model of choice.
HABITS = {
    "lapse": Parameter(Range.UNIT, prior=(-2.5, 1.0), optional=True),
    "perseveration": Parameter(Range.REAL, prior=(0.0, 1.0), optional=True),
    "side_bias": Parameter(Range.REAL, prior=(0.0, 1.0), optional=True),
}


@dataclass(frozen=True)
class Model:
    name: str
    summary: str
    parameters: Mapping[str, Parameter]
    # (parameters, states, trial) -> the updated states, and the signals named in `reports`
    step: Callable[[Values, Values, Trial], tuple[Values, Values]]
    # (parameters, states, trial) -> per option, the logit of choosing it or the mean response to it
    predict: Callable[[Values, Values, Trial], Array]
    states: tuple[str, ...] = ("value",)  # each starts at the parameter `initial_<state>`, or else at 0
    reports: tuple[str, ...] = ("prediction_error",)
    needs: tuple[str, ...] = CHOICE  # the columns of the trials, besides the outcome
    nests: tuple[str, ...] = ()  # the models that are special cases of it
    source: str = ""  # a user's model's code, so that editing it leads to a new fit
    vectorised: bool = False  # its functions take every lane at once, as a last axis, which is faster

    def __post_init__(self) -> None:
        if not self.pavlovian:
            habits = {name: habit for name, habit in HABITS.items() if name not in self.parameters}
            object.__setattr__(self, "parameters", {**self.parameters, **habits})

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def pavlovian(self) -> bool:
        return self.needs == PAVLOVIAN

    @property
    def stimulus(self) -> str:
        """The column that is empty on a missed trial."""
        return "cue" if self.pavlovian else "choice"

    @property
    def signals(self) -> tuple[str, ...]:
        of_choice = () if self.pavlovian else ("choice_probability",)
        return (*self.states, *self.reports, "unsigned_prediction_error", "outcome", *of_choice, "unchosen_value")

    def changing(self, changes: Mapping[str, Mapping[str, Any]], **fields: Any) -> "Model":
        """A variant in which some parameters have other fields."""
        changed = {name: replace(self.parameters[name], **change) for name, change in changes.items()}
        return replace(self, parameters={**self.parameters, **changed}, **fields)

    def check(self, values: Fixed, names: Iterable[str] = ()) -> None:
        """Refuse unknown parameter names, and values out of range."""
        problems = Problems()
        for name in [*values, *names]:
            if name not in self.parameters:
                cause = f"The model {self.name!r} has no parameter {name!r}."
                problems.append(Problem(cause, suggest(name, self.parameters)))
                continue
            given, (low, high) = values.get(name, {}), self.parameters[name].range.value
            for value in given.values() if isinstance(given, Mapping) else [given]:
                if not (math.isfinite(value) and low <= value <= high):
                    problems.append(
                        Problem(f"{name} = {value} is out of range.", f"Give a value from {low:g} to {high:g}.")
                    )
        problems.raise_any()

    def split(self, fixed: Fixed, free: Iterable[str] = ()) -> tuple[dict[str, Any], list[str]]:
        """The values of the parameters that are held, and the names of those that are estimated."""
        freed = set(free)
        self.check(fixed, freed)
        if both := [name for name in fixed if name in freed or name in self.name.split("+")]:
            raise refusal(f"{listing(both)} is both fixed and freed.", "Choose one.")
        # The two trade off, so by default exactly one of them is free.
        if "inverse_temperature" in fixed:
            freed.add("sensitivity")
        held, estimated = dict(fixed), []
        for name, parameter in self.parameters.items():
            if name in fixed:
                continue
            if name in freed or (parameter.default is None and not parameter.optional):
                estimated.append(name)
            elif parameter.default is not None:
                held[name] = parameter.default
        return held, estimated
