"""Figures of regressions."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from bidsrl.core.algebra import residuals
from bidsrl.regression.linear import Regression
from bidsrl.regression.matrix import INTERCEPT
from bidsrl.report.style import panels, spoken, styled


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
