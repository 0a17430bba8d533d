"""Which column of the events plays which role."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from bidsrl.core.problems import refusal
from bidsrl.core.records import Note
from bidsrl.core.syntax import NAME, TEXT
from bidsrl.design.task import onset_column
from bidsrl.inputs.columns import Columns
from bidsrl.inputs.table import fold
from bidsrl.models.model import CHOICE, GO_NOGO, PAVLOVIAN
from bidsrl.study import Study
from bidsrl.study.behaviour import Trials

OPTIONAL = ("block", "condition", "response_time", "forgone_outcome", "stage")
OWN_NAMES = ("onset", "duration", "choice", "cue", "response", "outcome", *OPTIONAL)
MOST_BUTTONS = 5  # four, and a code for none
PER_CUE = 'For a choice between each cue\'s own options, see "Choices per cue" in docs/events.md.'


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
    """Those by which a header can be told from a title."""
    named = (study.trials or Trials()).model_dump().values()
    texts = [*(column.source for column in study.columns.values()), *(one for one in named if isinstance(one, str))]
    unquoted = re.sub(TEXT, "", " ".join(texts))
    return [*OWN_NAMES, *texts, *(name.strip("`") for name in re.findall(NAME, unquoted))]


def like_buttons(counts: Collection[int]) -> bool:
    """Whether a column whose values occur so often each may be a choice, rather than a continuous response."""
    return len(counts) <= MOST_BUTTONS and sum(counts) > 2 * len(counts)


def assign_roles(study: Study, columns: Columns, needs: tuple[str, ...] | None) -> tuple[Roles, list[Note]]:
    """`needs` are the chosen model's, if one was chosen."""
    present = set(map(fold, columns.names))
    named = study.trials or Trials()
    given = [role for role in ("cue", "choice", "response") if getattr(named, role)]
    if needs is None:
        by_name = not given and "choice" not in present and {"cue", "response"} <= present
        if by_name and not study.skin_conductance:
            _check_continuous(columns)
        responding = by_name or study.skin_conductance or (given and "choice" not in given)
        needs = PAVLOVIAN if responding else GO_NOGO if "cue" in given else CHOICE
    if unused := [role for role in given if role not in needs]:
        cause = f"[trials] names a {unused[0]}, but the model needs: {', '.join(needs)}."
        raise refusal(cause, "See `bidsrl models` for what each model needs.")
    if study.skin_conductance and (needs != PAVLOVIAN or named.response):
        raise refusal("[skin_conductance] gives the responses of a Pavlovian model.", "Name a cue, and no response.")
    unrecorded = study.skin_conductance or not (named.response or "response" in present)
    from_files = [role for role in needs if not (role == "response" and unrecorded)]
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


def _check_continuous(columns: Columns) -> None:
    counts = columns.column("response").comparable().data.value_counts()
    if like_buttons(counts.tolist()):
        cause = f"The column response has only {len(counts)} different values, so it may be a choice or a rating."
        remedy = 'Under [trials], give choice = "response"; or, for a Pavlovian task, `cue` and `response`.'
        raise refusal(cause, f"{remedy} {PER_CUE}")
