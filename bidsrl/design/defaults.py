"""Which signals modulate which events, unless the study says."""

from collections.abc import Collection

from bidsrl.core.problems import listing, refusal
from bidsrl.models.model import Model


def default_modulators(events: Collection[str], model: Model) -> dict[str, list[str]]:
    # Without the outcome, a voxel that codes only reward would pass for a prediction error.
    at_outcome: list[str] = [name for name in ("outcome", "prediction_error", "associability") if name in model.signals]
    at_cue = ["value" if model.pavlovian else "choice_probability"]
    if len(events) == 1:
        # On one event, value is just the outcome less the prediction error.
        return dict.fromkeys(events, at_outcome if model.pavlovian else at_cue + at_outcome)
    if "cue" not in events or "outcome" not in events:
        cause = f"The default modulators need events named cue and outcome, and [events] has {listing(events)}."
        raise refusal(cause, "Rename them, or give `modulators` under [glm.main].")
    return {"cue": at_cue, "outcome": at_outcome}
