"""The section of the group's report that is about robustness and reliability."""

import pandas as pd

from bidsrl.core.problems import listing
from bidsrl.report.look import spoken
from bidsrl.report.page import Section
from bidsrl.report.robustness_figures import forest
from bidsrl.robustness.variants import MAIN, NO_MODEL, TIME
from bidsrl.robustness.verdicts import ABSENT, FINDING, HOLDS, UNCERTAIN

# Of protected exceedance. Either of two equally common models can reach it, so together they do in 5% of studies.
CONVINCING = 0.975
KEY = (
    "An effect vanishes if it falls under half its size, by more than noise explains, and is no longer significant. It "
    "is imprecise if it loses significance otherwise, as it does when a further regressor is collinear with it."
)


def add_findings(
    section: Section, table: pd.DataFrame, verdicts: pd.DataFrame, group_only: list[str], alpha: float, plots: int
) -> None:
    counts, significant = verdicts["verdict"].value_counts(), verdicts["verdict"] != ABSENT
    section.text(
        f"Each region's mean was tested for each contrast and effect: {len(verdicts)} tests, of which "
        f"{significant.sum()} have an uncorrected p under {alpha:g}, where chance alone would give about "
        f"{alpha * len(verdicts):.1f}. Each was estimated again under other reasonable analyses: "
        f"{counts.get(HOLDS, 0)} hold in all, {verdicts['depends_on'].count()} depend on one, and "
        f"{counts.get(UNCERTAIN, 0)} are uncertain. {KEY} All are in group/robustness.tsv."
    )
    if group_only:
        section.text(
            f"Regions that exist only at the group level ({listing(group_only)}) have no time series. They were "
            "tested only with model fit as a covariate and with each participant left out, which says nothing about "
            "their regressors."
        )
    # Confirmatory tests first, and differences between people before group means.
    shown = verdicts.assign(of_mean=verdicts["effect"] == "mean")[significant | verdicts["primary"]]
    shown = shown.assign(lesser=(shown["verdict"] == ABSENT) | ~(shown["primary"] | (shown["q_fdr"] < alpha)))
    shown = shown.sort_values(["lesser", "primary", "of_mean", "p"], ascending=[True, False, True, True])
    by_finding = table.dropna(subset="p").groupby(FINDING)
    for finding in shown[:plots].itertuples():
        where = f"GLM {finding.glm}" + f", analysis {finding.analysis}" * (finding.analysis != MAIN)
        section.heading(f"{finding.region}, {finding.contrast}: {finding.effect} ({where})")
        section.text(finding.sentence)
        caption = f"Estimates with 95% intervals. A positive one means that {finding.meaning}."
        family = ((verdicts["effect"] == finding.effect) & (verdicts["analysis"] == finding.analysis)).sum()
        caption += f" Corrected over the {family} tests of this effect, the main one has q = {finding.q_fdr:.2g}."
        section.figure(forest(by_finding.get_group(tuple(getattr(finding, name) for name in FINDING))), caption)
    if len(rest := shown[plots:]):
        section.heading("Further findings")
        caption = "As in group/robustness_verdicts.tsv. `plots` under [robustness] gives more of them a figure."
        section.table(rest[["verdict", "q_fdr", "sentence"]].rename(columns={"q_fdr": "q"}), caption)


def add_comparison(section: Section, table: pd.DataFrame) -> None:
    keys, models = ["region", "glm"], table["model"].unique()
    wide = table.pivot_table("protected_exceedance", keys, "model", sort=False)[models]
    best = wide.idxmax(axis=1).where(wide.max(axis=1) >= CONVINCING, "undecided")
    section.heading("Which model's signals explain each region")
    section.table(
        wide.round(3).assign(favoured=best).reset_index(),
        f"Protected exceedance; a model is favoured from {CONVINCING}. Each has those of the GLM's signals that are "
        "its own, and predicts each participant's series from other participants' coefficients, so a further regressor "
        f"gains nothing by itself. `{NO_MODEL}` has no learning signal, and `{TIME}` has that count in their place.",
    )


def add_reliability(section: Section, table: pd.DataFrame) -> None:
    section.heading("Reliability of what enters the regressions")
    for note, rows in table.groupby("note", sort=False):
        section.text(f"There is none for {listing(rows['measure'].unique())}. {note}")
    if (table := table[table["note"].isna()]).empty:
        return
    section.table(
        table.drop(columns=["note", "correlation"]).assign(measure=table["measure"].map(spoken)),
        "The agreement of two halves of each participant's data, stepped up to the whole, with 95% intervals. A "
        "measure cannot be expected to correlate with anything by more than the square root of its reliability. "
        "Parameters are fitted to each half with no prior, so hierarchical estimates may be more reliable than this.",
    )
