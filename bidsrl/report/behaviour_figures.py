"""Figures of behaviour and of the fitted model."""

import math

import numpy as np
import pandas as pd

from bidsrl.design.modulators import by_condition
from bidsrl.models.model import CHOICE, Model
from bidsrl.report.drawing import LETTER, PAGE, Drawing, Plot, span_of
from bidsrl.report.look import COLOURS, GREY, spoken

MOST_CUES = 6
SEQUENCE = ["session", "block"]  # learning restarts when either changes


def against_prediction(trials: pd.DataFrame, model: Model) -> tuple[Drawing, str]:
    """One participant's behaviour and what the model expected of it, with a caption."""
    if model.pavlovian:
        observed, predicted, label = trials["response"], trials["predicted_response"], "response (data’s units)"
        caption = "Responses (dots) against the model's prediction (lines)."
    elif model.needs == CHOICE and list(trials.filter(regex=r"^option_\d+$")) == ["option_1", "option_2"]:
        observed, label = _chose_favourite(trials), "P(favourite option)"
        predicted = trials["choice_probability"].where(observed == 1, 1 - trials["choice_probability"])
        caption = (
            "Choices (dots) against the model's prediction (lines). The favourite is the option of a pair that this "
            "participant chose more often in the block: 1 is a choice of it, and 0 of the other."
        )
    else:
        observed, predicted, label = trials["choice_probability"], None, "P(choice made)"
        caption = "The probability that the model gave to each choice that was made."
    span = span_of(observed, predicted) if model.pavlovian else (-0.06, 1.06)
    (plot,) = _trial_plots(trials, model, {label: span}, 150)
    for colour, rows in _series(trials, model).values():
        plot.dots(rows + 1, observed.iloc[rows], colour)
        if predicted is not None:
            plot.line(*_joined(trials, rows, predicted), colour)
    return plot.drawing, caption


def _chose_favourite(trials: pd.DataFrame) -> pd.Series:
    pair = [" ".join(sorted(map(str, options))) for options in trials[["option_1", "option_2"]].to_numpy()]
    keys = [np.array(pair), *(trials[name] for name in trials.filter([*SEQUENCE, "condition"]))]
    choices = trials["choice"].mask(trials["missed"])
    favourite = choices.groupby(keys, dropna=False).transform(lambda own: next(iter(own.mode()), None))
    return (choices == favourite).astype(float).where(choices.notna())


def signals_over_trials(trials: pd.DataFrame, model: Model) -> Drawing:
    signals = [*model.states, *model.reports]
    plots = _trial_plots(trials, model, {spoken(name): span_of(trials[name]) for name in signals}, 100)
    for plot, signal in zip(plots, signals, strict=True):
        if plot.ys[0] < 0 < plot.ys[1]:
            plot.level(0)
        for colour, rows in _series(trials, model).values():
            plot.line(*_joined(trials, rows, trials[signal]), colour, 1)
            plot.dots(rows + 1, trials[signal].iloc[rows], colour, 3.2)
    return plots[0].drawing


def _series(trials: pd.DataFrame, model: Model) -> dict[str, tuple[str, np.ndarray]]:
    """By label, the colour and the places of each cue's or condition's trials."""
    split = "cue" if model.pavlovian and trials["cue"].nunique() <= MOST_CUES else "condition"
    places = trials.groupby(split).indices if split in trials else {}
    named = {f"{split} {name}": rows for name, rows in places.items()} or {"": np.arange(len(trials))}
    return {label: (COLOURS[index % len(COLOURS)], rows) for index, (label, rows) in enumerate(named.items())}


def _restarts(trials: pd.DataFrame) -> np.ndarray:
    """The places of the trials that begin a later block or session."""
    keys = trials.filter(SEQUENCE).astype(str).fillna("").to_numpy()
    return 1 + np.flatnonzero((keys[1:] != keys[:-1]).any(axis=1))


def _joined(trials: pd.DataFrame, rows: np.ndarray, values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A line through some trials, which breaks where learning restarts."""
    breaks = 1 + np.flatnonzero(np.diff(np.searchsorted(_restarts(trials), rows, side="right")))
    return np.insert(rows + 1.0, breaks, np.nan), np.insert(values.to_numpy(float)[rows], breaks, np.nan)


def _trial_plots(trials: pd.DataFrame, model: Model, spans: dict[str, tuple[float, float]], tall: int) -> list[Plot]:
    drawing, plots = Drawing(48 + (tall + 20) * len(spans)), []
    drawing.legend({label: colour for label, (colour, _) in _series(trials, model).items() if label}, 80)
    for row, (label, span) in enumerate(spans.items()):
        plots.append(plot := Plot(drawing, 80, 26 + row * (tall + 20), PAGE - 95, tall, (0, len(trials) + 1), span))
        plot.dividers(_restarts(trials) + 0.5)
        plot.y_axis(label, gap=58)
    plots[-1].x_axis("trial")
    return plots


def parameter_strips(parameters: pd.DataFrame, participant: str | None = None) -> Drawing:
    """Everyone's estimates, and one participant's among them."""
    groups = list(parameters.groupby("parameter", sort=False))
    across = 4 if parameters["condition"].nunique() <= 2 else 2
    drawing, pitch = Drawing(200 * math.ceil(len(groups) / across)), PAGE / across
    for index, (name, rows) in enumerate(groups):
        conditions = by_condition(rows if rows["condition"].notna().any() else rows.drop(columns="condition"))
        shown = rows[rows["participant_id"] == participant]
        span = span_of(rows["estimate"], shown["estimate"] - shown["sd"], shown["estimate"] + shown["sd"])
        corner = 72 + pitch * (index % across), 28 + 200 * (index // across)
        plot = Plot(drawing, *corner, pitch - 84, 140, (-0.6, len(conditions) - 0.4), span)
        for place, (_, own) in enumerate(conditions):
            jitter = (np.arange(len(own)) * 0.618 % 1 - 0.5) * 0.6
            size = 5 if len(own) < 200 else 2.5
            plot.dots(place + jitter, own["estimate"], GREY if participant else COLOURS[0], size, 0.8)
            for estimate, sd in own.loc[own["participant_id"] == participant, ["estimate", "sd"]].to_numpy():
                plot.line(place, [estimate - sd, estimate + sd], COLOURS[1], 2)
                plot.dots([place], estimate, COLOURS[1], 9)
        plot.title(spoken(str(name)))
        plot.x_axis("", {place: condition for place, (condition, _) in enumerate(conditions) if condition})
        plot.y_axis("estimate")
    return drawing


def leads(comparison: pd.DataFrame) -> Drawing:
    """A row for each model, with its log evidence less the best one's."""
    left = min(20 + LETTER * comparison["model"].str.len().max(), 300)
    rows = np.arange(len(comparison))
    low = comparison["lead"] - comparison["lead_se"]
    high = comparison["lead"] + comparison["lead_se"]
    drawing = Drawing(28 * len(rows) + 50)
    plot = Plot(drawing, left, 6, PAGE - left - 30, 28 * len(rows), span_of(low, high), (len(rows) - 0.5, -0.5))
    plot.dividers([0])
    for row, model, *ends in zip(rows, comparison["model"], low, high, strict=True):
        plot.line(ends, row, COLOURS[0])
        drawing.text(left - 8, 20 + 28 * int(row), model, "end", room=left)
    plot.dots(comparison["lead"], rows, COLOURS[0], 8)
    plot.x_axis("log evidence less the best")
    return drawing
