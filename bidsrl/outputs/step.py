"""A step's outputs, and the record that says what they were made from."""

import hashlib
import io
import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nibabel import Nifti1Image

from bidsrl import __version__
from bidsrl.core.records import Note
from bidsrl.outputs.glossary import describe
from bidsrl.outputs.glossary.maps import STATISTICS
from bidsrl.outputs.names import Output
from bidsrl.outputs.writing import sidecar_of, write_bytes, write_image, write_json, write_table

log = logging.getLogger(__name__)

RECORD_FORMAT = 1


def digest(*parts: object) -> str:
    """A key that changes with any of the settings or tables, and with the version of bidsrl."""

    def plain(part: Any) -> object:
        if isinstance(part, pd.DataFrame):
            return part.to_csv(index=False, lineterminator="\n")
        if isinstance(part, np.ndarray):
            return part.shape, hashlib.sha256(part.tobytes()).hexdigest()
        if isinstance(part, bytes):
            return hashlib.sha256(part).hexdigest()
        if isinstance(part, Path):  # too big to read, and the same file wherever it is mounted
            return part.name, part.exists() and (part.stat().st_size, int(part.stat().st_mtime))
        return part.model_dump() if hasattr(part, "model_dump") else [getattr(part, one.name) for one in fields(part)]

    return hashlib.sha256(json.dumps([__version__, parts], default=plain).encode()).hexdigest()[:16]


class Step:
    """Writes a step's outputs, and removes those of its earlier runs that it no longer makes."""

    def __init__(self, root: Path, name: str, key: str, **entities: object) -> None:
        self.root, self.key, self.entities = root, key, entities
        self.file = Output.RECORD.path(root, step=name)
        # Lists each output before it is written, so that a killed run's are known too.
        self.journal = Output.JOURNAL.path(root, step=name)
        self.record = _read_record(self.file)
        self.provenance: dict[str, Any] = {}  # goes into every sidecar
        self.written: list[str] = []

    def refresh(self) -> None:
        """After another process has run it."""
        self.record = _read_record(self.file)

    @property
    def intact(self) -> bool:
        """Whether some run of it finished, and its outputs are as that run left them."""
        sizes = self.record["outputs"].items()
        return self.record["key"] is not None and all(_size(self.root / name) == size for name, size in sizes)

    @property
    def done(self) -> bool:
        return self.record["key"] == self.key and self.intact and not self.journal.exists()

    @property
    def notes(self) -> list[Note]:
        return [Note(**note) for note in self.record.get("notes", [])]

    def path(self, output: Output, **entities: object) -> Path:
        return output.path(self.root, **self.entities, **entities)

    def holds(self, output: Output, **entities: object) -> bool:
        return self._relative(self.path(output, **entities)) in self.record["outputs"]

    def read(self, output: Output, **entities: object) -> pd.DataFrame:
        return _parse(self.path(output, **entities))

    def kept(self, name: str) -> pd.DataFrame:
        """A table that the step keeps for later ones."""
        return _parse(io.StringIO(self.record["tables"][name]))

    def begin(self, provenance: Mapping[str, Any]) -> None:
        """Withdraw the old record first, so that a half-finished run never passes for the old one."""
        self.provenance = dict(provenance)
        if self.record["key"] is not None:
            self._save(None, self.record["outputs"])

    def finish(self, notes: Iterable[Note] = (), kept: Mapping[str, pd.DataFrame] | None = None) -> None:
        self._remove_stale()
        tables = {name: table.to_csv(sep="\t", index=False, na_rep="n/a") for name, table in (kept or {}).items()}
        sizes = {name: _size(self.root / name) for name in sorted(self.written)}
        self._save(self.key, sizes, notes=list(map(asdict, notes)), tables=tables)
        self.journal.unlink(missing_ok=True)

    def discard(self) -> None:
        """Remove all that the step ever wrote."""
        self.begin({})
        self.written.clear()
        self._remove_stale()
        for file in (self.file, self.journal):
            file.unlink(missing_ok=True)
        self.refresh()

    def _remove_stale(self) -> None:
        begun = []
        with suppress(FileNotFoundError):
            begun = self.journal.read_text(encoding="utf-8", errors="ignore").split("\n")
        stale = [self.root / name for name in {*self.record["outputs"], *begun} - {"", *self.written}]
        stale = [file for file in stale if file.parent.resolve().is_relative_to(self.root.resolve()) and file.is_file()]
        if stale:
            log.info("Removing outputs that these inputs and settings do not make.")
        for file in stale:
            file.unlink(missing_ok=True)

    def table(
        self,
        output: Output,
        table: pd.DataFrame,
        descriptions: Mapping[str, str] | None = None,
        about: Mapping[str, Any] | None = None,
        **entities: object,
    ) -> None:
        given = descriptions or {}
        columns = {name: {"Description": given.get(name) or describe(output, name)} for name in table}
        write_table(self._with_sidecar(output, entities, columns | dict(about or {})), table)

    def image(self, output: Output, image: Nifti1Image, about: Mapping[str, Any], **entities: object) -> None:
        meaning = {"Description": STATISTICS[str(entities["stat"])]} if "stat" in entities else {}
        write_image(self._with_sidecar(output, entities, meaning | dict(about)), image)

    def page(self, output: Output, html: str) -> None:
        self.content(output, html.encode())

    def content(self, output: Output, content: bytes, **entities: object) -> None:
        """A file that needs no sidecar."""
        write_bytes(self._claim(self.path(output, **entities)), content)

    def _with_sidecar(self, output: Output, entities: Mapping[str, object], sidecar: dict[str, Any]) -> Path:
        file = self._claim(self.path(output, **entities))
        write_json(self._claim(sidecar_of(file)), sidecar | self.provenance)
        return file

    def _claim(self, file: Path) -> Path:
        self.journal.parent.mkdir(parents=True, exist_ok=True)
        with self.journal.open("a", encoding="utf-8") as journal:
            journal.write(f"\n{self._relative(file)}")
        self.written.append(self._relative(file))
        return file

    def _relative(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def _save(self, key: str | None, outputs: dict[str, int | None], **results: object) -> None:
        self.record = {"format": RECORD_FORMAT, "key": key, "outputs": outputs} | results
        write_json(self.file, self.record)


def _read_record(file: Path) -> dict[str, Any]:
    """One that is missing, or that a crash of the machine cut short, is of a step that has not run."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return {"key": None, "outputs": {}}


def _size(file: Path) -> int | None:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return None


def steps_named(root: Path, prefix: str) -> list[Step]:
    """Those that have run, or begun to."""
    files = [
        file for kind in (Output.RECORD, Output.JOURNAL) for file in root.glob(kind.value.format(step=f"{prefix}*"))
    ]
    return [Step(root, name, key="") for name in sorted({file.stem for file in files})]


def discard_others(root: Path, prefix: str, steps: Iterable[Step]) -> None:
    """Remove the steps whose names start so, if they are not among these."""
    wanted = {step.file for step in steps}
    for step in steps_named(root, prefix):
        if step.file not in wanted:
            step.discard()


def _parse(source: Path | io.StringIO) -> pd.DataFrame:
    labels = dict.fromkeys(["condition", "cue", "glm", "contrast", "region"], str)
    return pd.read_csv(source, sep="\t", dtype=labels, keep_default_na=False, na_values="n/a")
