"""The section of the group's report that is about brain maps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsrl.core.grid import Grid
from bidsrl.report.brain_figures import glass_brain
from bidsrl.report.page import Section
from bidsrl.study.imaging import Analysis, Group

VERDICTS = {
    (True, True): "both",
    (True, False): "FDR only",
    (False, True): "permutation only",
    (False, False): "peak only",
}


@dataclass(frozen=True)
class MapResult:
    name: str
    meaning: str
    settings: Analysis
    grid: Grid
    read: Callable[[str], np.ndarray | None]  # a statistic's volume
    clusters: pd.DataFrame
    peaks: pd.DataFrame
    summary: pd.DataFrame

    def passes(self, alpha: float) -> pd.DataFrame:
        """By cluster: whether it passes FDR and permutation, and whether a peak in it does."""
        by_peak = (self.peaks[["p_fwe", "q_fdr", "p_permutation", "p_tfce"]] <= alpha).any(axis=1)
        passed = self.clusters[["q_fdr", "p_permutation"]] <= alpha
        return passed.assign(peak=self.clusters["cluster"].isin(self.peaks["cluster"][by_peak]))

    def disputed(self, alpha: float) -> pd.Series:
        passed = self.passes(alpha)
        return (passed["q_fdr"] != passed["p_permutation"]) & bool(self.settings.permutations)


def add_maps(section: Section, results: list[MapResult], group: Group, family: int) -> None:
    results = sorted(results, key=lambda result: result.summary["role"].iloc[0])
    exploratory = sum(result.summary["role"].iloc[0] == "exploratory" for result in results)
    if group.primary:
        text = f"{family} map(s) are confirmatory, and p_family corrects over them. "
        text += f"The other {exploratory} are exploratory"
    else:
        text = f"No map was named as confirmatory, so p_family corrects over all {family}. They are exploratory"
    section.text(f"{text}: some may show a cluster by chance.")
    for name, settings in {own.summary["analysis"].iloc[0]: own.settings for own in results}.items():
        section.text(f"Analysis {name}. {_method(settings, group.alpha)}")
    section.text(
        "Where a GLM has both the outcome and the prediction error, the prediction error's map tests the "
        "expectation that is subtracted from the outcome."
    )
    overview = pd.DataFrame([_overview(result, group.alpha) for result in results]).convert_dtypes()
    shown = [result for result in results if result.passes(group.alpha).any(axis=None) or _by_tfce(result)]
    caption = "Every map that was tested, and how many of its clusters pass each correction."
    section.table(overview, caption + (" Those in which something survives follow." if shown else ""))
    if not shown:
        section.text("Nothing survives correction in any map. That is no evidence that there is no effect.")
    for result in shown:
        _add_map(section, result, group.alpha)


def _method(settings: Analysis, alpha: float) -> str:
    directions = "in each direction" if settings.direction == "both" else f"in the {settings.direction} direction"
    where = f"within {settings.within}" if settings.within else "over the brain"
    permuted = f", and their mass by up to {settings.permutations:,} permutations" if settings.permutations else ""
    if settings.permutations and settings.blocks:
        permuted += f" {'of whole' if settings.whole_blocks else 'within'} blocks of {settings.blocks}"
    return (
        f"Clusters were formed at one-sided p < {settings.cluster_forming_p:g} {directions}, and tested {where} at "
        f"{alpha:g} by topological FDR{permuted}. Covariates: {', '.join(settings.covariates) or 'none'}."
    ) + (f" Participants: {settings.subset}." if settings.subset else "")


def _by_tfce(result: MapResult) -> int:
    return int(result.summary["voxels_by_tfce"].sum()) if result.settings.tfce else 0


def _overview(result: MapResult, alpha: float) -> dict[str, object]:
    passed = result.passes(alpha).sum()
    row = result.summary[["analysis", "glm", "contrast", "effect", "role", "n"]].iloc[0].to_dict()
    row |= {"clusters": len(result.clusters), "FDR": passed["q_fdr"]}
    row |= {"permutation": passed["p_permutation"]} if result.settings.permutations else {}
    row |= {"TFCE voxels": _by_tfce(result)} if result.settings.tfce else {}
    return row | {"least p_family": result.clusters["p_family"].min()}


def _add_map(section: Section, result: MapResult, alpha: float) -> None:
    passed, summary = result.passes(alpha), result.summary
    stat = summary["statistic"].iloc[0]
    section.heading(f"{result.name}, {summary['role'].iloc[0]}")
    surviving = surviving_map(result, alpha)
    meaning = f"F tests whether {result.meaning}" if stat == "F" else f"Red means that {result.meaning}"
    section.figure(
        glass_brain(surviving, result.grid, stat), f"The clusters and voxels that pass a correction. {meaning}."
    )
    if (disputed := result.disputed(alpha)).any():
        numbers = ", ".join(map(str, result.clusters["cluster"][disputed]))
        section.text(f"Random-field FDR and permutation disagree on cluster {numbers}. Permutation assumes less.")
    clusters = result.clusters[passed.any(axis=1)]
    verdicts = [
        VERDICTS[pair] for pair in passed.loc[clusters.index, ["q_fdr", "p_permutation"]].itertuples(False, None)
    ]
    names = ["cluster", "size", "p_uncorrected", "p_fwe", "q_fdr", "p_permutation", "p_size", "p_family"]
    caption = "Sizes are in voxels. p_permutation tests mass. group/clusters.tsv also lists those that do not pass."
    section.table(clusters[names].assign(passes=verdicts).dropna(axis=1, how="all"), caption)
    peaks = result.peaks[result.peaks["listed"] & result.peaks["cluster"].isin(clusters["cluster"])]
    peaks = peaks.filter(regex="^(cluster|peak_.|z_score|[xyz]|[pq]_.*|label_.*)$").dropna(axis=1, how="all")
    section.table(peaks, "Up to three peaks of each, over 8 mm apart, with each peak's own p-values. Places are in mm.")
    section.text(_footer(summary))


def surviving_map(result: MapResult, alpha: float) -> np.ndarray:
    """The statistic where it passes any correction, 0 elsewhere, and NaN outside the search volume."""
    summary = result.summary.iloc[0]
    values, by_fdr = (result.read(summary["statistic"] + ending) for ending in ("", "Fdr"))
    assert values is not None
    assert by_fdr is not None
    signs = [-1 if direction == "negative" else 1 for direction in result.summary["direction"]]
    heights = result.summary[["critical_peak_fwe", "critical_peak_fdr"]].min(axis=1).astype(np.float32)
    passed = np.any([sign * values >= height for sign, height in zip(signs, heights, strict=True)], axis=0)
    passed |= np.nan_to_num(by_fdr) != 0
    for name in ("pMass", "pVoxel", "pTfce"):
        passed |= False if (p := result.read(name)) is None else p <= np.float32(alpha)
    return np.where(passed, values, values * 0)


def _footer(summary: pd.DataFrame) -> str:
    def least(value: float) -> str:
        return f"{value:.4g}" if np.isfinite(value) else "none"

    first = summary.iloc[0]
    df = f"{first['num_df']}, {first['df']}" if first["statistic"] == "F" else first["df"]
    text = (
        f"Threshold {first['statistic']}({df}) = {first['threshold']:.2f}; {first['voxels']:,} voxels, "
        f"{first['resels']:.1f} resels; FWHM {first['fwhm_x']:.1f} × {first['fwhm_y']:.1f} × {first['fwhm_z']:.1f} mm. "
        f"By chance, {first['expected_clusters']:.1f} clusters of {first['expected_size']:.1f} voxels are expected."
    )
    for row in summary.itertuples():
        text += (
            f" {row.direction.title()} direction: {row.clusters} clusters, set-level p = {row.p_set:.3g}; "
            f"critical peak {least(row.critical_peak_fwe)} (FWE) and {least(row.critical_peak_fdr)} (FDR); "
            f"critical size {least(row.critical_size_fwe)} (FWE) and {least(row.critical_size_fdr)} (FDR)."
        )
    return text
