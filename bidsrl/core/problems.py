"""What is wrong with the input, as records that can be collected and shown together."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from enum import IntEnum
from pathlib import Path


class Exit(IntEnum):
    """Exit codes of the BIDS application specification."""

    INVALID_DATASET = 16
    UNKNOWN_LEVEL = 17
    NOTHING_MATCHED = 18
    USAGE = 64
    BAD_DATA = 65
    MISSING_INPUT = 66
    CANNOT_CREATE = 73
    IO = 74


@dataclass(frozen=True)
class Problem:
    cause: str
    remedy: str
    file: Path | None = None
    row: int | None = None  # as in an editor: the first line is 1
    code: Exit = Exit.BAD_DATA

    @property
    def place(self) -> str:
        return f"{self.file}, row {self.row}" if self.row else str(self.file)

    def __str__(self) -> str:
        return f"{self.place}: {self.cause} {self.remedy}" if self.file else f"{self.cause} {self.remedy}"


class InputError(ValueError):
    """One or more problems that the user can put right."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refusal(
    cause: str, remedy: str, file: Path | None = None, row: int | None = None, code: Exit = Exit.BAD_DATA
) -> InputError:
    return InputError(Problem(cause, remedy, file, row, code))


class Problems(list[Problem]):
    """Gathers the problems of independent checks, so that the user sees them all at once."""

    @contextmanager
    def collect(self, file: Path | None = None, context: str = "") -> Iterator[None]:
        """Keep the block's problems, with `context` before each cause; those with no file get `file`."""
        try:
            yield
        except InputError as error:
            for problem in error.problems:
                self.append(replace(problem, cause=context + problem.cause, file=problem.file or file))

    def raise_any(self) -> None:
        if self:
            raise InputError(*dict.fromkeys(self))


@contextmanager
def blaming(file: Path | None) -> Iterator[None]:
    """Name `file` in the problems raised by code that knows nothing of files."""
    problems = Problems()
    with problems.collect(file):
        yield
    problems.raise_any()


def listing(names: Iterable[object], most: int = 12) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def suggest(name: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name: the nearest known one, or else the choices."""
    spellings = {choice.casefold(): choice for choice in known}
    if nearest := get_close_matches(name.casefold(), spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]!r}?"
    return f"Choose from: {listing(spellings.values(), 30)}." if spellings else "There are none to choose from."


def check_columns(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    Problems(
        Problem(f"There is no column {name!r}.", suggest(str(name), map(str, known)))
        for name in names
        if name not in known
    ).raise_any()
