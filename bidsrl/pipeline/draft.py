"""Draft a study file from a dataset's own columns. Whatever is a guess stays a comment."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bidsrl.core.problems import InputError, Problems, listing
from bidsrl.core.records import Run
from bidsrl.inputs.inheritance import Inheritance
from bidsrl.inputs.layout import find_runs, kinds_of_file, natural_order
from bidsrl.inputs.phenotype import ID, SESSION, phenotype_files
from bidsrl.inputs.roles import OPTIONAL, OWN_NAMES, PER_CUE, like_buttons
from bidsrl.inputs.runs import kind_of
from bidsrl.inputs.survey import FEW, Survey, survey
from bidsrl.inputs.table import Table, fold, read_table
from bidsrl.inputs.trials import read_behaviour
from bidsrl.study import Study
from bidsrl.study.behaviour import MOST_OPTION_COLUMNS

MOST_FILES, MOST_COLUMNS, ROWS_SHOWN = 60, 150, 10
# What each role is, and the pieces of names that suggest it.
ROLES = {
    "choice": ("the stimulus or action that was chosen", "choice|chose|select|pick|resp|button|key|action|decision"),
    "options": ("the columns that name what was offered", "option|left|right|pair|stim"),
    "outcome": ("a number: what was received", "outcome|reward|feedback|fb|win|won|gain|point|money|pay|shock|balance"),
    "cue": ("what was shown, in a Pavlovian or go/no-go task", "cue|stim|^cs"),
    "response": ("a continuous response, in a Pavlovian task", "scr|gsr|eda|pupil|rating|expect"),
    "block": ("learning restarts when it changes; \"entity('run')\" restarts it in each run", "block|game"),
    "condition": ("each level has its own parameters", "^cond|valence|context"),
    "response_time": ("in seconds", r"(^|_)rt($|_)|reaction|response_?time|latency"),
}
TIMES = r"onset|time|dur|(^|_)rt($|_)"
STIMULI, FEEDBACK = "stim|cue|option|start|present|offer|choice|cs|instr", "feedback|^fb|outcome"
COVARIATES = r"(^|_)(age|sex|gender|site|scanner|education|handedness|iq)($|_)"


def draft_study(bids_dir: Path, task: str | None) -> str:
    task, runs, _ = find_runs(bids_dir, task)
    # Whole participants, spread over the dataset, because their runs may differ.
    people = list(dict.fromkeys(run.participant for run in runs))
    sampled = set(people[:: -(-len(runs) // MOST_FILES)])
    sample, unread, tables = [run for run in runs if run.participant in sampled], Problems(), []
    for run in sample:
        with unread.collect():
            tables.append(read_table(run.file, OWN_NAMES))
    columns = dict(list(survey(tables).items())[:MOST_COLUMNS])
    roles, events = _certain(columns)
    lines = [
        *_comment(f"Drafted from {len(tables)} of the {len(runs)} files of trials, of {len(people)} participants."),
        *_comment("Save it as code/bidsrl.toml, settle each TODO, and check with --dry-run. See docs/events.md."),
        *_comment("A setting that is commented out is a guess or an example: check it before you remove its #."),
        *_comment(_verdict(sample, roles, events)),
        *(line for problem in unread[:5] for line in _comment(f"TODO: {problem}")),
        f"task = {_toml(task)}",
        *_describe(columns, tables, _sidecar(sample[0])),
        "\n[rows]",
        *_other_files(kinds_of_file(bids_dir, task), runs),
        *_rows(columns, tables),
        *_trials(columns, roles),
        *_events(columns, events),
        "\n[model]",
        '# name = "rw"  # see `bidsrl models`',
        *_group(bids_dir),
    ]
    return "\n".join(lines)


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML's too, once what cannot be printed is escaped."""
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(value, ensure_ascii=False))


def _comment(text: str, indent: str = "") -> list[str]:
    printable = "".join(c if c.isprintable() else " " for c in text[:2000])
    return textwrap.wrap(printable, 118, initial_indent=f"# {indent}", subsequent_indent=f"# {indent}    ")


def _like(pattern: str, names: dict[str, Survey] | list[str]) -> list[str]:
    return [name for name in names if re.search(pattern, fold(name))]


