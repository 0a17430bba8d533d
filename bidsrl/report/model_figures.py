"""Figures that judge a model."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bidsrl.report.style import COLOURS, GREY, panels, spoken, styled


def _title(*parts: object) -> str:
    return ", ".join(spoken(str(part)) for part in parts if pd.notna(part))


@styled
def predictive_curves(curves: pd.DataFrame, pavlovian: bool) -> Figure:
    groups = list(curves.groupby(["condition", "cue"], dropna=False))
    figure, axes = panels(len(groups), 2, 1.9)
    for axis, ((condition, cue), rows) in zip(axes, groups, strict=True):
        rows = rows[rows["n"] >= rows["n"].max() / 4]  # the last trials of the longest blocks show only a few people
        axis.fill_between(rows["trial"], rows["low"], rows["high"], alpha=0.25, linewidth=0)
        axis.plot(rows["trial"], rows["predicted"], label="model")
        axis.plot(rows["trial"], rows["observed"], ".", color="black", markersize=4, label="observed")
        axis.set(
            title=_title(condition, f"cue {cue}" if pd.notna(cue) else None),
            xlabel="trial since learning began" if pd.isna(cue) else "presentation of the cue",
            ylabel="response" if pavlovian else "share choosing the best option",
        )
        axis.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    axes[0].legend()
    return figure


@styled
def calibration(bins: pd.DataFrame, pavlovian: bool) -> Figure:
    groups = list(bins.groupby("condition", dropna=False))
    figure, axes = panels(len(groups), 3, 1.9)
    what = "response" if pavlovian else "share of the first option"
    for axis, (condition, rows) in zip(axes, groups, strict=True):
        axis.axline((rows["predicted"].mean(),) * 2, slope=1, color=GREY, linewidth=0.8)
        axis.plot(rows["predicted"], rows["observed"], "o-")
        axis.set(title=_title(condition), xlabel=f"predicted {what}", ylabel="observed")
    return figure


@styled
def performance(table: pd.DataFrame) -> Figure:
    groups = list(table.groupby("parameter", sort=False))
    figure, axes = panels(len(groups), 4, 1.4, top=0.4)
    for axis, (parameter, rows) in zip(axes, groups, strict=True):
        for condition, own in rows.groupby("condition", dropna=False):
            axis.plot(own["value"], own["performance"], ".-", label=_title(condition))
        limits = table["performance"].min() - 0.02, table["performance"].max() + 0.02
        axis.set(xlabel=spoken(str(parameter)), ylabel="share best", ylim=limits)
    if table["condition"].notna().any():
        figure.legend(*axes[0].get_legend_handles_labels(), loc="upper center", ncols=6)
    return figure


@styled
def recovery(pairs: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    """`summary` has a row for each parameter and condition, in the order of `pairs`."""
    groups = list(pairs.groupby(["parameter", "condition"], dropna=False, sort=False))
    figure, axes = panels(len(groups), 4, 1.35)
    for axis, (names, rows), correlation in zip(axes, groups, summary["correlation"], strict=True):
        if pd.notna(correlation):
            axis.text(0.04, 0.96, f"{correlation:.2f}".replace("-", "−"), transform=axis.transAxes, va="top")
        axis.axline((rows["truth"].median(),) * 2, slope=1, color=GREY, linewidth=0.8)
        axis.plot(rows["truth"], rows["estimate"], ".", markersize=3, alpha=0.7)
        axis.set(title=_title(*names), xlabel="true", ylabel="recovered")
        axis.locator_params(nbins=4)
    return figure


@styled
def effect_intervals(effects: pd.DataFrame) -> Figure:
    """One effect on every parameter, per SD of its predictor."""
    figure, (axis,) = panels(1, 1, 0.24 * len(effects) + 0.2, left=3.0, top=0.1)
    per_sd, places = effects["standardized"] / effects["estimate"], np.arange(len(effects))
    axis.axvline(0, color=GREY, linewidth=0.8)
    for ends, width in ((["simultaneous_low", "simultaneous_high"], 0.8), (["low", "high"], 2.5)):
        low, high = (effects[end] * per_sd for end in ends)
        axis.hlines(places, low, high, color=COLOURS[0], linewidth=width)
    axis.plot(effects["standardized"], places, "o")
    names = ["parameter", "condition", *["term"] * (effects["term"].nunique() > 1), "level"]
    axis.set_yticks(places, [_title(*row) for row in effects[names].to_numpy()])
    axis.set(xlabel="shift on the link's scale, per SD of the predictor", ylim=(len(effects) - 0.5, -0.5))
    return figure
