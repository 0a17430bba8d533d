"""Which signals modulate which events."""

from collections.abc import Collection, Mapping, Sequence

from bidsrl.core.problems import Problem, Problems, listing, refusal, suggest
from bidsrl.design.contrasts import Modulators
from bidsrl.models.model import Model


def choose_modulators(asked: Mapping[str, Sequence[str]] | None, events: Collection[str], model: Model) -> Modulators:
    """For every event, the signals that the study asked for, or else the defaults."""
    if asked is None:
        asked = _defaults(events, model)
    problems = Problems()
    for event, signals in asked.items():
        if event not in events:
            problems.append(Problem(f"`modulators` names the unknown event {event!r}.", suggest(event, events)))
        for signal in signals:
            if signal not in model.signals:
                cause = f"The model {model.name!r} has no signal {signal!r}."
                problems.append(Problem(cause, suggest(signal, model.signals)))
    problems.raise_any()
    return {event: tuple(dict.fromkeys(asked.get(event, ()))) for event in events}


def _defaults(events: Collection[str], model: Model) -> Modulators:
    # Without the outcome, a voxel that codes only reward would pass for a prediction error.
    at_outcome = [name for name in ("outcome", "prediction_error", "associability") if name in model.signals]
    at_cue = ["value" if model.pavlovian else "choice_probability"]
    if len(events) == 1:
        # On one event, value is just the outcome less the prediction error.
        return dict.fromkeys(events, at_outcome if model.pavlovian else at_cue + at_outcome)
    if "cue" not in events or "outcome" not in events:
        cause = f"The default modulators need events named cue and outcome, and [events] has {listing(events)}."
        raise refusal(cause, "Rename them, or give `modulators` under [glm.main].")
    return {"cue": at_cue, "outcome": at_outcome}
