"""Which column of a file of trials plays which role."""

import re
from dataclasses import dataclass, replace

from bidsrl.core.problems import Problems, refusal
from bidsrl.core.records import Note
from bidsrl.design.task import onset_column
from bidsrl.inputs.table import Table, clean, fold, label
from bidsrl.models.model import CHOICE, GO_NOGO, PAVLOVIAN
from bidsrl.study import Study
from bidsrl.study.behaviour import Column, Trials

OPTIONAL = ("block", "condition", "response_time", "forgone_outcome", "stage")
OWN_NAMES = ("onset", "duration", "choice", "cue", "response", "outcome", *OPTIONAL)


@dataclass(frozen=True)
class Roles:
    """The product's names, and the columns that have them."""

    trials: dict[str, str]
    events: dict[str, str]
    needs: tuple[str, ...]

    @property
    def onsets(self) -> dict[str, str]:
        return {onset_column(event): column for event, column in self.events.items()}

    def __str__(self) -> str:
        return ", ".join(f"{role} = {column}" for role, column in (self.trials | self.onsets).items())


def expected_names(study: Study) -> list[str]:
    named = (study.trials or Trials()).model_dump()
    sources = [column.source for column in study.columns.values()]
    return [*OWN_NAMES, *sources, *(value for value in named.values() if isinstance(value, str))]


def add_columns(table: Table, columns: dict[str, Column]) -> Table:
    """Add the study file's [columns], in order, so that one can be made from another."""
    for name, column in columns.items():
        codes = {(clean(old) and label(old.strip())): str(new) for old, new in column.recode.items()}
        folded = {old and old.casefold(): new for old, new in codes.items()}
        lookup = {None: "n/a"} | (folded if len(folded) == len(codes) else {}) | codes
        cells = table.labels(column.source)
        recoded = [lookup.get(cell, lookup.get(cell and cell.casefold())) for cell in cells]
        table.refuse(
            [new is None for new in recoded],
            [f"{column.source} is {cell!r}, which [columns] {name} does not recode." for cell in cells],
            "Add that value to its recode table.",
        )
        table = table.with_column(name, [str(new) for new in recoded])
    return table


def assign_roles(study: Study, tables: list[Table], needs: tuple[str, ...] | None) -> tuple[Roles, list[Note]]:
    """`needs` are the chosen model's, if one was chosen."""
    present = {fold(name) for table in tables for name in table.header}
    named = study.trials or Trials()
    given = [role for role in ("cue", "choice", "response") if getattr(named, role)]
    if needs is None:
        by_name = not given and "choice" not in present and {"cue", "response"} <= present
        responding = by_name or study.skin_conductance or (given and "choice" not in given)
        needs = PAVLOVIAN if responding else GO_NOGO if "cue" in given else CHOICE
    if unused := [role for role in given if role not in needs]:
        cause = f"[trials] names a {unused[0]}, but the model needs: {', '.join(needs)}."
        raise refusal(cause, "See `bidsrl models` for what each model needs.")
    if study.skin_conductance and (needs != PAVLOVIAN or named.response):
        raise refusal("[skin_conductance] gives the responses of a Pavlovian model.", "Name a cue, and no response.")
    from_files = [role for role in needs if not (role == "response" and study.skin_conductance)]
    roles = {role: getattr(named, role) or role for role in (*from_files, "outcome")}
    options, notes = named.options, []
    if study.trials is None:
        options = sorted(name for name in present if re.fullmatch(r"option_\d+", name))
        roles |= {role: role for role in OPTIONAL if role in present and (role != "stage" or needs == PAVLOVIAN)}
    else:
        roles |= {role: getattr(named, role) for role in OPTIONAL if getattr(named, role)}
        notes = [
            Note(f"The column {role!r} is not used, because [trials] does not name it.")
            for role in ("block", "condition", "option_1")
            if role in present - set(map(fold, [*roles.values(), *options])) and role not in roles
        ]
    if needs == CHOICE:
        roles |= {f"option_{number}": column for number, column in enumerate(options, 1)}
    events = {"cue": "onset", "outcome": "outcome_onset"} if "outcome_onset" in present else {"outcome": "onset"}
    return Roles(roles, study.events or events, needs), notes


def check_present(table: Table, roles: dict[str, str], section: str) -> None:
    problems = Problems()
    for role, column in roles.items():
        if not table.has(column):
            with problems.collect():
                table.text(column)
            key = "options" if role.startswith("option_") else role
            advice = f"Name the right column in the study file, as `{key}` under [{section}]."
            problems[-1] = replace(problems[-1], remedy=f"{problems[-1].remedy} {advice}")
    problems.raise_any()
