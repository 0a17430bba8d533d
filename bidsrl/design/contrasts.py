"""The contrasts of a GLM, and their names."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.algebra import independent_rows
from bidsrl.core.expression import Expression
from bidsrl.core.names import camel_case, snake_case
from bidsrl.core.problems import Problems, listing, refusal, suggest
from bidsrl.design.task import Cell, Regressor, Task

MOST_REGRESSORS = 500


class Term(NamedTuple):
    """A weight on the mean of those of some regressors that a run has."""

    weight: float
    regressors: tuple[Regressor, ...]
    factors: tuple[float, ...] = ()  # if their effects are to be put in another unit first, one for each


Row = tuple[Term, ...]  # their sum


class Contrast(NamedTuple):
    label: str  # in file names and tables
    measure: str  # in the columns of measures.tsv
    rows: tuple[Row, ...]  # several are tested together, by F
    signal: str | None = None  # if it is one modulator
    cell: Cell = Cell()

    @property
    def is_joint(self) -> bool:
        return len(self.rows) > 1

    @property
    def regressors(self) -> list[Regressor]:
        return list(dict.fromkeys(one for row in self.rows for term in row for one in term.regressors))


def list_contrasts(task: Task, trials: pd.DataFrame, named: Mapping[str, Sequence[str]]) -> list[Contrast]:
    """Each modulator in each cell, each event, and then the `named` ones. `trials` are everyone's."""
    regressors = [
        regressor
        for event in task.events
        for cell, _ in task.cells(event, trials)
        for regressor in task.regressors(event, cell)
    ]
    if len(regressors) > MOST_REGRESSORS:
        cause = f"There would be {len(regressors)} task regressors; the limit is {MOST_REGRESSORS}."
        raise refusal(cause, "Split events by columns with few levels.")
    canonical = [regressor for regressor in regressors if not regressor.derivative]
    problems, contrasts = Problems(), [*_modulators(task, canonical), *_events(canonical)]
    for name, texts in named.items():
        with problems.collect(context=f"Contrast {name}: "):
            contrasts += _named(name, texts, regressors)
    problems.raise_any()
    for kind, names in (("regressors", [r.name for r in regressors]), ("contrasts", [c.label for c in contrasts])):
        if repeated := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
            remedy = "Rename an event, a contrast or a column's values."
            raise refusal(f"Two {kind} would be named {listing(repeated)}.", remedy)
    return contrasts


def _mean(regressors: Sequence[Regressor], parts: Sequence[str | None], cell: Cell) -> Contrast:
    rows = ((Term(1.0, tuple(regressors)),),)
    return Contrast(camel_case(*parts), snake_case(*parts), rows, regressors[0].signal, cell)


def _modulators(task: Task, regressors: list[Regressor]) -> Iterator[Contrast]:
    uses = Counter(signal for event in task.events for signal in event.modulators)
    for event in task.events:
        for signal in event.modulators:
            for own in (one for one in regressors if (one.event, one.signal) == (event.name, signal)):
                yield _mean([own], [signal, *own.cell.qualifiers, event.name if uses[signal] > 1 else None], own.cell)


def _events(regressors: list[Regressor]) -> Iterator[Contrast]:
    """Each event as a whole, and each part of a split one. Both are means over the conditions."""
    groups = defaultdict(list)
    for own in regressors:
        for levels in dict.fromkeys([(), own.cell.levels]) if not own.signal else ():
            groups[own.event, Cell(None, levels, own.cell.session)].append(own)
    for (event, cell), members in groups.items():
        yield _mean(members, [event, "onset", *cell.qualifiers], cell)


def _named(name: str, texts: Sequence[str], regressors: list[Regressor]) -> Iterator[Contrast]:
    """Where sessions are apart, a contrast that names none is made for each."""
    sums = [Expression.parse(text).weights() for text in texts]
    names = list(dict.fromkeys(term for weights in sums for term in weights))
    if len(sums) > 1:
        weights = np.array([[one.get(term, 0) for term in names] for one in sums])
        sums = [sums[row] for row in independent_rows(weights)]
    meanings = _meanings(regressors)
    for term in names:
        if term not in meanings:
            raise refusal(f"No regressor is named {term!r}.", suggest(term, meanings))
        if len(meanings[term]) > 1:
            raise refusal(f"{term!r} could mean the levels of two columns.", "Name it in full, or recode one.")
    members = {term: next(iter(meanings[term])) for term in names}
    sessions = [{one.cell.session for one in own} for own in members.values()]
    for session in sorted(set.intersection(*sessions), key=str) if min(map(len, sessions)) > 1 else [None]:
        within = {term: tuple(r for r in own if session in (None, r.cell.session)) for term, own in members.items()}
        rows = tuple(tuple(Term(weight, within[term]) for term, weight in one.items()) for one in sums)
        parts = name, *(cell := Cell(session=session)).qualifiers
        yield Contrast(camel_case(*parts), snake_case(*parts), rows, cell=cell)


def _meanings(regressors: list[Regressor]) -> dict[str, set[tuple[Regressor, ...]]]:
    """A name that leaves out a condition, level or session means the mean over them."""
    groups = defaultdict(list)
    for regressor in regressors:
        qualifiers = regressor.cell.qualifiers
        for kept in product((False, True), repeat=len(qualifiers)):
            if all(compress(qualifiers, kept)):
                groups[regressor.named(*compress(qualifiers, kept)), regressor.event, kept].append(regressor)
    meanings = defaultdict(set)
    for (name, *_), members in groups.items():
        meanings[name].add(tuple(members))
    return meanings
