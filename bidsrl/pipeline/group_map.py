"""Step: one second-level test, its maps and its tables."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import Problems
from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.analyses import MAIN
from bidsrl.pipeline.effects import label_of
from bidsrl.pipeline.group_tests import GroupTest

STEP = "group_map_"
METHOD = {"permutations", "tfce", "cluster_forming_p", "direction", "whole_blocks", "within"}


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
        """Libraries, and three copies of everyone's brain voxels, which are about a quarter of the grid's."""
        return round(450 + 3e-6 * len(self.test.files) * np.prod(self.test.grid.shape))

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
    from bidsrl.inference.second_level import SecondLevel

    test, settings, notes = job.test, job.test.settings, []
    result = SecondLevel(*test.read(threads), test.grid, test.design.table.to_numpy(), test.design.weights)
    if job.search is not None:
        result = result.within(test.grid.mask_image(job.search))
    forming: dict[str, Any] = {"p": settings.cluster_forming_p, "direction": settings.direction}
    permutation = None
    if settings.permutations:
        exchange: dict[str, Any] = {"blocks": test.blocks, "whole_blocks": settings.whole_blocks, "threads": threads}
        permutation = result.permute(settings.permutations, job.seed, settings.tfce, **forming, **exchange)
    tables = result.tables(**forming)
    clusters, peaks = tables.cluster_table(permutation), tables.peak_table(permutation)

    stat, values = ("F", result.values**2) if result.statistic.is_f else ("t", result.values)
    passing = {
        name: np.isin(tables.numbers, clusters["cluster"][clusters[column] <= job.alpha])
        for name, column in (("Fdr", "q_fdr"), ("Fwe", "p_fwe"))
    }
    images = {} if result.statistic.is_f else {"effect": result.image(result.effect_values)}
    summary = tables.summary(job.alpha).assign(
        statistic=stat,
        n=len(result.data),
        num_df=result.statistic.rows,
        df=result.df,
        voxels=len(values),
        **{f"fwhm_{axis}": width for axis, width in zip("xyz", result.fwhm, strict=True)},
        resels=result.resels[3],
        permutations=permutation.arrangements if permutation else 0,
    )
    about = {
        "PositiveMeans": test.design.meaning,
        "FirstLevelContrasts": test.subject.weights,
        "DesignColumns": list(test.design.table),
        "TestedColumns": test.design.tested,
        "Participants": list(test.design.table.index),
        "DegreesOfFreedom": result.df,
        "SmallVolume": settings.within,
        "FWHM": [float(width) if np.isfinite(width) else None for width in result.fwhm],
        "Resels": [float(count) if np.isfinite(count) else None for count in result.resels],
        "ClusterFormingP": settings.cluster_forming_p,
        "Direction": settings.direction,
        "Alpha": job.alpha,
    }
    if permutation:
        about |= {"Permutations": permutation.arrangements, "Exhaustive": permutation.exhaustive}
        for kind in ("voxel", "size", "mass", "tfce")[: 3 + settings.tfce]:
            images[f"p{kind.title()}"] = getattr(permutation, f"p_{kind}")
            # p is stored in single precision, in which 0.05 is a little over 0.05.
            passed = np.asarray(images[f"p{kind.title()}"].dataobj)[result.mask] <= np.float32(job.alpha)
            passing |= {"Permutation": passed} if kind == "mass" else {}
            signs = [np.sign(result.values) == sign for sign in tables.threshold.signs]
            summary[f"voxels_by_{kind}"] = [(passed & own).sum() for own in signs]
        if permutation.exhaustive:
            text = f"With {len(result.data)} participants, all {permutation.arrangements + 1} arrangements were used"
            notes.append(
                Note(f"{text} for {test.effect}, so no permutation p can be under {permutation.smallest_p:.3g}.")
            )
    images |= {stat + name: result.image(np.where(passed, values, 0)) for name, passed in passing.items()}
    for name, image in (images | {stat: result.image(values)}).items():
        job.step.image(Output.GROUP_MAP, image, about, stat=name)
    kept: dict[str, pd.DataFrame] = {"clusters": clusters, "peaks": peaks, "summary": summary}
    job.step.finish(notes, kept)
