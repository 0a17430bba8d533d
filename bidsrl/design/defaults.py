"""Which signals modulate which events, unless the study says."""

from collections.abc import Collection

from bidsrl.core.problems import listing, refusal
from bidsrl.models.model import Model


def default_modulators(events: Collection[str], model: Model) -> dict[str, list[str]]:
    # The outcome is most of the prediction error, so beside it neither could be estimated well.
    feedback = "prediction_error" if "prediction_error" in model.signals else "outcome"
    at_outcome: list[str] = [name for name in (feedback, "associability") if name in model.signals]
    at_cue = ["value" if model.pavlovian else "choice_probability"]
    if len(events) == 1:
        # On one event, value and the prediction error add up to the outcome, which could then not be told from them.
        return dict.fromkeys(events, at_outcome if model.pavlovian else at_cue + at_outcome)
    if "cue" not in events or "outcome" not in events:
        cause = f"The default modulators need events named cue and outcome, and [events] has {listing(events)}."
        raise refusal(cause, "Rename them, or give `modulators` under [glm.main].")
    return {"cue": at_cue, "outcome": at_outcome}
