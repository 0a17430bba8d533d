"""What every kind of worker has in common."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import scipy.linalg  # noqa: F401  # it has a BLAS of its own, and only one that is loaded can be limited
from threadpoolctl import threadpool_limits

from bidsrl.core.problems import InputError

Process = Callable[[Any, int], Any]  # takes a job and its threads


@dataclass(frozen=True)
class Outcome:
    """A job's result or error, on its way back from a worker."""

    value: Any = None
    error: Exception | None = None

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


class Workers(Protocol):
    def __call__(self, jobs: Sequence[Any], at_once: int) -> Iterator[tuple[Any, Outcome | None]]:
        """Each job as it ends, with no outcome if it was lost with its worker."""


def run_one(process: Process, job: object, threads: int) -> Any:
    # With one BLAS thread to a sum, its order is the same wherever the job runs.
    with threadpool_limits(1):
        return process(job, threads)


def attempt(process: Process, job: object, threads: int) -> Outcome:
    try:
        return Outcome(run_one(process, job, threads))
    except (InputError, OSError) as error:
        return Outcome(error=error)
    except Exception:
        # As text, because neither a traceback nor every exception survives pickling.
        return Outcome(error=RuntimeError(f"A job failed in its worker.\n{traceback.format_exc()}"))
