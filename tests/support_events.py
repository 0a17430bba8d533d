"""Small datasets of events, written as text."""

import tomllib

from bidsrl.inputs.layout import find_runs, without_excluded
from bidsrl.inputs.trials import read_behaviour
from bidsrl.study import Study

FILE = "sub-01/func/sub-01_task-x_events.tsv"


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(text.encode())
    return root / name


def tsv(text):
    """From indented lines with | between the cells."""
    return "".join("\t".join(map(str.strip, line.split("|"))) + "\n" for line in text.strip().splitlines())


def read(root, study="", events=None):
    if events:
        write(root, FILE, tsv(events))
    study = Study.model_validate(tomllib.loads(study))
    runs, _ = without_excluded(find_runs(root, None)[1], study.exclude, None)
    return read_behaviour(runs, study, None, timed=True)


def cells(table):
    """Rows as lists, or a column as one, with None for what is missing."""
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()
