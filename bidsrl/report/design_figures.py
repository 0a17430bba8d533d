"""Figures of designs and motion."""

import numpy as np
from matplotlib.figure import Figure

from bidsrl.design.matrix import Design
from bidsrl.report.style import COLOURS, GREY, panels, styled


@styled
def task_regressors(designs: list[Design]) -> Figure:
    """Each task regressor over all runs, end to end."""
    names = list(dict.fromkeys(name for design in designs for name in design.vif.index))
    figure, (axis,) = panels(1, 1, 0.26 * max(len(names), 2), left=2.3, top=0.1)
    start = 0.0
    for design in designs:
        columns = design.table[design.vif.index]
        rows = [names.index(name) for name in columns]
        minutes = (start + design.timing.frame_times) / 60
        axis.plot(minutes, rows - 0.48 * columns / columns.abs().max(), color=COLOURS[0], linewidth=0.7)
        axis.axvline(start / 60, color=GREY, linewidth=0.8)
        start += design.timing.seconds
    axis.set_yticks(range(len(names)), names)
    axis.set(xlabel="minutes of scanning", xlim=(0, start / 60), ylim=(max(len(names), 1) - 0.4, -0.6))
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
