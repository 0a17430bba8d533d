"""Check the study's model settings, and read what they refer to."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from bidsrl.core.names import snake_case
from bidsrl.core.problems import Problems, check_columns, listing, refusal, suggest
from bidsrl.inputs.model_file import try_out
from bidsrl.inputs.phenotype import join, phenotype_files, read_phenotype
from bidsrl.inputs.trials import Behaviour
from bidsrl.models.lanes import arrange, check_usable
from bidsrl.models.model import CHOICE, PAVLOVIAN, Model
from bidsrl.models.registry import find_model
from bidsrl.study.behaviour import ModelSettings

# A response that merely habituates looks much like one that follows associability.
DEFAULT_RIVALS = {CHOICE: ["rw"], PAVLOVIAN: ["pavlovian_rw", "pavlovian_rw+habituation_slope"]}


def check_settings(settings: ModelSettings, behaviour: Behaviour, thorough: bool) -> None:
    """A `thorough` check also lays the trials out, which is otherwise the fit's first step."""
    _check_conditions(behaviour)
    if thorough:
        arrange(behaviour.trials, behaviour.model)
    held, estimated = behaviour.model.split(settings.fixed, settings.free)
    check_usable(behaviour.trials, [*held, *estimated])
    if behaviour.model.source:
        try_out(behaviour.model, behaviour.trials)
    for name in settings.shared:
        if name not in estimated:
            raise refusal(f"`shared` names {name!r}, which is not estimated.", suggest(name, estimated))
    for name, value in settings.fixed.items():
        if isinstance(value, dict) and set(value) != set(behaviour.conditions):
            raise refusal(
                f"{name} is fixed for {listing(value)}.", f"Give the conditions: {listing(behaviour.conditions)}."
            )


def _check_conditions(behaviour: Behaviour) -> None:
    labels = [snake_case(condition).casefold() for condition in filter(None, behaviour.conditions)]
    if "" in labels or len(set(labels)) < len(labels):
        cause = f"The conditions {listing(behaviour.conditions)} do not differ in their letters and digits."
        raise refusal(cause, "Recode them under [columns], so that they can label files and columns.")


def find_rivals(settings: ModelSettings, behaviour: Behaviour) -> list[Model]:
    """The models that the main one is compared with."""
    main, problems, rivals = behaviour.model, Problems(), {}
    for name in DEFAULT_RIVALS.get(main.needs, []) if settings.compare is None else settings.compare:
        with problems.collect():
            rival = find_model(name)
            if rival.needs != main.needs:
                cause = f"{rival.name} explains other behaviour than {main.name} does."
                raise refusal(cause, "Compare models that need the same columns; see `bidsrl models`.")
            check_usable(behaviour.trials, rival.split({})[1])
            rivals[rival.name] = rival
    problems.raise_any()
    return [rival for name, rival in rivals.items() if name != main.name]


def read_groups(column: str, root: Path, behaviour: Behaviour) -> pd.Series:
    everyone = behaviour.sessions(root)
    sources = [read_phenotype(file, everyone, [column]) for file in phenotype_files(root)]
    check_columns([column], [name for source in sources for name in source.table])
    having = [replace(source, table=source.table[[column]]) for source in sources if column in source.table]
    groups = join(having, behaviour.participants)[0][column]
    if len(lacking := groups.index[groups.isna()]):
        raise refusal(f"{listing(lacking)} have no {column}.", "Give everyone a group, or exclude them.")
    return groups.astype(str)
