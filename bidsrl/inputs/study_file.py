"""Read and check a study file."""

import re
import reprlib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from bidsrl.core.problems import InputError, Problem, refusal, suggest
from bidsrl.inputs.text import read_text
from bidsrl.study import Study

DEFAULT_STUDY = "code/bidsrl.toml"
MOST_DOTS, MOST_EXPLAINED = 30, 100


def find_study(root: Path, given: Path | None) -> Path | None:
    return given or (root / DEFAULT_STUDY if (root / DEFAULT_STUDY).exists() else None)


def read_study(file: Path | None) -> Study:
    if file is None:
        return Study()
    text = read_text(file, largest_mb=1)
    # The time to parse a dotted key grows with the square of its length.
    if re.search(
        rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){{0,99}}+"|'[^'\n]{{0,99}}+')[ \t]*+){{{MOST_DOTS}}}""", text
    ):
        raise refusal(f"A key has {MOST_DOTS} or more parts.", "Check that it is the right file.", file)
    try:
        return Study.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise InputError(*(_explain(file, dict(detail)) for detail in error.errors()[:MOST_EXPLAINED])) from None
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        remedy = "Use plain spaces, put text in straight quotes, and give each key and [section] once."
        raise refusal(f"It is not valid TOML: {error}.", remedy, file, line and int(line[1])) from None


def _explain(file: Path, detail: dict[str, Any]) -> Problem:
    place = detail["loc"]
    key = ".".join(str(part) for part in place if part != "[key]")
    if detail["type"] == "extra_forbidden":
        return Problem(f"Unknown key {key!r}.", suggest(place[-1], _keys_at(place[:-1])), file)
    if detail["type"] == "missing":
        return Problem(f"The key {key!r} is missing.", "Add it.", file)
    if detail["type"] == "string_pattern_mismatch" and place[0] == "exclude":
        return Problem(f"[exclude] names {detail['input']!r}.", "Name one like sub-01, sub-01_run-2 or run-3.", file)
    if detail["type"] == "string_pattern_mismatch":
        allowed = "letters, digits and _, starting with a letter" if "_" in detail["msg"] else "letters and digits"
        return Problem(f"The name in {key!r} cannot label files and columns.", f"Use only {allowed}.", file)
    wanted = re.sub(r"a valid dictionary.*", "a table of keys", detail["msg"]).replace("Input", "It")
    return Problem(f"{key} = {reprlib.repr(detail['input'])} is not allowed.", f"{wanted}.", file)


def _keys_at(place: tuple[str | int, ...]) -> list[str]:
    """The keys of the section at a place. Parts that name no section are users' own names, or places in a list."""
    section: type[BaseModel] = Study
    own_name_next = False
    for part in place:
        if not own_name_next and part in section.model_fields:
            annotation = section.model_fields[str(part)].annotation
            section, own_name_next = next(sections_in(annotation), section), get_origin(annotation) is dict
        else:
            own_name_next = False
    return [field.alias or name for name, field in section.model_fields.items()]


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from sections_in(inner)
