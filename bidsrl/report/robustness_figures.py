"""The forest plot of one finding."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bidsrl.report.style import COLOURS, GREY, WIDTH, styled
from bidsrl.robustness import verdicts

ROW, LEFT, RIGHT, BOTTOM = 0.22, 2.9, 2.3, 0.5  # inches
BLUE, RED, AMBER = COLOURS[0], COLOURS[1], COLOURS[4]
OUTCOMES = {verdicts.HOLDS: BLUE, verdicts.IMPRECISE: AMBER}
OUTCOMES |= {verdicts.VANISHES: RED, verdicts.REVERSES: RED, verdicts.SHRINKS: RED}
WIDEST = 5  # main intervals' ends; one hopeless variant must not squeeze the rest


@styled
def forest(rows: pd.DataFrame) -> Figure:
    """`rows` are the variants that have an estimate, with the main one first."""
    height = ROW * len(rows) + BOTTOM + 0.1
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((LEFT / WIDTH, BOTTOM / height, 1 - (LEFT + RIGHT) / WIDTH, ROW * len(rows) / height))
    estimate, low, high = (rows[name].to_numpy() * rows["unit"].to_numpy() for name in ("estimate", "low", "high"))
    places, colours = range(len(rows)), [OUTCOMES.get(outcome, GREY) for outcome in rows["outcome"]]
    axes.axvline(0, color="black", linewidth=0.8)
    axes.axvline(estimate[0], color=GREY, linewidth=0.8, linestyle="--")
    axes.hlines(places, low, high, colours)
    axes.scatter(estimate, places, 18, colours, zorder=3)
    beside = axes.get_yaxis_transform()
    for place, row in enumerate(rows.itertuples()):
        axes.text(-0.02, place, verdicts.named(row), transform=beside, ha="right", va="center")
        axes.text(1.03, place, f"{row.outcome}: p = {row.p:.2g}, n = {row.n:.0f}", transform=beside, va="center")
    reach, (left, right) = WIDEST * max(abs(low[0]), abs(high[0])), axes.get_xlim()
    axes.set(xlim=(max(left, -reach), min(right, reach)), ylim=(len(rows) - 0.5, -0.5), yticks=[])
    axes.set_xlabel("estimate, in the units of the main regressors")
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.spines["left"].set_visible(False)
    return figure
