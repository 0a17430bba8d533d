"""What the command line asks of an analysis."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    bids_dir: Path
    output_dir: Path
    study: Path | None = None
    model: str | None = None
    derivatives: Path | None = None
    fs_subjects_dir: Path | None = None
    participant_label: list[str] | None = None
    task: str | None = None
    space: str | None = None
    bids_filter_file: Path | None = None
    nprocs: int | None = None
    work_dir: Path | None = None
    random_seed: int = 0
    dry_run: bool = False
