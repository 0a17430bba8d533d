"""Messages, problems and progress, on standard error."""

import logging
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bidsrl.core.machine import Progress
from bidsrl.core.problems import Problem, listing

MOST_PROBLEMS = 50
SECONDS_BETWEEN_LINES = 5


class _Handler(logging.Handler):
    """Says each thing once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            # Standard error is looked up each time, because a progress bar redirects it.
            print(f"Warning: {message}" if record.levelno >= logging.WARNING else message, file=sys.stderr)


@contextmanager
def reporting() -> Iterator[Progress]:
    """Show the log, with bars in a terminal and occasional lines in a job's log file."""
    log, handler = logging.getLogger("bidsrl"), _Handler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        if sys.stderr.isatty():
            with _bars() as progress:
                yield progress
        else:
            yield _lines()
    finally:
        log.removeHandler(handler)


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), redirect_stdout=False) as bars:
        known: dict[str, progress.TaskID] = {}

        def show(task: str, done: int, total: int) -> None:
            if task not in known:
                known[task] = bars.add_task(task)
            bars.update(known[task], completed=done, total=total)

        yield show


def _lines() -> Progress:
    shown: dict[str, float] = {}

    def show(task: str, done: int, total: int) -> None:
        if task not in shown or done == total or time.monotonic() - shown[task] > SECONDS_BETWEEN_LINES:
            shown[task] = time.monotonic()
            print(f"{task}: {done}/{total}", file=sys.stderr, flush=True)

    return show


def show_problems(problems: Sequence[Problem]) -> None:
    """One entry for each different problem, however many files have it."""
    alike = defaultdict(list)
    for problem in problems:
        alike[problem.cause, problem.remedy].append(problem)
    lines = ["bidsrl cannot go on:"]
    for first, *others in list(alike.values())[:MOST_PROBLEMS]:
        lines += ["", *([first.place] if first.file else []), f"  {first.cause}", f"  {first.remedy}"]
        if others:
            lines.append(f"  Likewise: {listing((other.place for other in others), 4)}")
    if len(alike) > MOST_PROBLEMS:
        lines += ["", f"There are {len(alike) - MOST_PROBLEMS} more problems."]
    print("\n".join(lines), file=sys.stderr)
