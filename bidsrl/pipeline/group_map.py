"""Step: one second-level test, its maps and its tables."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel import Nifti1Image

from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import Problems
from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.analyses import MAIN
from bidsrl.pipeline.effects import label_of
from bidsrl.pipeline.group_tests import GroupTest

if TYPE_CHECKING:
    from bidsrl.inference.second_level import Permutation, SecondLevel
    from bidsrl.inference.tables import Tables

STEP = "group_map_"
METHOD = {"inference", "permutations", "tfce", "cluster_forming_p", "direction", "whole_blocks", "within"}


@dataclass(frozen=True)
class MapJob:
    test: GroupTest
    search: np.ndarray | None  # the voxels of a small volume
    alpha: float
    seed: int
    output_dir: Path
    entities: dict[str, str]
    provenance: dict[str, Any]

    @property
    def megabytes(self) -> int:
        """Libraries, and some copies of everyone's brain voxels, which are about a quarter of the grid's."""
        copies = 2 + len(self.test.files) + bool(self.test.accounts)
        return round(450 + 1e-6 * copies * self.test.n * np.prod(self.test.grid.shape))

    @cached_property
    def step(self) -> Step:
        test, design = self.test, self.test.design
        names = {"glm": test.subject.glm, "contrast": test.subject.label, "effect": label_of(test.effect)}
        method = test.settings.model_dump(include=METHOD), test.blocks, self.search, self.alpha, self.seed
        key = digest(
            self.provenance,
            test.made_from,
            test.subject,
            design.table.reset_index(),
            design.tested,
            design.meaning,
            test.accounts,
            method,
        )
        analysis = "" if test.analysis == MAIN else f"analysis-{test.analysis}_"
        name = STEP + "_".join([test.analysis, *names.values()])
        return Step(self.output_dir, name, key, **self.entities, **names, analysis=analysis)


def test_map(job: MapJob, threads: int) -> None:
    problems = Problems()
    with problems.collect(job.output_dir, f"{job.test.name}: "), thread_pool(1):
        job.step.begin(job.provenance)
        _test(job, threads)
    problems.raise_any()


def _test(job: MapJob, threads: int) -> None:
    regressions = (_regress(job, *values) for values in job.test.read(threads))
    plain = next(regressions)
    result = reduce(lambda weakest, other: weakest.held_to(other), regressions, plain)
    settings = job.test.settings
    forming: dict[str, Any] = {"p": settings.cluster_forming_p, "direction": settings.direction}
    if settings.permutations:
        blocks = job.test.blocks if settings.whole_blocks else None
        permutation = result.permute(
            settings.permutations, job.seed, settings.tfce, **forming, threads=threads, blocks=blocks, whole_blocks=True
        )
        tables = replace(permutation.tables, by_fields=settings.by_fields)
    else:
        permutation = None
        tables = result.tables(**forming)

    summary = tables.summary(job.alpha).assign(
        statistic=result.statistic.name,
        n=len(result.data),
        num_df=result.statistic.rows,
        df=result.df,
        voxels=len(result.values),
        **{f"fwhm_{axis}": width for axis, width in zip("xyz", result.fwhm, strict=True)},
        resels=result.resels[3],
        permutations=permutation.arrangements if permutation else 0,
    )
    images = _statistic_maps(result, tables, job.alpha)
    if job.test.accounts:
        name = result.statistic.name
        images |= {f"{name}Weakest": images[name], name: plain.t or plain.F}
    about = _sidecar(job, result)
    notes = []
    if permutation:
        about |= {"Permutations": permutation.arrangements, "Exhaustive": permutation.exhaustive}
        for kind, image in _p_maps(permutation).items():
            images[f"p{kind.title()}"] = image
            # p is stored in single precision, in which 0.05 is a little over 0.05.
            passed = np.asarray(image.dataobj)[result.mask] <= np.float32(job.alpha)
            signs = np.sign(result.values[passed])
            summary[f"voxels_by_{kind}"] = [(signs == sign).sum() for sign in tables.threshold.signs]
        if permutation.exhaustive:
            text = f"With {len(result.data)} participants, all {permutation.arrangements + 1} sign flips were used"
            notes.append(Note(f"{text} for {job.test.effect}, so no p can be under {permutation.smallest_p:.3g}."))
    for name, image in images.items():
        job.step.image(Output.GROUP_MAP, image, about, stat=name)
    job.step.finish(notes, {"clusters": tables.clusters, "peaks": tables.peaks, "summary": summary})


def _regress(job: MapJob, data: np.ndarray, mask: np.ndarray) -> "SecondLevel":
    from bidsrl.inference.second_level import SecondLevel

    test = job.test
    result = SecondLevel(data, mask, test.grid, test.design.table.to_numpy(), test.design.weights)
    if test.blocks and not test.settings.whole_blocks:
        result = result.within_blocks(test.blocks)
    if job.search is not None:
        result = result.within(test.grid.mask_image(job.search))
    return result


def _statistic_maps(result: "SecondLevel", tables: "Tables", alpha: float) -> dict[str, Nifti1Image]:
    """The statistic, whole and in the clusters that survive each correction; the effect; and the clusters' numbers."""
    name = result.statistic.name
    values = result.values**2 if result.statistic.is_f else result.values
    maps = {name: values, "cluster": tables.numbers}
    if not result.statistic.is_f:
        maps["effect"] = result.effect_values
    corrections = {"Fdr": "q_fdr", "Fwe": "p_fwe"} | ({"Permutation": "p_permutation"} if tables.null else {})
    for ending, column in corrections.items():
        surviving = tables.clusters["cluster"][tables.clusters[column] <= alpha]
        maps[name + ending] = np.where(np.isin(tables.numbers, surviving), values, 0)
    return {stat: result.image(voxels) for stat, voxels in maps.items()}


def _p_maps(permutation: "Permutation") -> dict[str, Nifti1Image]:
    maps = {"voxel": permutation.p_voxel, "size": permutation.p_size, "mass": permutation.p_mass}
    return maps if permutation.p_tfce is None else maps | {"tfce": permutation.p_tfce}


def _sidecar(job: MapJob, result: "SecondLevel") -> dict[str, Any]:
    test, settings = job.test, job.test.settings
    return {
        "PositiveMeans": test.design.meaning,
        "FirstLevelContrasts": test.subject.weights,
        "DesignColumns": list(test.design.table),
        "TestedColumns": test.design.tested,
        "Participants": list(test.design.table.index),
        "Blocks": settings.blocks,
        "DegreesOfFreedom": result.df,
        "SmallVolume": settings.within,
        "FWHM": [float(width) if np.isfinite(width) else None for width in result.fwhm],
        "Resels": [float(count) if np.isfinite(count) else None for count in result.resels],
        "ClusterFormingP": settings.cluster_forming_p,
        "Direction": settings.direction,
        "Inference": "random_field" if settings.by_fields else "resampling",
        "Alpha": job.alpha,
    }
