"""The tokens that formulas and expressions are made of. Both are data: nothing in them is run."""

import re

from bidsrl.core.problems import InputError, refusal

LONGEST, DEEPEST = 10_000, 20
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
NAME = r"`[^`]+`|[^\W\d][\w.]*"
TEXT = r"'[^']*'|\"[^\"]*\""
TOKEN = re.compile(rf"{NAME}|{TEXT}|{NUMBER}|[<>=!]=|\S")


class Reader:
    """What a recursive-descent parser reads from. The empty token is the end."""

    kind: str
    example: str

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > LONGEST:
            raise self.error(f"is longer than {LONGEST} characters", "Shorten it.")
        self.tokens = ["", *reversed(TOKEN.findall(text))]

    def error(self, cause: str, remedy: str | None = None) -> InputError:
        return refusal(f"The {self.kind} {self.text[:200]!r} {cause}.", remedy or f"Write it like {self.example!r}.")

    def unexpected(self) -> InputError:
        return self.error(f"has an unexpected {self.tokens[-1]!r}" if self.tokens[-1] else "ends too soon")

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def take_matching(self, pattern: str) -> str | None:
        return self.tokens.pop() if re.fullmatch(pattern, self.tokens[-1]) else None

    def expect(self, wanted: str) -> None:
        if self.take(wanted) is None:
            raise self.unexpected()

    def name(self) -> str:
        if not (name := self.take_matching(NAME)):
            raise self.unexpected()
        return name.strip("`")

    def check_depth(self, depth: int) -> None:
        if depth > DEEPEST:
            raise self.error(f"nests deeper than {DEEPEST} brackets", "Simplify it.")