def _certain(columns: dict[str, Survey]) -> tuple[dict[str, str | list[str]], dict[str, str]]:
    """The roles and events whose columns have bidsrl's own names."""
    named = {fold(name): name for name in columns}
    pavlovian = "choice" not in named and {"cue", "response"} <= set(named) and not _buttons(columns)
    wanted = [*(["cue", "response"] if pavlovian else ["choice"]), "outcome", *OPTIONAL]
    wanted = [role for role in wanted if role in named and (pavlovian or role != "stage")]
    roles: dict[str, str | list[str]] = {role: named[role] for role in wanted if columns[named[role]].labels}
    if options := _like(r"^option_\d+$", columns):
        roles["options"] = sorted(options, key=natural_order)[:MOST_OPTION_COLUMNS]
    timed = {"onset", "outcome_onset"} <= set(named)
    return roles, {"cue": named["onset"], "outcome": named["outcome_onset"]} if timed else {}


def _buttons(columns: dict[str, Survey]) -> bool:
    responses = (columns[name] for name in _like("^response$", columns))
    return any(like_buttons([column.counts[cell] for cell in column.labels]) for column in responses)


def _verdict(runs: list[Run], roles: dict[str, str | list[str]], events: dict[str, str]) -> str:
    if "outcome" not in roles or not {"choice", "cue"} & set(roles):
        return "As it stands it is incomplete: see [trials]."
    try:
        found = read_behaviour(runs, Study.model_validate({"trials": roles, "events": events}), None, False)
    except InputError as error:
        return f"TODO: as it stands it meets {len(error.problems)} problem(s), such as: {error.problems[0]}"
    counts = f"{len(found.trials)} trials from those files, {found.trials['missed'].sum()} of them missed"
    return f"As it stands it reads {counts}, for the model {found.model.name}."


def _sidecar(run: Run) -> dict[str, object]:
    ending = run.file.with_suffix(".json").name.rpartition("_")[2]
    try:
        return Inheritance(run.dataset, ending).merged(run.dataset / run.folder / run.name)
    except InputError:  # it only adds descriptions
        return {}


