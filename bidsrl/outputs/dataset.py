"""The output folder as a BIDS derivative."""

import json
from collections.abc import Iterable
from pathlib import Path

from bidsrl import __version__
from bidsrl.core.problems import Exit, refusal
from bidsrl.outputs.names import BIDS_IGNORE, Output
from bidsrl.outputs.writing import write_bytes, write_json

BIDS_VERSION = "1.10.0"


def description(title: str) -> dict[str, object]:
    return {
        "Name": f"bidsrl: {title}",
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "bidsrl", "Version": __version__}],
    }


def check_folder(root: Path, task: str, bids: Path, derivatives: Iterable[Path], imaging: bool) -> None:
    """Refuse a folder where writing would change an input, or replace the results of something else."""
    place, raw = root.resolve(), bids.resolve()
    in_raw = place.is_relative_to(raw) and (place == raw or place.relative_to(raw).parts[0].startswith("sub-"))
    if in_raw or any(place.is_relative_to(folder.resolve()) for folder in derivatives):
        remedy = "Choose a folder of its own, such as derivatives/bidsrl."
        raise refusal("The output folder is part of the input.", remedy, root, code=Exit.USAGE)
    file = Output.DESCRIPTION.path(root)
    if file.exists() and json.dumps(description(f"task-{task}")["Name"]).encode() not in file.read_bytes():
        cause = f"The output folder holds another dataset than bidsrl's results for the task {task}."
        raise refusal(cause, "Choose a new folder.", file, code=Exit.CANNOT_CREATE)
    if not imaging and next(root.glob("sub-*/func/*_statmap.nii.gz"), None):
        cause = "The output folder holds maps, which an analysis of behaviour only would remove."
        raise refusal(cause, "Give --derivatives, or choose a new folder.", root, code=Exit.USAGE)


def create_folder(root: Path, task: str) -> None:
    try:
        write_json(Output.DESCRIPTION.path(root), description(f"task-{task}"))
        write_bytes(Output.IGNORED.path(root), "\n".join([*BIDS_IGNORE, ""]).encode())
    except OSError as error:
        cause = f"The output folder cannot be written: {error.strerror}."
        raise refusal(cause, "Choose one that you may write to.", root, code=Exit.CANNOT_CREATE) from None
