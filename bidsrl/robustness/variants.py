"""The other regressors that a GLM could as well have had."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from bidsrl.design.contrasts import Contrast
from bidsrl.design.task import Event, Task

MAIN, DRAWS, GROUP, INDIVIDUAL = "main", "posterior_draws", "group_parameters", "individual_parameters"
CENTRED, Z_SCORED, RIVAL = "centred", "z_scored", "model:"
TIME, RESPONSE_TIME, OUTCOME = FURTHER = ("trial_in_block", "response_time", "outcome")
PREDICTION_ERROR = "prediction_error"
NO_MODEL = "none"


def column_of(source: str, signal: str) -> str:
    """A signal's column among the trials, when it comes from other parameters or another model."""
    return f"{source}/{signal}"


def draw_name(number: int) -> str:
    return f"{DRAWS} {number}"


def added(name: str) -> str:
    """A further modulator's name and column, which a GLM's own cannot clash with."""
    return f"further robustness {name}"


def _may_gain(event: Event, name: str) -> bool:
    """Whether a further modulator goes on this event. Value and the prediction error already add up to the outcome."""
    if name == OUTCOME:
        return PREDICTION_ERROR in event.modulators and not {OUTCOME, "value"}.intersection(event.modulators)
    return bool(event.modulators)


class Version(NamedTuple):
    """One set of modulators."""

    columns: dict[str, str]  # for each column of the task that it has, the trials' column that stands in
    scale: str


@dataclass(frozen=True)
class Variant:
    name: str
    versions: list[Version] = field(default_factory=list)  # several are pooled
    idle: str | None = None  # why it has none
    lacks: frozenset[str] = frozenset()  # the GLM's signals that its model does not have


@dataclass(frozen=True)
class Variants:
    """Of one GLM."""

    original: Task
    of_group: bool  # whether its signals are at the group's mean parameters
    model: str
    signals: Mapping[str, Collection[str]]  # those that depend on learning, of the model and of each rival
    draws: int
    further: Collection[str]  # those of FURTHER that the trials have

    @cached_property
    def task(self) -> Task:
        """With room for the further modulators. They come first, or serial orthogonalisation would leave them idle."""
        events = []
        for event in self.original.events:
            first = {added(name): added(name) for name in FURTHER if _may_gain(event, name)}
            events.append(replace(event, modulators=first | event.modulators))
        return replace(self.original, events=tuple(events))

    @cached_property
    def learned(self) -> dict[str, str]:
        """The signal in each of the task's columns that comes from the model."""
        pairs = (pair for event in self.original.events for pair in event.modulators.items())
        return {column: signal for signal, column in pairs if signal in self.signals[self.model]}

    @cached_property
    def main(self) -> Version:
        return Version({column: column for column in self.original.modulating}, self.original.scale)

    @cached_property
    def every(self) -> list[Variant]:
        name, scale = (CENTRED, "centred") if self.original.scale == "z" else (Z_SCORED, "z")
        rescaled = Variant(name, [self.main._replace(scale=scale)])
        of_model = list(self._of_model())
        if not self.learned:
            of_model = [Variant(one.name, idle="The GLM has no signal of the model.") for one in of_model]
        return [Variant(MAIN, [self.main]), *of_model, rescaled, *map(self._adding, FURTHER)]

    @cached_property
    def versions(self) -> list[Version]:
        return [version for variant in self.every for version in variant.versions]

    def places(self) -> Iterator[tuple[Variant, slice]]:
        """Each variant, and where its versions are among all."""
        start = 0
        for variant in self.every:
            yield variant, slice(start, start := start + len(variant.versions))

    @cached_property
    def models(self) -> dict[str, Version]:
        """For their comparison. Each has only the signals that are its own.

        Time in the block competes too, since any signal that drifts would otherwise win a region that habituates. All
        have the outcome beside a prediction error, or one of them would win a region that codes only reward.
        """
        rest = {column: column for column in self.main.columns if column not in self.learned}
        if OUTCOME in self.further:
            rest[added(OUTCOME)] = added(OUTCOME)
        rivals = {name: self._from(RIVAL + name, own) for name, own in self.signals.items() if name != self.model}
        if not any(TIME in event.modulators for event in self.original.events):
            rivals[TIME] = {added(TIME): added(TIME)}
        rivals = {name: rest | own for name, own in rivals.items() if own}
        return {name: Version(own, "z") for name, own in ({self.model: rest | self.main.columns} | rivals).items()}

    def compared(self, trials: pd.DataFrame) -> list[str]:
        """The regressors that those models differ in. `trials` are everyone's."""
        task, signals = self.task, {*self.learned.values(), added(TIME)} if self.learned else set()
        cells = [(event, cell) for event in task.events for cell, _ in task.places(event, trials)]
        return [one.name for event, cell in cells for one in task.regressors(event, cell) if one.signal in signals]

    def why_idle(self, variant: Variant, contrasts: Sequence[Contrast]) -> str | None:
        """Why the variant does not apply to a sum of contrasts, if it does not."""
        signals = {one.signal for contrast in contrasts for one in contrast.regressors if one.signal}
        if lacking := sorted(signals & variant.lacks):
            return f"The model has no {lacking[0]}."
        if variant.name == OUTCOME and PREDICTION_ERROR not in signals:
            return variant.idle or "The contrast has no prediction error."
        if variant.name in (CENTRED, Z_SCORED) and not signals and self.original.scale != "raw":
            return "The scale of the modulators does not change an event's effect."
        return variant.idle

    def _from(self, source: str, signals: Collection[str]) -> dict[str, str]:
        source = f"{source} {GROUP}" if self.of_group and source.startswith(RIVAL) else source
        return {column: column_of(source, signal) for column, signal in self.learned.items() if signal in signals}

    def _swapping(self, columns: dict[str, str]) -> Version:
        return self.main._replace(columns=self.main.columns | columns)

    def _of_model(self) -> Iterator[Variant]:
        own, other = self.signals[self.model], INDIVIDUAL if self.of_group else GROUP
        drawn = [self._swapping(self._from(draw_name(number), own)) for number in range(self.draws)]
        if self.of_group:
            yield Variant(DRAWS, idle="The GLM does not use each participant's parameters.")
        else:
            yield Variant(DRAWS, drawn, None if drawn else "The method mle has no posterior.")
        yield Variant(other, [self._swapping(self._from(other, own))])
        for name, signals in self.signals.items():
            # A signal that the rival lacks stays as it is, so that the others are adjusted for the same things.
            swapped, lacks = self._from(RIVAL + name, signals), frozenset(self.learned.values()).difference(signals)
            if name != self.model and swapped:
                yield Variant(RIVAL + name, [self._swapping(swapped)], lacks=lacks)
            elif name != self.model:
                yield Variant(RIVAL + name, idle="The model has none of the GLM's signals.")

    def _adding(self, name: str) -> Variant:
        modulated = [list(event.modulators) for event in self.original.events if _may_gain(event, name)]
        if name == OUTCOME and not modulated:
            return Variant(name, idle="No event has a prediction error without it.")
        if name not in self.further:
            return Variant(name, idle=f"The trials have no {name}.")
        if all(name in (own[:1] if self.original.orthogonalise else own) for own in modulated):
            return Variant(name, idle="No event has modulators without it.")
        return Variant(name, [self._swapping({added(name): added(name)})])
