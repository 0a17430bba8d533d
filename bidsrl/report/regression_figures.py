"""Figures of regressions."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy import special

from bidsrl.core.algebra import residuals
from bidsrl.regression.robust import RowSandwich
from bidsrl.regression.specification import ROBUST, Specification, varies_within
from bidsrl.regression.wald import t_tests
from bidsrl.report.style import COLOURS, GREY, panels, spoken, styled

MOST_PANELS, MOST_ROWS = 24, 200
ROW_HEIGHT, LETTER_WIDTH = 0.19, 0.068  # inches

Units = Mapping[str, str]  # by column, where they are known


def _label(name: object, units: Units, *remarks: str) -> str:
    within = ", ".join(filter(None, [units.get(str(name)), *remarks]))
    return str(name).replace(":", " × ") + (f" ({within})" if within else "")


def _dots(axis: Axes, x: np.ndarray, y: np.ndarray, x_label: str, y_label: str) -> None:
    axis.plot(x, y, ".", color="black", markersize=4)
    axis.set(xlabel=textwrap.fill(spoken(x_label), 38), ylabel=textwrap.fill(spoken(y_label), 28))
    axis.ticklabel_format(scilimits=(-3, 7))
    axis.locator_params(nbins=4)


def _line(axis: Axes, x: np.ndarray, y: np.ndarray, errors: str | None) -> None:
    """Draw the least-squares line and, given a kind of errors, its 95% band."""
    centred, along = x - x.mean(), np.linspace(x.min(), x.max(), 50) - x.mean()
    slope = centred @ y / (centred @ centred)
    if errors == ROBUST:
        sandwich = RowSandwich(np.column_stack([np.ones(len(x)), centred]), y)
        tests = [sandwich.test(np.array([1, place])) for place in along]
        se = np.array([test.se[0] for test in tests])
        df = np.array([test.df for test in tests])
    else:
        df = np.array(len(x) - 2)
        noise = np.sqrt(((y - y.mean() - slope * centred) ** 2).sum() / df)
        se = noise * np.sqrt(1 / len(x) + along**2 / (centred @ centred))
    line = t_tests(y.mean() + slope * along, se, df)
    axis.plot(along + x.mean(), line["estimate"])
    if errors:
        axis.fill_between(along + x.mean(), line["low"], line["high"], alpha=0.2, linewidth=0)


@styled
def partial_regressions(model: Specification, terms: pd.DataFrame, units: Units) -> Figure:
    """The outcome against each term, both adjusted for the other terms."""
    design, terms = model.fixed.table, terms.tail(MOST_PANELS)
    figure, axes = panels(len(terms), 3, 1.7, top=0.1)
    df = len(design) - design.shape[1]
    noise = np.sqrt((residuals(model.outcome.to_numpy(), design.to_numpy()) ** 2).sum() / df)
    waist = special.stdtrit(df, 0.975) * noise / np.sqrt(len(design))
    for axis, term in zip(axes, terms.itertuples(), strict=True):
        others = design.drop(columns=term.term).to_numpy()
        x, y = (residuals(values.to_numpy(), others) for values in (design[term.term], model.outcome))
        along = np.linspace(x.min(), x.max(), 50)
        # The band's slopes are the table's interval, and its waist is the uncertainty of the mean.
        margin = np.hypot((term.high - term.estimate) * along, waist)
        axis.fill_between(along, term.estimate * along - margin, term.estimate * along + margin, alpha=0.2, linewidth=0)
        axis.plot(along, term.estimate * along)
        _dots(axis, x, y, _label(term.term, units, "adjusted"), _label(model.outcome.name, units, "adjusted"))
    for axis in axes[1::3] + axes[2::3]:
        axis.set_ylabel("")
    return figure


@styled
def scatter(model: Specification, units: Units) -> Figure:
    figure, (axis,) = panels(1, 3, 1.7, top=0.1)
    x = model.fixed.table.iloc[:, 1]
    _dots(axis, x.to_numpy(), model.outcome.to_numpy(), _label(x.name, units), _label(model.outcome.name, units))
    return figure


def cells(model: Specification, units: Units, banded: bool) -> Figure | None:
    """The outcome against a measure, in each region and signal. None unless each has a row per participant."""
    variables = list(dict.fromkeys(variable for term in reversed(model.formula.terms) for variable in term))
    within = [one for one in variables if varies_within(model, one)]
    factors = [one for one in variables if model.values[one].dtype == "category" and one in within]
    measure = next((one for one in variables if model.values[one].dtype != "category" and one not in within), None)
    if not (model.random and factors and measure):
        return None
    table = pd.DataFrame({"x": model.values[measure].array, "y": model.outcome.array, "who": model.groups})
    by_cell = table.groupby([model.values[factor].to_numpy() for factor in reversed(factors)])
    if by_cell.ngroups > MOST_PANELS or not all(own["who"].is_unique for _, own in by_cell):
        return None
    across = min(model.values[factors[0]].nunique(), 4)
    labels = _label(measure, units), _label(model.outcome.name, units)
    return _cell_panels(dict(list(by_cell)), max(across, 3), *labels, model.errors if banded else None)


@styled
def _cell_panels(cells: dict[tuple, pd.DataFrame], across: int, x_name: str, y_name: str, errors: str | None) -> Figure:
    figure, axes = panels(len(cells), across, 1.5)
    for axis, (levels, own) in zip(axes, cells.items(), strict=True):
        x, y = own["x"].to_numpy(), own["y"].to_numpy()
        if len(x) > 2 and np.ptp(x):
            _line(axis, x, y, errors)
        _dots(axis, x, y, x_name, y_name)
        axis.set_title(spoken(", ".join(map(str, levels))))
    return figure


def _row_panels(count: int, labels: list[str]) -> tuple[Figure, list[Axes]]:
    """Side by side, with a labelled row for each of `labels` from the top."""
    labels = [label if len(label) <= 60 else f"{label[:28]}…{label[-31:]}" for label in labels]
    left = max(0.3 + LETTER_WIDTH * max(map(len, labels)), 0.75)
    figure, axes = panels(count, count, max(ROW_HEIGHT * len(labels), 0.5), left, top=0.6)
    for axis in axes:
        axis.set(yticks=[], ylim=(len(labels) - 0.5, -0.5))
        axis.locator_params(axis="x", nbins=4)
    axes[0].set_yticks(range(len(labels)), labels)
    return figure, axes


def _title(axis: Axes, text: str, across: int) -> None:
    axis.set_title(textwrap.fill(text.replace(":", " × "), 72 // across, max_lines=3, break_long_words=False))


@styled
def forest(tables: dict[str, pd.DataFrame], label: str, units: str) -> Figure:
    """A panel for each table. Estimates are standardized, if it says how."""
    labels = list(dict.fromkeys(name for table in tables.values() for name in table[label]))[:MOST_ROWS]
    figure, axes = _row_panels(len(tables), labels)
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        table = table.set_index(label).reindex(labels)
        factor = table.get("standardized", table["estimate"]) / table["estimate"]
        rows, passes = np.arange(len(labels)), table["p_family"].fillna(table["p"]) < 0.05
        axis.axvline(0, color=GREY, linewidth=0.8)
        axis.hlines(rows, table["low"] * factor, table["high"] * factor)
        faces = np.where(passes, COLOURS[0], "white")
        axis.scatter(table["estimate"] * factor, rows, 18, faces, edgecolors=COLOURS[0], zorder=3)
        axis.set_xlabel(textwrap.fill(units, 66 // len(tables)))
        _title(axis, title, len(tables))
    return figure


@styled
def jackknives(tests: pd.DataFrame, left_out: pd.DataFrame) -> Figure:
    """A row for each member and rival. Rivals are numbered in the order of the table of comparisons."""
    tests = tests.assign(number=tests.groupby("member").cumcount() + 1).head(MOST_ROWS)
    several = tests["number"].max() > 1
    labels = [f"{test.member} rival {test.number}".strip() if several else test.member for test in tests.itertuples()]
    # A logarithmic axis has no place for a p that has been rounded to 0.
    tests, left_out = (table.assign(p=table["p"].clip(lower=1e-300)) for table in (tests, left_out))
    statistics = {"p": "p", "aic_difference": "AIC of the rival less that of the formula"}
    statistics = {name: text for name, text in statistics.items() if tests[name].notna().any()}
    figure, axes = _row_panels(len(statistics), labels)
    by_test, rows = left_out.groupby(["member", "rival"]), np.arange(len(tests))
    for axis, (name, text) in zip(axes, statistics.items(), strict=True):
        for row, test in zip(rows, tests.itertuples(), strict=True):
            values = by_test.get_group((test.member, test.rival))[name]
            axis.plot(values, row + np.linspace(-0.25, 0.25, len(values)), ".", color=COLOURS[0], markersize=3)
        axis.vlines(tests[name], rows - 0.4, rows + 0.4, color="black", zorder=3)
        if name == "p":
            axis.axvline(0.05, color=COLOURS[1], linestyle=":")
            axis.set_xscale("log")
            axis.xaxis.set_major_locator(LogLocator(numticks=5))
            axis.minorticks_off()
        axis.set_xlabel(textwrap.fill(text, 30))
    return figure


@styled
def mediation_diagram(paths: pd.DataFrame) -> Figure:
    figure, (axis,) = panels(1, 1, 2.0, left=0.1, top=0.1)
    axis.set(xlim=(0, 1), ylim=(0, 1))
    axis.axis("off")
    paths, box = paths.set_index("path"), {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": GREY}
    names = paths.loc["a", "predictor"], paths.loc["a", "outcome"], paths.loc["b", "outcome"]
    places = (0.15, 0.1), (0.5, 0.9), (0.85, 0.1)
    boxes = [
        axis.text(*place, textwrap.fill(spoken(name), 28), ha="center", va="center", bbox=box)
        for name, place in zip(names, places, strict=True)
    ]
    for start, end in (0, 1), (1, 2), (0, 2):
        ends = {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        axis.annotate("", places[end], places[start], arrowprops={"arrowstyle": "-|>", "color": "black", **ends})
    labels = {"a": ("a", 0.22, 0.58), "b": ("b", 0.78, 0.58), "indirect": ("a × b", 0.5, 0.45)}
    labels |= {"c_prime": ("c’", 0.5, 0.16), "c": ("c", 0.5, 0.02)}
    for name, (symbol, x, y) in labels.items():
        size, low, high = paths.loc[name, ["standardized", "standardized_low", "standardized_high"]]
        interval = "" if np.isnan(low) else f" [{low:.2f}, {high:.2f}]"
        axis.text(x, y, f"{symbol} = {size:.2f}{interval}".replace("-", "−"), ha="center", va="center")
    return figure
