"""What both reports show of regions."""

import pandas as pd

from bidsrl.report.design_figures import responses
from bidsrl.report.page import Section

MOST_REGIONS, MODULATORS_PER_FIGURE = 12, 8


def add_responses(section: Section, glm: str, table: pd.DataFrame) -> None:
    regions, contrasts = (table[name].unique() for name in ("region", "contrast"))
    caption = (
        f"GLM {glm}: the change in signal after each event, with no assumed shape, when its modulator is below and "
        "above the participant's mean. Other events, confounds and drifts are taken out."
    )
    caption += " Bands are 95% intervals over participants, for each time alone." if "low" in table else ""
    caption += f" These are the first {MOST_REGIONS} regions." if len(regions) > MOST_REGIONS else ""
    for start in range(0, len(contrasts), MODULATORS_PER_FIGURE):
        own = table["region"].isin(regions[:MOST_REGIONS]) & table["contrast"].isin(
            contrasts[start:][:MODULATORS_PER_FIGURE]
        )
        if own.any():
            section.figure(responses(table[own]), caption)
