"""Run those of a participant's steps that are not up to date."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from bidsrl.core.machine import thread_pool
from bidsrl.core.problems import InputError, Problem
from bidsrl.core.records import Note
from bidsrl.inputs.segmentation import carry
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step, discard_others
from bidsrl.outputs.writing import sweep
from bidsrl.pipeline.designs import build_designs, write_designs
from bidsrl.pipeline.job import Job
from bidsrl.pipeline.maps import write_maps
from bidsrl.pipeline.modulators import write_modulators
from bidsrl.pipeline.scanning import scan_runs
from bidsrl.pipeline.series import write_series
from bidsrl.pipeline.summary import write_summary
from bidsrl.regions.definitions import place


def process(job: Job, threads: int) -> list[Note]:
    try:
        return _process(job, threads)
    except InputError as error:
        finished = [step for step in job.steps.results if step.done]
        record_failure(job.output_dir, job.participant, job.task, error.problems, finished)
        raise


def record_failure(root: Path, participant: str, task: str, problems: Sequence[Problem], kept: Iterable[Step]) -> None:
    """The participant's report says what went wrong, and none of their results that are out of date stays."""
    from bidsrl.report.participant import ParticipantPage

    discard_others(root, f"{participant}_", kept)
    notes = [Note(str(problem), participant, "all maps") for problem in problems]
    step = Step(root, f"{participant}_failure", key="", participant=participant)
    step.page(Output.PARTICIPANT_REPORT, ParticipantPage(participant, task, notes).render())
    step.finish(notes)


def _process(job: Job, threads: int) -> list[Note]:
    steps = job.steps
    pending = [step for step in steps if not step.done or step is steps.summary]
    for step in pending:
        step.begin(job.provenance)
    discard_others(job.output_dir, f"{job.participant}_", steps)
    sweep(job.output_dir, f"{job.participant}/**")

    def run(step: Step | None, *writers: Callable[..., Iterable[Note] | None]) -> None:
        if step and step in pending:
            step.finish([note for write in writers for note in write(step) or ()])

    with thread_pool(threads) as pool:
        run(steps.modulators, partial(write_modulators, job))
        run(steps.segmentation, partial(_write_segmentation, job))
        regions = place(job.regions, job.grid, job.read_segmentation()) if job.scans else {}
        glms = {glm.name: build_designs(job, glm) for glm in job.glms}
        behind = {
            name: own for name, own in glms.items() if steps.maps[name] in pending or steps.series.get(name) in pending
        }
        if behind:
            scanned = scan_runs(job, list(behind.values()), regions, pool)
            for name, own in behind.items():
                run(
                    steps.maps[name],
                    partial(write_designs, job, own),
                    partial(write_maps, job, own, scanned, pool=pool),
                )
                run(steps.series.get(name), partial(write_series, job, own, scanned.series[name]))
            del scanned
        run(steps.summary, partial(write_summary, job, glms, regions))
    return steps.notes + steps.summary.notes


def _write_segmentation(job: Job, step: Step) -> None:
    assert job.segmentation
    about = {
        "Description": "The participant's FreeSurfer labels, on the maps' grid by nearest neighbour.",
        "Sources": [file.name for file in (job.segmentation.image, *job.segmentation.transforms)],
    }
    step.image(Output.SEGMENTATION, job.grid.image(carry(job.segmentation, job.scans[0].mask)), about)
