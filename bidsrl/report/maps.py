"""The section of the group's report that is about brain maps."""

import numpy as np
import pandas as pd

from bidsrl.report.brain_figures import axial_levels, glass_brain, slice_rows
from bidsrl.report.look import counted
from bidsrl.report.map_result import MapResult, surviving_map
from bidsrl.report.page import Section
from bidsrl.report.viewer import Viewer
from bidsrl.report.volumes import Backdrop, Volume
from bidsrl.study.imaging import Analysis, Group

CORRECTIONS = {"q_fdr": "FDR", "p_fwe": "FWE", "p_permutation": "permutation"}


def add_maps(section: Section, results: list[MapResult], group: Group, family: int, backdrop: Backdrop) -> None:
    results = sorted(results, key=lambda result: result.summary["role"].iloc[0])
    exploratory = sum(result.summary["role"].iloc[0] == "exploratory" for result in results)
    if group.primary:
        text = f"p_family corrects over {counted(family, 'confirmatory map')}. "
        text += f"The other {exploratory} are exploratory"
    else:
        text = (
            f"No map was named as confirmatory, so p_family corrects over {counted(family, 'map')}. All are exploratory"
        )
    section.text(f"{text}: some may show a cluster by chance.")
    for name, settings in {own.summary["analysis"].iloc[0]: own.settings for own in results}.items():
        section.text(f"Analysis {name}. {thresholds(settings, group.alpha)}")
    section.text(
        "Where a GLM has both the outcome and the prediction error, the prediction error's map tests the "
        "expectation that is subtracted from the outcome, unless it is orthogonalised ahead of the outcome."
    )
    overview = pd.DataFrame([_overview(result) for result in results]).convert_dtypes()
    caption = "Every map that was tested, and how many of its clusters pass each correction."
    survivors = [result for result in results if _survives(result)]
    section.table(overview, caption + (" Those in which something survives follow." if survivors else ""))
    if not survivors:
        section.text("Nothing survives correction in any map. That is no evidence that there is no effect.")
    viewer, following = Viewer(backdrop), Section()
    for result in sorted(survivors, key=_rank):
        _add_map(following, result, viewer)
    for result in results:
        if not viewer.full and not _survives(result):
            viewer.add(result, np.zeros(backdrop.box.shape, bool), _listed_peaks(result))
    section.heading("Viewer")
    section += [viewer.block(len(results)), *following]


def _survives(result: MapResult) -> bool:
    """In a small volume, a voxel can pass by permutation though it is in no cluster."""
    return bool(result.passes.any(axis=None) or result.summary.filter(like="voxels_by_").sum().sum())


def _rank(result: MapResult) -> tuple[str, float]:
    """Confirmatory maps come first, and then those with the strongest cluster."""
    p = result.clusters["p_permutation" if result.settings.permutations else "p_fwe"]
    return result.summary["role"].iloc[0], min(p, default=1)


def _listed_peaks(result: MapResult) -> pd.DataFrame:
    """The highest first."""
    peaks = result.peaks[result.peaks["listed"].astype(bool)]
    return peaks.sort_values(f"peak_{result.statistic}", key=abs, ascending=False, kind="stable")


def _add_map(section: Section, result: MapResult, viewer: Viewer) -> None:
    surviving = Volume(surviving_map(result), result.grid).on(viewer.backdrop.box.grid)
    peaks = _listed_peaks(result)
    peaks = peaks[peaks["cluster"].isin(result.clusters["cluster"][result.passes.any(axis=1)])]
    section.heading(f"{result.name}, {result.summary['role'].iloc[0]}")
    _add_figures(section, result, surviving, peaks, viewer.backdrop)
    if not viewer.full:
        section.append({"map": viewer.add(result, np.nan_to_num(surviving) != 0, peaks)})
    _add_tables(section, result)


def thresholds(settings: Analysis, alpha: float) -> str:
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


def _overview(result: MapResult) -> dict[str, object]:
    passed = result.passes.sum()
    row = result.summary[["analysis", "glm", "contrast", "effect", "role", "n"]].iloc[0].to_dict()
    row |= {"clusters": len(result.clusters), "FDR": passed["q_fdr"], "FWE": passed["p_fwe"]}
    row |= {"permutation": passed["p_permutation"]} if result.settings.permutations else {}
    row |= {"TFCE voxels": _by_tfce(result)} if result.settings.tfce else {}
    return row | {"least p_family": result.clusters["p_family"].min()}


def _add_figures(
    section: Section, result: MapResult, surviving: np.ndarray, peaks: pd.DataFrame, backdrop: Backdrop
) -> None:
    magnitudes, box = np.abs(surviving[np.nan_to_num(surviving) != 0]), backdrop.box
    least = float(magnitudes.min(initial=result.summary["threshold"].iloc[0]))
    scale = least, float(magnitudes.max(initial=least + 1))
    levels = axial_levels(box, peaks.drop_duplicates("cluster")["z"].tolist())
    caption = f"The clusters and voxels that pass a correction, over {backdrop.name}. Left is on the left."
    figure = slice_rows({"": Volume(surviving, box.grid)}, backdrop, levels, scale, result.statistic)
    section.figure(figure, f"{caption} {result.legend}")
    caption = "The same as a glass brain: the most extreme value along each line of sight. Grey is the search volume."
    section.figure(glass_brain(surviving, box, scale, result.statistic), caption)


def _add_tables(section: Section, result: MapResult) -> None:
    passed, summary = result.passes, result.summary
    if (disputed := result.disputed).any():
        numbers = ", ".join(map(str, result.clusters["cluster"][disputed]))
        section.text(f"Random fields and permutation disagree on cluster {numbers}. Permutation assumes less.")
    clusters = result.clusters[passed.any(axis=1)]
    verdicts = [
        ", ".join(name for column, name in CORRECTIONS.items() if passed.loc[row, column]) or "peak only"
        for row in clusters.index
    ]
    names = ["cluster", "direction", "size", "p_uncorrected", "p_fwe", "q_fdr", "p_permutation", "p_size", "p_family"]
    caption = "Sizes are in voxels. p_permutation tests mass. group/clusters.tsv also lists those that do not pass."
    section.table(clusters[names].assign(passes=verdicts).dropna(axis=1, how="all"), caption)
    peaks = result.peaks[result.peaks["listed"] & result.peaks["cluster"].isin(clusters["cluster"])]
    peaks = peaks.filter(regex="^(cluster|peak_.|z_score|[xyz]|[pq]_.*|label_.*)$").dropna(axis=1, how="all")
    section.table(peaks, "Up to three peaks of each, over 8 mm apart, with each peak's own p-values. Places are in mm.")
    section.text(_footer(summary))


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
