"""The section of the group's report that is about brain maps."""

import numpy as np
import pandas as pd

from bidsrl.report.brain_figures import axial_levels, glass_brain, slice_rows
from bidsrl.report.look import counted
from bidsrl.report.map_result import MapResult
from bidsrl.report.page import Section
from bidsrl.report.viewer import Viewer
from bidsrl.report.volumes import Backdrop, Volume
from bidsrl.study.imaging import Analysis, Group


def add_maps(
    section: Section, results: list[MapResult], group: Group, family: int, maps: int, backdrop: Backdrop
) -> None:
    results = sorted(results, key=lambda result: result.summary["role"].iloc[0])
    if not group.primary:
        section.text("No map was named as confirmatory, so all are exploratory.")
    section.text(f"{over_maps(group, family, maps)} That p is p_study.")
    for name, settings in {result.summary["analysis"].iloc[0]: result.settings for result in results}.items():
        section.text(f"Analysis {name}. {thresholds(settings)}")
    section.text(
        "Where a GLM has both the outcome and the prediction error, the prediction error's map tests the "
        "expectation that is subtracted from the outcome, unless it is orthogonalised ahead of the outcome."
    )
    overview = pd.DataFrame([_overview(result) for result in results]).convert_dtypes()
    caption = "Every map that was tested, and how many of its clusters are findings."
    with_findings = [result for result in results if len(result.findings)]
    section.table(overview, caption + (" The maps that have any follow." if with_findings else ""))
    if not with_findings:
        section.text("Nothing survives correction in any map. That is no evidence that there is no effect.")
    viewer, following = Viewer(backdrop), Section()
    for result in sorted(with_findings, key=_rank):
        _add_map(following, result, viewer)
    for result in results:
        if not viewer.full and result.findings.empty:
            viewer.add(result, np.zeros(backdrop.box.shape, bool), _listed_peaks(result))
    section.heading("Viewer")
    section += [viewer.block(len(results)), *following]


def _rank(result: MapResult) -> tuple[str, float]:
    """Confirmatory maps come first, and then those with the strongest cluster."""
    return result.summary["role"].iloc[0], result.findings["p_study"].min()


def _listed_peaks(result: MapResult) -> pd.DataFrame:
    """The highest first."""
    peaks = result.peaks[result.peaks["listed"].astype(bool)]
    return peaks.sort_values(f"peak_{result.statistic}", key=abs, ascending=False, kind="stable")


def _add_map(section: Section, result: MapResult, viewer: Viewer) -> None:
    surviving = Volume(result.finding_map(), result.grid).on(viewer.backdrop.box.grid)
    peaks = _listed_peaks(result)
    peaks = peaks[peaks["cluster"].isin(result.findings["cluster"])]
    section.heading(f"{result.name}, {result.summary['role'].iloc[0]}")
    _add_figures(section, result, surviving, peaks, viewer.backdrop)
    if not viewer.full:
        section.append({"map": viewer.add(result, np.nan_to_num(surviving) != 0, peaks)})
    _add_tables(section, result)


def over_maps(group: Group, family: int, maps: int) -> str:
    """The sentence that says what a finding is."""
    if group.primary:
        over = f"{counted(family, 'confirmatory map')} (in an exploratory map, over all {maps})"
    else:
        over = counted(family, "map")
    return (
        f"A cluster was a finding if its family-wise p was at most {group.alpha:g} after Bonferroni's correction "
        f"over {over}."
    )


def thresholds(settings: Analysis) -> str:
    """The sentences that say how an analysis's clusters were formed and tested."""
    directions = "in each direction" if settings.direction == "both" else f"in the {settings.direction} direction"
    where = f"within {settings.within}" if settings.within else "over the brain"
    if settings.by_fields:
        test = f"their size was tested {where} by random-field theory"
    else:
        test = f"their mass was tested {where} against up to {settings.permutations:,} resamples"
    sentences = [
        f"Clusters were formed at one-sided p < {settings.cluster_forming_p:g} {directions}, and {test}.",
        f"Covariates of the effects: {', '.join(settings.covariates) or 'none'}.",
    ]
    if settings.blocks and not settings.whole_blocks:
        sentences.append(f"Effects were tested within the levels of {settings.blocks}.")
    elif settings.blocks and settings.permutations:
        sentences.append(f"Participants with the same {settings.blocks} were resampled as one.")
    if settings.subset:
        sentences.append(f"Participants: {settings.subset}.")
    return " ".join(sentences)


def _overview(result: MapResult) -> dict[str, object]:
    row = result.summary[["analysis", "glm", "contrast", "effect", "role", "n"]].iloc[0].to_dict()
    counts = {"clusters": len(result.clusters), "findings": len(result.findings)}
    return row | counts | {"least p_study": result.clusters["p_study"].min()}


def _add_figures(
    section: Section, result: MapResult, surviving: np.ndarray, peaks: pd.DataFrame, backdrop: Backdrop
) -> None:
    magnitudes, box = np.abs(surviving[np.nan_to_num(surviving) != 0]), backdrop.box
    least = float(magnitudes.min(initial=result.summary["threshold"].iloc[0]))
    scale = least, float(magnitudes.max(initial=least + 1))
    levels = axial_levels(box, peaks.drop_duplicates("cluster")["z"].tolist())
    caption = f"The clusters that are findings, over {backdrop.name}. Left is on the left."
    figure = slice_rows({"": Volume(surviving, box.grid)}, backdrop, levels, scale, result.statistic)
    section.figure(figure, f"{caption} {result.legend}")
    caption = "The same as a glass brain: the most extreme value along each line of sight. Grey is the search volume."
    section.figure(glass_brain(surviving, box, scale, result.statistic), caption)


def _add_tables(section: Section, result: MapResult) -> None:
    clusters = result.findings[["cluster", "direction", "size", "p_study", "p_permutation", "p_fwe", "q_fdr"]]
    caption = (
        "Sizes are in voxels. p_study decides. The others are corrected within this map alone: p_permutation tests "
        "mass, and p_fwe and q_fdr size. group/clusters.tsv also lists the clusters that are not findings."
    )
    section.table(clusters.dropna(axis=1, how="all"), caption)
    peaks = result.peaks[result.peaks["listed"] & result.peaks["cluster"].isin(clusters["cluster"])]
    peaks = peaks.filter(regex="^(cluster|peak_.|z_score|[xyz]|p_fwe|q_fdr|p_tfce|label_.*)$")
    caption = "Up to three peaks of each, over 8 mm apart, with each peak's own p-values. Places are in mm."
    section.table(peaks.dropna(axis=1, how="all"), caption)
    section.text(_footer(result.summary))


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
