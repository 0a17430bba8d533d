"""What the command line asks of a power analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class PowerOptions:
    """What is None comes from the pilot, or else has a default of which the report warns."""

    folder: Path
    task: str | None = None
    pilot: Path | None = None
    pilot_outputs: Path | None = None
    derivatives: Path | None = None
    study: Path | None = None
    model: str | None = None
    glm: str | None = None
    participants: Sequence[int] = (25, 50, 75, 100)
    trials: Sequence[int] = ()
    effects: Sequence[float] = (0.3, 0.5)
    parameter: dict[str, tuple[float, float]] = field(default_factory=dict)  # median and spread
    region: str | None = None
    response_mean: float | None = None
    response_sd: float | None = None
    noise: float | None = None
    autocorrelation: float | None = None
    repetition_time: float | None = None
    studies: int = 1000
    batches: int = 20
    nprocs: int | None = None
    mem_mb: int | None = None
    random_seed: int = 0
