"""What the command line asks of an analysis."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self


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
    mem_mb: int | None = None
    scheduler: str | None = None
    cluster: str | None = None
    work_dir: Path | None = None
    random_seed: int = 0
    dry_run: bool = False

    @property
    def remote(self) -> bool:
        return bool(self.scheduler or self.cluster)

    @property
    def model_file(self) -> Path | None:
        return Path(self.model) if self.model and self.model.endswith(".py") else None

    def absolute(self) -> Self:
        """With paths that mean the same to a worker, which has another working folder."""
        paths: dict[str, Any] = {name: path.absolute() for name, path in vars(self).items() if isinstance(path, Path)}
        return replace(self, **paths, model=str(self.model_file.absolute()) if self.model_file else self.model)
