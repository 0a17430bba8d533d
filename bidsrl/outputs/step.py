"""A step's outputs, and the record that says what they were made from."""

import hashlib
import io
import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nibabel import Nifti1Image

from bidsrl import __version__
from bidsrl.core.records import Note
from bidsrl.outputs.glossary import describe
from bidsrl.outputs.glossary.imaging import STATISTICS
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
        if isinstance(part, Path):  # too big to read, and the same file wherever it is mounted
            return part.name, part.stat().st_size, int(part.stat().st_mtime)
        return part.model_dump() if hasattr(part, "model_dump") else [getattr(part, one.name) for one in fields(part)]

    return hashlib.sha256(json.dumps([__version__, parts], default=plain).encode()).hexdigest()[:16]


class Step:
    """Writes a step's outputs, and removes those of its last run that it no longer makes."""

    def __init__(self, root: Path, name: str, key: str, **entities: object) -> None:
        self.root, self.key, self.entities = root, key, entities
        self.file = Output.RECORD.path(root, step=name)
        self.record = json.loads(self.file.read_bytes()) if self.file.exists() else {"key": None, "outputs": []}
        self.provenance: dict[str, Any] = {}  # goes into every sidecar
        self.written: list[str] = []

    @property
    def done(self) -> bool:
        return self.record["key"] == self.key and all((self.root / name).exists() for name in self.record["outputs"])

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
        self._save(self.key, sorted(self.written), notes=list(map(asdict, notes)), tables=tables)

    def discard(self) -> None:
        """Remove all that the step once wrote."""
        self._remove_stale()
        self.file.unlink(missing_ok=True)
        self.record = {"key": None, "outputs": []}

    def _remove_stale(self) -> None:
        if names := set(self.record["outputs"]) - set(self.written):
            log.info(
                "Removing %d outputs of %s that these inputs and settings do not make.", len(names), self.file.stem
            )
        for name in names:
            if (stale := self.root / name).parent.resolve().is_relative_to(self.root.resolve()):
                stale.unlink(missing_ok=True)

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
        write_table(self._claim(output, entities, columns | dict(about or {})), table)

    def image(self, output: Output, image: Nifti1Image, about: Mapping[str, Any], **entities: object) -> None:
        meaning = {"Description": STATISTICS[str(entities["stat"])]} if "stat" in entities else {}
        write_image(self._claim(output, entities, meaning | dict(about)), image)

    def page(self, output: Output, html: str) -> None:
        self.written.append(self._relative(self.path(output)))
        write_bytes(self.path(output), html.encode())

    def _claim(self, output: Output, entities: Mapping[str, object], sidecar: dict[str, Any]) -> Path:
        file = self.path(output, **entities)
        write_json(sidecar_of(file), sidecar | self.provenance)
        self.written += [self._relative(file), self._relative(sidecar_of(file))]
        return file

    def _relative(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def _save(self, key: str | None, outputs: list[str], **results: object) -> None:
        self.record = {"format": RECORD_FORMAT, "key": key, "outputs": outputs} | results
        write_json(self.file, self.record)


def discard_others(root: Path, prefix: str, steps: Iterable[Step]) -> None:
    """Remove the steps whose names start so, if they are not among these."""
    wanted = {step.file for step in steps}
    for file in root.glob(Output.RECORD.value.format(step=f"{prefix}*")):
        if file not in wanted:
            Step(root, file.stem, key="").discard()


def _parse(source: Path | io.StringIO) -> pd.DataFrame:
    labels = dict.fromkeys(["condition", "cue", "glm", "contrast", "region"], str)
    return pd.read_csv(source, sep="\t", dtype=labels, keep_default_na=False, na_values="n/a")
