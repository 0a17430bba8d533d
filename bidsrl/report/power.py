"""The report of a power analysis."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bidsrl.core.algebra import HIGH_VIF
from bidsrl.report.page import Page, Section
from bidsrl.report.style import COLOURS, GREY, panels, spoken, styled

WANTED = 0.8
LINES = ["-", "--", ":", "-."]
BANDS = "Bands are 95% Monte Carlo intervals, which take the assumptions as right."
EFFECT = (
    "r is the correlation of the symptom with people's true values, which no study can measure without error. "
    "Each panel supposes that the symptom goes with that one and no other."
)


class Measure(NamedTuple):
    heading: str
    axis: str
    guide: float  # where a line is drawn
    meaning: str


MEASURES = {
    "parameter_power": Measure(
        "A symptom's effect on a parameter",
        "power",
        WANTED,
        "The share of studies in which the effect's simultaneous 95% interval, inside the hierarchy, would exclude 0. "
        f"That is corrected for the number of parameters, and predicted by a first-order form of the test. {EFFECT}",
    ),
    "region_power": Measure(
        "A symptom's effect on a region's signal",
        "power",
        WANTED,
        "The share of studies in which the symptom predicts the mean response of one region that was named "
        f"beforehand, two-sided and uncorrected. A search of the whole brain has far less power. {EFFECT}",
    ),
    "parameter_recovery": Measure(
        "Parameter recovery",
        "rank correlation",
        WANTED,
        "The rank correlation of people's true and estimated values. It is good from 0.8, and moderate from 0.5.",
    ),
    "model_recovery": Measure(
        "Model recovery",
        "share of studies",
        WANTED,
        "The share of studies simulated from a model in which the evidence chooses it over its rivals.",
    ),
    "vif": Measure(
        "Collinearity of the modulators",
        "VIF",
        HIGH_VIF,
        f"The median participant's VIF, in their worst run. The first level flags one above {HIGH_VIF}.",
    ),
}


class Assumptions(NamedTuple):
    settings: dict[str, Any]
    population: pd.DataFrame
    responses: pd.DataFrame


def power_report(table: pd.DataFrame, assumed: Assumptions, flags: list[str]) -> str:
    page = Page()
    for name, measure in MEASURES.items():
        if len(own := table[table["measure"] == name]):
            section, across = page[measure.heading], "trials" if name == "vif" else "participants"
            section.text(measure.meaning)
            if name != "vif" or own["trials"].nunique() > 1:
                section.figure(_curves(own, measure, across), BANDS)
            section.table(_wide(own, across), f"By the number of {across}, with 95% Monte Carlo intervals.")
    _describe(page["Assumptions"], assumed)
    return page.html("Power analysis", f"{assumed.settings['Model']}, on {assumed.settings['Sequences']}", flags)


def _describe(section: Section, assumed: Assumptions) -> None:
    section.text(
        "Everyone follows the model, nobody is excluded, and symptoms are normal and measured without error. A real "
        "study falls short of that, so read these figures as upper limits."
    )
    settings = pd.Series(assumed.settings, name="value").rename(lambda name: spoken(name, camel=True).lower())
    section.table(settings.rename_axis("setting").reset_index(), "Noise is the SD of the region's series, in percent.")
    section.table(assumed.population, "The simulated people. A spread is an SD on the link's scale: logit or log.")
    if len(assumed.responses):
        caption = "The true response to one SD of each modulator, over people. For an impulse, 1 peaks at 0.21%."
        section.table(assumed.responses, caption)


def _effect_names(table: pd.DataFrame) -> pd.Series:
    stated = table["effect"].map("r = {:g}".format, na_action="ignore")
    return stated.where(table["basis"] == "stated", table["basis"]).fillna("")


def _wide(table: pd.DataFrame, across: str) -> pd.DataFrame:
    cells = [f"{row.estimate:.2f} ({row.low:.2f} to {row.high:.2f})" for row in table.itertuples()]
    table = table.assign(cell=np.where(np.isfinite(table["estimate"]), cells, "not estimable"))
    keys = [key for key in ("target", "basis", "effect", "trials") if key != across and table[key].notna().any()]
    return table.pivot(index=keys, columns=across, values="cell").rename(columns=str).reset_index()


@styled
def _curves(table: pd.DataFrame, measure: Measure, across: str) -> Figure:
    table = table.assign(name=_effect_names(table), length=table["trials"] if across != "trials" else 0)
    names, lengths, targets = (list(table[key].unique()) for key in ("name", "length", "target"))
    figure, axes = panels(len(targets), min(4, max(len(targets), 2)), 1.6, top=0.8)
    legend = {}
    for ax, target in zip(axes, targets, strict=True):
        ax.axhline(measure.guide, color=GREY, linewidth=0.7)
        for (name, length), own in table[table["target"] == target].groupby(["name", "length"], sort=False):
            colour, line = COLOURS[names.index(name) % len(COLOURS)], LINES[lengths.index(length) % len(LINES)]
            label = ", ".join(filter(None, [name, length and f"{length} trials"]))
            x = own[across].to_numpy(float)
            (legend[label],) = ax.plot(x, own["estimate"], line, color=colour, marker="o", markersize=3)
            ax.fill_between(x, own["low"], own["high"], color=colour, alpha=0.15, linewidth=0)
        ax.set(title=spoken(target, camel=True).lower(), xlabel=across, ylabel=measure.axis)
        ax.set_ylim(min(0, table["low"].min()), None if across == "trials" else 1.02)
    if any(legend):
        figure.legend(legend.values(), legend, loc="upper center", ncols=min(len(legend), 5))
    return figure
