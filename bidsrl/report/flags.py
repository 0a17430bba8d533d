"""Group notes that say the same thing, so that the rare and the serious stand out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bidsrl.core.problems import listing
from bidsrl.core.records import Note
from bidsrl.report.look import counted

# What differs between notes of one kind: the names of runs and files, and numbers or lists of them.
VARYING = re.compile(r"(sub-[\w+-]+|(?<![\w.])\d+(?:(?:[.–-]|, )\d+)*)")
ROW_COUNT = re.compile(r"Regression .* uses \d+ of \d+ rows")
MOST_DETAILS = 100


class Flag(NamedTuple):
    text: str
    details: Sequence[str] = ()
    serious: bool = False


def alike(notes: Iterable[Note]) -> list[list[Note]]:
    """The groups with the fewest notes come first. A note about the whole study stands alone."""
    groups: dict[object, list[Note]] = defaultdict(list)
    for note in dict.fromkeys(notes):
        kind = VARYING.sub("#", note.excluded_from or ""), note.topic or VARYING.sub("#", note.text)
        groups[kind if note.participant else note].append(note)
    return sorted(groups.values(), key=len)


def merged(texts: Sequence[str]) -> str | None:
    """One text for all, with a range or a gap where they differ. None if they differ in their words."""
    pieces = [VARYING.split(text) for text in dict.fromkeys(texts)]
    if any(own[::2] != pieces[0][::2] for own in pieces):
        return None
    return "".join(_spanning(set(versions)) for versions in zip(*pieces, strict=True))


def _spanning(versions: set[str]) -> str:
    if len(versions) == 1:
        return next(iter(versions))
    if all(re.fullmatch(r"\d+(\.\d+)?", one) for one in versions):
        ordered = sorted(sorted(versions), key=float)
        return f"{ordered[0]} to {ordered[-1]}"
    return "a run" if all(re.fullmatch(r"sub-.*_task-.*", one) for one in versions) else "…"


def reason_of(notes: list[Note]) -> str:
    return merged([note.text for note in notes]) or f"{str(notes[0].topic).rstrip(',')}."


def scope_of(notes: list[Note]) -> str:
    return str(merged([str(note.excluded_from) for note in notes]))


def people_in(notes: Iterable[Note]) -> list[str]:
    return sorted({note.participant for note in notes if note.participant})


def details_of(lines: list[str]) -> list[str]:
    return lines[:MOST_DETAILS] + [f"And {len(lines) - MOST_DETAILS:,} more."] * (len(lines) > MOST_DETAILS)


def is_failed_fit(note: Note) -> bool:
    return "did not converge" in note.text


def group_flags(notes: Iterable[Note]) -> list[Flag]:
    """Failed fits, then the study's own notes, then the participants' from the rarest, then mere counts of rows."""
    flags, every = [], list(notes)
    tallies = [note.text for note in every if ROW_COUNT.match(note.text)]
    groups = alike(note for note in every if note.text not in tallies)
    for own in sorted(groups, key=lambda own: (not is_failed_fit(own[0]), bool(own[0].participant))):
        if len(own) == 1:
            flags.append(Flag(str(own[0]), serious=is_failed_fit(own[0])))
        else:
            people, what = people_in(own), own[0].topic or reason_of(own).removesuffix(".")
            text = f"{what}: {counted(len(people), 'participant') if people[3:] else listing(people)}."
            flags.append(Flag(text, details_of(list(map(str, own)))))
    return flags + [Flag(f"Rows that were left out of {counted(len(tallies), 'regression')}.", tallies)] * bool(tallies)


def participant_flags(participant: str, notes: Iterable[Note]) -> list[Flag]:
    """Failed fits, then exclusions, then the rest."""
    flags = []
    for own in sorted(alike(notes), key=lambda own: (not is_failed_fit(own[0]), not own[0].excluded_from)):
        lines = [str(note).removeprefix(f"{participant}: ") for note in own]
        serious = is_failed_fit(own[0]) or bool(own[0].excluded_from)
        if own[1:] and not serious:
            flags.append(Flag(f"{own[0].topic or reason_of(own).removesuffix('.')} ({len(own)} cases).", lines))
        else:
            flags += [Flag(line, serious=serious) for line in lines]
    return flags
