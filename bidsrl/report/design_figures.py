"""Figures of designs, motion, residuals and responses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bidsrl.design.matrix import Design
from bidsrl.report.drawing import LETTER, PAGE, Drawing, Plot, span_of
from bidsrl.report.look import COLOURS, GREY, spoken

LEVEL_COLOURS = {"low": COLOURS[0], "high": COLOURS[1]}
ROW, MOST_NUMBERED = 26, 18


def _labelled_rows(names: list[str], below: int) -> tuple[Drawing, float]:
    """A drawing with a numbered row for each name, and where the names end."""
    labels = [f"{name if len(name) <= 46 else f'{name[:22]}…{name[-23:]}'} ({n})" for n, name in enumerate(names, 1)]
    drawing, left = Drawing(ROW * len(names) + 6 + below), 16 + LETTER * max(map(len, labels))
    for row, label in enumerate(labels):
        drawing.text(left - 8, 6 + ROW * (row + 0.5), label, "end")
    return drawing, left


def task_regressors(designs: list[Design], names: list[str]) -> Drawing:
    """Each task regressor over all runs, end to end."""
    drawing, left = _labelled_rows(names, 42)
    starts = np.cumsum([0, *(design.timing.seconds / 60 for design in designs)])
    plot = Plot(drawing, left, 6, PAGE - left - 15, ROW * len(names), (0, starts[-1]), (len(names) - 0.5, -0.5))
    reach = pd.concat(design.task for design in designs).abs().max()
    for start, design in zip(starts, designs, strict=False):
        for name, column in design.task.items():
            heights = names.index(name) - 0.48 * column.to_numpy() / reach[name]
            plot.line(start + design.timing.frame_times / 60, heights, COLOURS[0], 0.9)
    plot.dividers(starts[1:-1])
    plot.x_axis("time scanned (minutes)")
    return drawing


def correlation_matrix(correlations: pd.DataFrame) -> Drawing:
    """The lower triangle, with the numbers in it if they fit."""
    names = list(correlations.index)
    drawing, left = _labelled_rows(names, 42)
    wide, values = min(44, (PAGE - left - 5) / len(names)), correlations[names].to_numpy()
    for row, column in zip(*np.nonzero(np.tril(np.isfinite(values), -1)), strict=True):
        x, y, value = left + wide * column, 6 + ROW * row, values[row, column]
        drawing.fill(f"M{x:.1f} {y}h{wide:.1f}v{ROW}h{-wide:.1f}", COLOURS[int(value > 0)], round(0.85 * abs(value), 2))
        if len(names) <= MOST_NUMBERED:
            drawing.text(x + wide / 2, y + ROW / 2, f"{round(value, 2) + 0:.2f}".replace("0.", ".").replace("-", "−"))
    plot = Plot(drawing, left, 6, wide * len(names), ROW * len(names), (0.5, len(names) + 0.5), (0, 1))
    plot.x_axis("regressor", {n: str(n) for n in range(1, len(names) + 1, 1 + len(names) // 25)})
    return drawing


def motion(displacements: list[np.ndarray], limits: list[float]) -> Drawing:
    every, drawing = np.concatenate(displacements), Drawing(180)
    plot = Plot(drawing, 80, 8, PAGE - 95, 130, (0, len(every)), (0, span_of(every, limits, [0])[1]))
    plot.dividers(np.cumsum([len(run) for run in displacements])[:-1])
    for limit in limits:
        plot.level(limit, COLOURS[1])
    plot.line(np.arange(len(every)), every, COLOURS[0], 1)
    plot.x_axis("volume")
    plot.y_axis("displacement (mm)")
    return drawing


def spectra(runs: Sequence[pd.DataFrame]) -> Drawing:
    every, drawing, colours = pd.concat(runs), Drawing(190), {"before": GREY, "after": COLOURS[0]}
    highest = span_of(every[list(colours)], [0, 1])[1]
    plot = Plot(drawing, 80, 26, PAGE - 95, 120, (0, every["frequency"].max()), (0, highest))
    plot.level(1, "black")
    for name, colour in colours.items():
        for run in runs:
            plot.line(run["frequency"], run[name], colour, 1.1)
    plot.x_axis("frequency (Hz)")
    plot.y_axis("relative power")
    drawing.legend({f"{name} whitening": colour for name, colour in colours.items()}, 80)
    return drawing


def responses(table: pd.DataFrame) -> Drawing:
    """A row for each region, on its own scale, and a column for each modulator."""
    regions, contrasts = (list(table[name].unique()) for name in ("region", "contrast"))
    time, response = table["time"].to_numpy(), table["response"].to_numpy()
    error = (table["response"] - table["low"]).fillna(0).to_numpy() if "low" in table else np.zeros(len(table))
    places = table.groupby(["region", "contrast", "level"]).indices
    drawing, pitch = Drawing(96 + 108 * len(regions)), min((PAGE - 175) / len(contrasts), 220)
    drawing.legend({f"{level} modulator": colour for level, colour in LEVEL_COLOURS.items()}, 175)
    for row, region in enumerate(regions):
        own = (table["region"] == region).to_numpy()
        span, top = span_of((response - error)[own], (response + error)[own], [0]), 70 + 108 * row
        drawing.text(4, top + 45, spoken(region), "start", room=98)
        for column, contrast in enumerate(contrasts):
            plot = Plot(drawing, 175 + pitch * column, top, pitch - 16, 90, (0, time.max()), span)
            plot.level(0)
            for level, colour in LEVEL_COLOURS.items():
                rows = places.get((region, contrast, level), [])
                if "low" in table:
                    plot.band(time[rows], (response - error)[rows], (response + error)[rows], colour)
                plot.line(time[rows], response[rows], colour)
            if not row:
                plot.title(spoken(contrast, camel=True), rise=24)
            if not column:
                plot.y_axis("signal (%)", gap=58)
            if region == regions[-1]:
                plot.x_axis("time (s)")
    return drawing
