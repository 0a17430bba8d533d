"""Figures of designs, motion, residuals and responses."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bidsrl.design.matrix import Design
from bidsrl.report.style import COLOURS, GREY, WIDTH, panels, spoken, styled

LEVEL_COLOURS = {"low": COLOURS[0], "high": COLOURS[1]}


@styled
def task_regressors(designs: list[Design], correlations: pd.DataFrame) -> Figure:
    """Each task regressor over all runs, end to end, and beside it its correlations with the others."""
    names = list(correlations.index)
    tall = 0.26 * max(len(names), 5)
    figure, side = Figure((WIDTH, tall + 0.7)), min(0.26 * len(names), 2.2)
    bottom, height = 0.6 / (tall + 0.7), tall / (tall + 0.7)
    axis = figure.add_axes((2.6 / WIDTH, bottom, (WIDTH - 3.6 - side) / WIDTH, height))
    start, lines = 0.0, []
    for design in designs:
        minutes = (start + design.timing.frame_times) / 60
        for name, column in design.task.items():
            lines.append(np.column_stack([minutes, names.index(name) - 0.48 * column / column.abs().max()]))
        axis.axvline(start / 60, color=GREY, linewidth=0.8)
        start += design.timing.seconds
    axis.add_collection(LineCollection(lines, colors=COLOURS[0], linewidths=0.7))
    axis.set_yticks(range(len(names)), [f"{name}  {number}" for number, name in enumerate(names, 1)])
    axis.set(xlabel="minutes of scanning", xlim=(0, start / 60), ylim=(len(names) - 0.5, -0.5))

    matrix = figure.add_axes(((WIDTH - 0.85 - side) / WIDTH, bottom, side / WIDTH, height), frameon=False)
    numbers = 0.5, len(names) + 0.5
    shown = matrix.imshow(
        correlations[names], "RdBu_r", vmin=-1, vmax=1, aspect="auto", extent=(*numbers, *numbers[::-1])
    )
    matrix.set(xlabel="regressor", yticks=[])
    matrix.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    bar = figure.add_axes(((WIDTH - 0.72) / WIDTH, bottom, 0.1 / WIDTH, height))
    figure.colorbar(shown, cax=bar, label="correlation", ticks=[-1, 0, 1])
    return figure


@styled
def motion(displacements: list[np.ndarray]) -> Figure:
    figure, (axis,) = panels(1, 1, 1.2, top=0.1)
    ends = np.cumsum([len(run) for run in displacements])
    axis.plot(np.concatenate(displacements), linewidth=0.7)
    for end in ends[:-1]:
        axis.axvline(end, color=GREY, linewidth=0.8)
    axis.set(xlabel="volume", ylabel="displacement (mm)", xlim=(0, ends[-1]), ylim=(0, None))
    return figure


@styled
def spectra(runs: Sequence[pd.DataFrame]) -> Figure:
    figure, (axis,) = panels(1, 1, 1.2, top=0.3)
    axis.axhline(1, color=GREY, linewidth=0.8)
    for name, colour in (("before", GREY), ("after", COLOURS[0])):
        lines = [run[["frequency", name]].to_numpy() for run in runs]
        axis.add_collection(LineCollection(lines, colors=colour, linewidths=0.8, label=f"{name} whitening"))
    axis.autoscale_view()
    axis.set(xlabel="frequency (Hz)", ylabel="relative power", xlim=(0, None), ylim=(0, None))
    figure.legend(loc="upper right", ncols=2)
    return figure


@styled
def responses(table: pd.DataFrame) -> Figure:
    """A row for each region and a column for each modulator, on one scale. One axes draws far quicker than many."""
    regions, contrasts = (list(table[name].unique()) for name in ("region", "contrast"))
    error = table["se"].fillna(0) if "se" in table else 0 * table["response"]
    table = table.assign(low=table["response"] - error, high=table["response"] + error)
    reach, period = table[["low", "high"]].abs().max(axis=None) or 1.0, 1.25 * table["time"].max()
    figure, (axis,) = panels(1, 1, 0.85 * len(regions), left=2.1, top=0.75)
    lines, bands, colours = [], [], []
    for (region, contrast, level), rows in table.groupby(["region", "contrast", "level"]):
        x, base = contrasts.index(contrast) * period + rows["time"].to_numpy(), -2.2 * reach * regions.index(region)
        lines.append(np.column_stack([x, base + rows["response"]]))
        bands.append(np.column_stack([np.r_[x, x[::-1]], base + np.r_[rows["low"], rows["high"][::-1]]]))
        colours.append(LEVEL_COLOURS[level])
    bases = -2.2 * reach * np.arange(len(regions))
    axis.hlines(bases, 0, len(contrasts) * period - period / 5, colors=GREY, linewidths=0.6)
    axis.add_collection(PolyCollection(bands, facecolors=colours, alpha=0.25, linewidths=0))
    axis.add_collection(LineCollection(lines, colors=colours))
    step = float(f"{0.7 * reach:.1g}")
    axis.set_yticks(
        np.add.outer(bases, [0, step]).ravel(),
        [text for name in regions for text in (f"{spoken(name)}    0", f"{step:g}")],
    )
    starts = period * np.arange(len(contrasts))
    axis.set_xticks(np.add.outer(starts, [0, 10]).ravel(), ["0", "10"] * len(contrasts))
    for start, name in zip(starts, contrasts, strict=True):
        title = textwrap.fill(spoken(name, camel=True), max(100 // len(contrasts), 10), break_long_words=False)
        axis.text(start + 0.4 * period, 1.01, title, ha="center", va="bottom", transform=axis.get_xaxis_transform())
    axis.set(xlabel="seconds after the event", ylabel="signal change (%)")
    axis.set(
        xlim=(-0.05 * period, len(contrasts) * period - 0.15 * period), ylim=(bases[-1] - 1.1 * reach, 1.1 * reach)
    )
    handles = [Line2D([], [], color=colour, label=f"{level} modulator") for level, colour in LEVEL_COLOURS.items()]
    figure.legend(handles=handles, loc="upper left")
    return figure
