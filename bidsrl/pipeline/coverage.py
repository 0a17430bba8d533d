"""Step: how much of the brain each participant's maps cover. Group maps use only what everyone in them has."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import listing
from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, digest
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.plan import Plan

SCOPE = "the group maps and the regions"
MUCH_LOST = 0.2


def screen_coverage(plan: Plan, jobs: Mapping[str, Job], group: Step) -> tuple[dict[str, Job], list[Note]]:
    """Those who cover enough of the voxels that most have."""
    least = plan.study.group.least_coverage
    key = digest(group.provenance, [[own.key for own in job.steps.maps.values()] for job in jobs.values()], least)
    step = Step(plan.options.output_dir, "group_coverage", key, **group.entities)
    if not step.done:
        step.begin(group.provenance)
        step.finish(_write(jobs, least, step, plan.options.nprocs) if jobs else [])
    left_out = {note.participant for note in step.notes if note.excluded_from}
    return {name: job for name, job in jobs.items() if name not in left_out}, step.notes


def _write(jobs: Mapping[str, Job], least: float, step: Step, threads: int | None) -> list[Note]:
    grid = next(iter(jobs.values())).grid

    def packed_mask(job: Job) -> np.ndarray | None:
        made = [glm for glm, own in job.steps.maps.items() if own.holds(Output.TSNR)]
        return np.packbits(np.isfinite(job.read_image(made[0], Output.TSNR))) if made else None

    with thread_pool(threads) as pool:
        masks = {
            name: mask
            for name, mask in zip(jobs, pool.map(packed_mask, jobs.values()), strict=True)
            if mask is not None
        }
    counts = np.zeros(np.prod(grid.shape), np.float32)
    for mask in masks.values():
        counts += np.unpackbits(mask, count=len(counts))
    if not (size := (counts > len(masks) / 2).sum()):
        return []
    typical = np.packbits(counts > len(masks) / 2)
    shares = pd.Series({name: np.bitwise_count(mask & typical).sum() / size for name, mask in masks.items()})
    about = {"Description": "The share of participants whose maps have the voxel."}
    step.image(Output.COVERAGE_MAP, grid.image((counts / len(masks)).reshape(grid.shape)), about)
    step.table(Output.COVERAGE, shares.rename_axis("participant_id").reset_index(name="brain_coverage"))

    notes = [
        Note(f"Their maps cover {share:.0%} of the brain, and `least_coverage` is {least:g}.", name, SCOPE)
        for name, share in shares[shares < least].items()
    ]
    kept = shares[shares >= least].sort_values()
    shared = np.bitwise_and.reduce([typical, *(masks[name] for name in kept.index)])
    if (lost := 1 - np.bitwise_count(shared).sum() / size) > MUCH_LOST:
        worst = listing(f"{name} ({share:.0%})" for name, share in kept[:3].items())
        text = f"Group maps use the voxels that everyone has, which leaves out {lost:.0%} of the brain."
        notes.append(Note(f"{text} The least covered are {worst}; `least_coverage` can leave them out."))
    return notes
