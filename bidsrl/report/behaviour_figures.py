"""Figures of behaviour and of the fitted model."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bidsrl.design.modulators import by_condition
from bidsrl.models.model import Model
from bidsrl.report.style import COLOURS, GREY, panels, spoken, styled

MOST_CUES = 6


@styled
def trial_by_trial(trials: pd.DataFrame, model: Model) -> Figure:
    """One participant's behaviour against the model, and the signals, in the order of trials."""
    signals = [*model.states, "prediction_error"]
    figure, (top, *rest) = panels(1 + len(signals), 2, 1.5, top=0.55)
    trials = trials.assign(trial=np.arange(1, len(trials) + 1))
    split = "cue" if model.pavlovian and trials["cue"].nunique() <= MOST_CUES else "condition"
    groups = list(trials.groupby(split)) if split in trials else [(None, trials)]
    for index, (name, rows) in enumerate(groups):
        colour, label = COLOURS[index % len(COLOURS)], name and f"{split} {name}"
        # A line joins only consecutive trials of one condition.
        line = rows if model.pavlovian else rows.reindex(trials.index)
        if model.pavlovian:
            top.plot(rows["trial"], rows["response"], ".", color=colour)
            top.plot(line["trial"], line["predicted_response"], color=colour, label=label)
        else:
            top.plot(rows["trial"], rows["choice_probability"], ".", color=colour, label=label)
        for axis, signal in zip(rest, signals, strict=True):
            axis.plot(line["trial"], line[signal], ".-", color=colour, markersize=2.5, linewidth=0.7)
    top.set(ylabel="response" if model.pavlovian else "P(choice made)")
    if not model.pavlovian:
        top.set(ylim=(0, 1.03))
    for axis, signal in zip(rest, signals, strict=True):
        axis.set(ylabel=spoken(signal))
    for axis in (top, *rest):
        axis.set(xlabel="trial")
    if groups[0][0]:
        figure.legend(loc="upper center", ncols=MOST_CUES)
    return figure


@styled
def parameter_strips(parameters: pd.DataFrame, participant: str | None = None) -> Figure:
    """Everyone's estimates, and one participant's among them."""
    groups = list(parameters.groupby("parameter", sort=False))
    figure, axes = panels(len(groups), 4, 1.35, left=0.55)
    for axis, (name, rows) in zip(axes, groups, strict=True):
        conditions = by_condition(rows if rows["condition"].notna().any() else rows.drop(columns="condition"))
        for place, (_, own) in enumerate(conditions):
            jitter = (np.arange(len(own)) * 0.618 % 1 - 0.5) * 0.5
            axis.plot(place + jitter, own["estimate"], ".", color=GREY if participant else COLOURS[0], alpha=0.7)
            if len(shown := own[own["participant_id"] == participant]):
                axis.errorbar([place] * len(shown), shown["estimate"], shown["sd"], fmt="o", color=COLOURS[1])
        axis.set_xticks(range(len(conditions)), [condition or "" for condition, _ in conditions])
        axis.set(title=spoken(str(name)), xlim=(-0.6, len(conditions) - 0.4))
        axis.locator_params(axis="y", nbins=4)
    return figure