def _describe(columns: dict[str, Survey], tables: list[Table], sidecar: dict[str, object]) -> Iterator[str]:
    yield "\n# The columns, and how often each value occurs:"
    for name, column in columns.items():
        some = f" (in {column.files} of {len(tables)} files)" if column.files < len(tables) else ""
        yield from _comment(f"{name}{some}: {column}", "  ")
        if isinstance(about := sidecar.get(name), dict):
            said = [str(about[key]) for key in ("Description", "Levels", "Units") if about.get(key)]
            yield from _comment(f"The sidecar says: {' '.join(said)}", "      ") if said else ()
    for table in tables[:1]:
        # The first rows are often instructions and practice.
        shown = slice(len(table.rows) // 4, len(table.rows) // 4 + ROWS_SHOWN)
        yield from _comment(f"Some rows of {table.file.name}:")
        for cells in [table.header, *zip(*(column[shown] for column in table.columns), strict=True)]:
            yield from _comment(" | ".join(cell.strip()[:30] for cell in cells), "  ")[:1]


def _other_files(kinds: dict[str, Path], runs: list[Run]) -> Iterator[str]:
    read = {run.file for run in runs}
    for kind, file in kinds.items():
        if file in read:
            continue
        described = listing(sorted({kind_of(one) for one in read}))
        yield from _comment(f"TODO: this draft describes {described}, but there are also {kind}. {file.name} has:")
        try:
            for name, column in list(survey([read_table(file, OWN_NAMES)]).items())[:MOST_COLUMNS]:
                yield from _comment(f"{name}: {column}", "  ")[:2]
        except InputError as error:
            yield from _comment(str(error.problems[0]), "  ")
        yield f"# files = {_toml(kind)}  # to read those instead"


def _opening(name: str, labels: list[str], tables: list[Table]) -> str:
    """A word of the stimulus that most often comes first after feedback, or else of the commonest."""
    stimuli, feedback = _like(STIMULI, labels), set(_like(FEEDBACK, labels))
    words = {cell: re.split("[:'\"]", cell)[0].rpartition(" ")[2] for cell in stimuli or labels[:1]}
    counts, waiting = Counter[str](), False
    for table in tables:
        for cell in table.text(name) if list(map(fold, table.header)).count(fold(name)) == 1 else []:
            if cell in feedback:
                waiting = True
            elif waiting and cell in words:
                counts[words[cell]] += 1
                waiting = False
    return max(words.values(), key=counts.__getitem__)


def _rows(columns: dict[str, Survey], tables: list[Table]) -> Iterator[str]:
    kinds = [name for name in _like("^(trial|event)_?(type|name)$|^event$", columns) if columns[name].labels[1:]]
    for name in kinds[:1]:
        yield from _comment(f"TODO: if {name} tells apart the rows of one trial, say which row begins a trial.")
        example = _opening(name, columns[name].labels, tables)
        yield "# start = " + _toml(f"contains(`{name}`, '{example}')")
    for name in _like("^trial_?(n|no|nr|num|number|id|index)?$", columns)[:1]:
        if max(columns[name].counts.values(), default=0) > columns[name].files:
            yield f"# start = {_toml(f'changes(`{name}`)')}  # TODO: if the rows of one trial share this number"
    yield "# keep = \"phase != 'practice'\"  # to leave out other phases, or rows that are no trials"
    if partial := [name for name, column in columns.items() if column.files < len(tables)]:
        yield from _comment(f'TODO: some files lack {listing(partial)}. keep = "has(name)" leaves such runs out.')
    yield "\n[columns]"
    yield "# chosen = \"if(side == 'left', left_stimulus, right_stimulus)\""
    yield "# won = \"only(contains(trial_type, 'win'), contains(trial_type, 'feedback'))\"  # from a later row"
    for name in _like(f"{ROLES['outcome'][1]}|{ROLES['choice'][1]}", columns):
        if columns[name].words and len(columns[name].labels) <= FEW:
            blanks = ", ".join(f"{_toml(cell)} = ?" for cell in columns[name].labels)
            yield f"# {_toml(name)} = {{ from = {_toml(name)}, recode = {{ {blanks} }} }}"


def _trials(columns: dict[str, Survey], roles: dict[str, str | list[str]]) -> Iterator[str]:
    yield "\n[trials]"
    for role, name in roles.items():
        yield f"{role} = {_toml(name)}  # by its name" + (f": {ROLES[role][0]}" if role in ROLES else "")
    if "choice" not in roles and _buttons(columns) and _like("^cue$", columns):
        yield from _comment(f"TODO: response has few values, so it may be a choice and not a rating. {PER_CUE}")
    free = [name for name, column in columns.items() if name not in roles.values() and column.labels]
    for role, (meaning, pattern) in ROLES.items():
        if role in roles:
            continue
        guesses = [name for name in _like(pattern, free) if role == "response_time" or not _like(TIMES, [name])]
        needed = role == "outcome" or (role == "choice" and "cue" not in roles)
        hint = f" By name, perhaps: {listing(guesses)}." if guesses else " No column's name suggests it." * needed
        yield from _comment(
            f"TODO: could not tell {role}: {meaning}.{hint}" if needed else f"Optional: {meaning}.{hint}"
        )
        yield f"# {role} = {_toml(guesses[:2] if role == 'options' else (guesses or [''])[0])}"
    yield "# TODO: a trial with no choice is missed. If something else marks a miss, such as -1, say so:"
    yield '# missed = "response == -1"'


def _events(columns: dict[str, Survey], events: dict[str, str]) -> Iterator[str]:
    yield "\n[events]"
    yield from (f"{event} = {_toml(name)}" for event, name in events.items())
    if not events:
        times = [name for name in _like(TIMES, columns) if columns[name].numbers]
        yield from _comment(
            "TODO, for images: could not tell when the outcome appears, so it is modelled at `onset`. Give each "
            f"event in seconds from the first volume. Columns that may hold times: {listing(times) or 'none'}."
        )
        yield '# cue = "onset"'
        yield f"# outcome = {_toml((_like(ROLES['outcome'][1], times) or ['onset + duration'])[0])}"


def _group(root: Path) -> Iterator[str]:
    yield "\n[group]"
    names = []
    for file in phenotype_files(root):
        try:
            found = survey([read_table(file, [ID])])
        except InputError as error:
            yield from _comment(f"TODO: {error.problems[0]}")
            continue
        yield from _comment(f"{file.relative_to(root)} has:")
        for name in [name for name in found if fold(name) not in (ID, SESSION)][:MOST_COLUMNS]:
            yield from _comment(f"{name}: {found[name]}", "  ")[:2]
            names.append(name)
    yield "# TODO: could not tell which measures are symptoms to test." if names else "# No measures were found."
    yield "# effects = []"
    yield f"# covariates = {_toml(_like(COVARIATES, list(dict.fromkeys(names))))}"
