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


def temporary(beside: Path) -> Path:
    beside.parent.mkdir(parents=True, exist_ok=True)
    return beside.with_name(f".{uuid.uuid4().hex}.tmp")


def write_bytes(file: Path, content: bytes) -> None:
    draft = temporary(file)
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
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
