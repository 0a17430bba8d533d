"""Write files whole or not at all."""

import json
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from isal import igzip
from nibabel import Nifti1Image

# A spreadsheet would run a cell that starts so, unless it is a plain number.
FORMULA = re.compile(r"(?![-+]?[\d.]*$)[=+\-@]")
DRAFT = re.compile(r"\.[0-9a-f]{32}\.tmp")
ATTEMPTS = 20


def temporary(beside: Path) -> Path:
    beside.parent.mkdir(parents=True, exist_ok=True)
    return beside.with_name(f".{uuid.uuid4().hex}.tmp")


def write_bytes(file: Path, content: bytes) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        draft = temporary(file)
        try:
            draft.write_bytes(content)
            draft.replace(file)
            return
        except FileNotFoundError:  # another job swept the draft away
            if attempt == ATTEMPTS:
                raise
        finally:
            draft.unlink(missing_ok=True)


def sweep(root: Path, *folders: str) -> None:
    """Remove the drafts that killed jobs left in some folders. A live job whose draft goes writes it again."""
    for draft in (file for folder in folders for file in root.glob(f"{folder}/.*.tmp")):
        if DRAFT.fullmatch(draft.name):
            draft.unlink(missing_ok=True)


def write_json(file: Path, content: Mapping[str, Any]) -> None:
    write_bytes(file, f"{json.dumps(content, indent=2, ensure_ascii=False)}\n".encode())


def write_table(file: Path, table: pd.DataFrame) -> None:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    safe = table.rename(columns=as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(as_text)
    text = safe.to_csv(sep="\t", index=False, na_rep="n/a", float_format="%.12g", lineterminator="\n")
    write_bytes(file, text.encode())


def write_image(file: Path, image: Nifti1Image) -> None:
    write_bytes(file, igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))


def sidecar_of(file: Path) -> Path:
    return file.with_name(f"{file.name.partition('.')[0]}.json")
