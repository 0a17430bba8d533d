"""Figures of designs, motion and regressions."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from bidsrl.core.algebra import residuals
from bidsrl.design.matrix import Design
from bidsrl.regression.linear import Regression
from bidsrl.regression.matrix import INTERCEPT
from bidsrl.report.style import COLOURS, GREY, panels, spoken, styled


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


@styled
def partial_regressions(regression: Regression) -> Figure:
    """The outcome against each term, both adjusted for the other terms."""
    terms = regression.coefficients[regression.coefficients["term"] != INTERCEPT]
    figure, axes = panels(len(terms), 3, 1.7, top=0.1)
    outcome, n = regression.outcome.to_numpy(), len(regression.outcome)
    for axis, term in zip(axes, terms.itertuples(), strict=True):
        others = regression.design.drop(columns=term.term).to_numpy()
        x, y = (residuals(values, others) for values in (regression.design[term.term].to_numpy(), outcome))
        line = np.linspace(x.min(), x.max(), 50)
        # The band allows for the uncertainty of the mean as well as of the slope.
        margin = special.stdtrit(term.df, 0.975) * term.se * np.sqrt(line**2 + (x**2).sum() / n)
        axis.fill_between(line, term.estimate * line - margin, term.estimate * line + margin, alpha=0.2, linewidth=0)
        axis.plot(line, term.estimate * line)
        axis.plot(x, y, ".", color="black", markersize=4)
        label, outcome_label = (f"{spoken(str(name))} (adjusted)" for name in (term.term, regression.outcome.name))
        axis.set(xlabel=textwrap.fill(label, 38), ylabel=textwrap.fill(outcome_label, 28))
        axis.ticklabel_format(scilimits=(-3, 7))
        axis.locator_params(nbins=4)
    return figure
