"""What several test modules share."""

import hashlib
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bids_app.cli import main

REPOSITORY = Path(__file__).parents[1]
REFERENCE = REPOSITORY / "tests/reference"


class Result(NamedTuple):
    code: int
    text: str


def bidsrl_cli(*arguments):
    text = io.StringIO()
    with redirect_stdout(text), redirect_stderr(text):
        code = main(list(map(str, arguments)))
    return Result(code, text.getvalue())


def read_tsv(file):
    return pd.read_csv(file, sep="\t")


def edit_tsv(file, change):
    change(read_tsv(file)).to_csv(file, sep="\t", index=False, na_rep="n/a")


def edit_text(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def read_json(file):
    return json.loads(file.read_text())


def only(root, pattern):
    (file,) = root.glob(pattern)
    return file


def contents(root, pattern="**/*"):
    """A hash of each file, by its path in the folder."""
    files = (file for file in root.glob(pattern) if file.is_file())
    return {file.relative_to(root).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
