"""Who is in the study, and who was left out of what."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from bidsrl.core.problems import listing
from bidsrl.core.records import Note
from bidsrl.report.flags import alike, people_in, reason_of, scope_of

USUAL = ("age", "sex", "gender", "group", "diagnosis", "head_motion")
COLUMNS = ["measure", "level", "sample", "n", "missing", "mean", "sd", "min", "max"]
MOST_GROUPS, MOST_LEVELS = 4, 12
ALL = "all"


class Counts(NamedTuple):
    """Of participants."""

    fitted: int
    absent: int  # in the dataset, but not in the fit
    analysed: int  # at the group level
    scanned: int
    covered: int  # whose maps cover enough of the brain

    @property
    def stages(self) -> dict[str, int]:
        stages = {"in the dataset": self.fitted + self.absent, "in the fit of the learning model": self.fitted}
        stages |= {"at the group level": self.analysed} if self.analysed != self.fitted else {}
        stages |= {"with images": self.scanned} if self.scanned else {}
        return stages | ({"with enough of the brain covered": self.covered} if self.covered != self.scanned else {})


def characteristics(measures: pd.DataFrame, used: list[str], effects: list[str]) -> pd.DataFrame:
    """The usual measures and those that the analyses use, in everyone and by the first effect that is a grouping."""
    usual = [name for name in measures if name.casefold() in USUAL]
    table = measures.filter(list(dict.fromkeys([*usual, *used]))).dropna(axis=1, how="all")
    labels = table.select_dtypes(exclude="number").nunique()
    table = table.drop(columns=labels.index[labels > MOST_LEVELS])
    split = [name for name in (*effects, "group", "diagnosis") if 1 < labels.get(name, 0) <= MOST_GROUPS][:1]
    samples = {ALL: table}
    for name in split:
        samples |= {f"{name} {level}": rows.drop(columns=name) for level, rows in table.groupby(name)}
    rows = [
        row | {"measure": name, "sample": sample, "missing": own[name].isna().sum()}
        for name in table
        for sample, own in samples.items()
        if name in own
        for row in _summaries(own[name], sorted(table[name].dropna().unique(), key=str) if name in labels else None)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _summaries(values: pd.Series, levels: list | None) -> Iterator[dict[str, object]]:
    if levels is None:
        yield {"n": values.count(), "mean": values.mean(), "sd": values.std(), "min": values.min(), "max": values.max()}
    for level in levels or ():
        yield {"level": str(level), "n": (values == level).sum()}


def as_in_a_paper(sample: pd.DataFrame) -> pd.DataFrame:
    """A column for each sample, headed with its size."""

    def figure(value: float) -> str:
        return "n/a" if pd.isna(value) else (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}").replace("-", "−")

    # The grouping's own counts are in the headings.
    sample = sample[sample.groupby("measure")["sample"].transform("nunique") == sample["sample"].nunique()]
    known = sample.groupby(["measure", "sample"])["n"].transform("sum")
    cells = defaultdict[str, dict[str, str]](dict)
    for row, count in zip(sample.itertuples(), known, strict=True):
        if pd.isna(row.level):
            name, text = row.measure, f"{figure(row.mean)} ({figure(row.sd)})" if row.n else "n/a"
        else:
            name, text = f"{row.measure}: {row.level}", f"{row.n} ({row.n / max(count, 1):.0%})"
        heading = f"{row.sample} (n = {count + row.missing})"
        cells[heading][name] = text + (f"; {row.missing} missing" if row.missing else "")
    return pd.DataFrame(cells).fillna("").rename_axis("measure").reset_index()


class Exclusion(NamedTuple):
    scopes: list[str]
    reason: str
    people: list[str]
    whole: bool

    @property
    def by_design(self) -> bool:
        return " the subset " in self.reason


def _in_brief(note: Note) -> Note:
    """One missing condition would otherwise give a row for each of its contrasts in each GLM."""
    if "a run cannot estimate" in (note.topic or ""):
        return Note("That run could not estimate it.", note.participant, "a contrast in one or more runs")
    return note


def exclusions(notes: Iterable[Note]) -> list[Exclusion]:
    """One for each reason and set of people. Those of whole participants come first, the rarest next, subsets last."""
    found: dict[object, Exclusion] = {}
    for own in alike(_in_brief(note) for note in notes if note.excluded_from):
        one = Exclusion([], reason_of(own), people_in(own), any(note.whole for note in own))
        found.setdefault((one.reason, *one.people), one).scopes.append(scope_of(own))
    return sorted(found.values(), key=lambda one: (not one.whole, one.by_design, len(one.people)))


def exclusion_table(found: list[Exclusion]) -> pd.DataFrame:
    rows = [(listing(one.scopes, 3), one.reason, len(one.people), listing(one.people, 4)) for one in found]
    return pd.DataFrame(rows, columns=["left out of", "because", "n", "who"])
