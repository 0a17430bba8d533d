"""Write the manual's reference pages from the code, and from the other pages: `python docs/generate.py`.

Each page keeps what stands above its marker. The pages are committed, so that they can be read without a build.
"""

import argparse
import ast
import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bids_app.arguments import COMMANDS, _command_parser, app_parser
from bids_app.descriptor import Number
from bidsrl.inputs.study_file import sections_in
from bidsrl.outputs.glossary import COLUMNS, SHARED
from bidsrl.outputs.glossary.maps import STATISTICS
from bidsrl.outputs.names import Output
from bidsrl.study import Study

DOCS = Path(__file__).parent
MARKER = "<!-- The rest of this page is written by docs/generate.py. -->"
TYPES = {"string": "text", "number": "number", "integer": "integer", "boolean": "boolean"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
Schema = dict[str, Any]  # JSON Schema


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def descriptions(section: type[BaseModel]) -> dict[str, str]:
    """Each field's docstring. pydantic could read them, but would then parse the source in every run of bidsrl."""
    found = {name: field.description or "" for name, field in section.model_fields.items()}
    for owner in reversed(section.__mro__[: section.__mro__.index(BaseModel)]):
        for pair in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):  # type: ignore[attr-defined]
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found


def type_of(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(type_of(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{json.dumps(value)}`" for value in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        length = f" of {schema['minItems']}" if schema.get("minItems", -1) == schema.get("maxItems") else ""
        return f"list{length} ({type_of(schema['items'])})"
    if schema["type"] == "object":
        return f"table ({type_of(entry_of(schema))})"
    bounds = [f"{sign}\N{NO-BREAK SPACE}{schema[key]:,.10g}" for key, sign in BOUNDS.items() if key in schema]
    return f"{TYPES[schema['type']]} {', '.join(bounds)}".strip()


def entry_of(schema: Schema) -> Schema:
    """What each value of a table is, where users choose its keys."""
    return next(iter(schema.get("patternProperties", {}).values()), None) or schema["additionalProperties"]


def default_of(schema: Schema, required: bool) -> str:
    if required:
        return "required"
    return "" if schema.get("default") in (None, [], {}) else f"`{json.dumps(schema['default'])}`"


def study_file(section: type[BaseModel] = Study, path: str = "") -> Iterator[str]:
    """A section's plain keys, and then each of its own sections."""
    schema, texts = section.model_json_schema(), descriptions(section)
    rows, below = [], []
    for name, field in section.model_fields.items():
        key = field.alias or name
        own, inner = schema["properties"][key], next(sections_in(field.annotation), None)
        kind = own.get("type")
        if not inner and (path or kind != "object"):
            rows.append([f"`{key}`", type_of(own), default_of(own, field.is_required()), texts[name]])
            continue
        place = path + key + (".NAME" if inner and kind == "object" else "")
        title = f"[[{place}]]" if kind == "array" else f"[{place}]"
        below += [f"{'###' if path else '##'} `{title}`", texts[name]]
        if inner and issubclass(section, inner):
            below.append(f"Its keys are {', '.join(f'`{one}`' for one in inner.model_fields)}, as above.")
        elif inner:
            below += study_file(inner, f"{place}.")
    yield from [table(["key", "type", "default", "meaning"], rows)] if rows else []
    yield from below


def commands() -> Iterator[str]:
    for name, parser in {"bidsrl": app_parser(), **{f"bidsrl {one}": _command_parser(one) for one in COMMANDS}}.items():
        shown = [one for one in parser._actions if one.help != argparse.SUPPRESS and one.dest != "help"]
        summary = str(parser.description).removesuffix(".")
        yield f"## `{name}`"
        yield f"{summary[0].upper()}{summary[1:]}."
        if shown:
            rows = ([f"`{_spelling(one)}`", _range(one.type), (one.help or "") % vars(one)] for one in shown)
            yield table(["argument", "range", "meaning"], rows)


def _spelling(action: argparse.Action) -> str:
    value = "|".join(map(str, action.choices)) if action.choices else str(action.metavar or action.dest.upper())
    values = [] if action.nargs == 0 else [value, "..."] if action.nargs in ("+", "*") else [value]
    return " ".join([*action.option_strings[:1], *values])


def _range(kind: object) -> str:
    return f"{kind.low:,} to {kind.high:,}" if isinstance(kind, Number) else ""


def file_name(output: Output) -> str:
    """With * for all up to the last part that varies."""
    return re.sub(r".*\}", "*", output.value)


def columns() -> Iterator[str]:
    def rows(meanings: dict[str, str]) -> Iterator[list[str]]:
        for pattern, text in meanings.items():
            plain = pattern.replace(r"\d+", "N").replace(".+", "*").replace("_?", "_")
            names = [plain.replace("[xyz]", axis) for axis in "xyz"] if "[xyz]" in plain else plain.split("|")
            yield [", ".join(f"`{name}`" for name in names), text]

    yield from ("## Statistics of maps", table(["`stat-`", "meaning"], rows(STATISTICS)))
    yield from ("## In several tables", table(["column", "meaning"], rows(SHARED)))
    for output in filter(COLUMNS.get, Output):
        yield from (f"## `{file_name(output)}`", table(["column", "meaning"], rows(COLUMNS[output])))


def contents() -> list[str]:
    """The pages, in the index's order."""
    return re.findall(r"^\| \[.+?\]\(([\w-]+\.md)\)", (DOCS / "index.md").read_text(encoding="utf-8"), re.MULTILINE)


def defaults() -> Iterator[str]:
    """Every paragraph that starts `**Default: what it is.**`, with a link to its place."""
    for page in (name for name in contents() if name not in PAGES):
        title, *paragraphs = (DOCS / page).read_text(encoding="utf-8").split("\n\n")
        rows, place = [], page
        for paragraph in map(" ".join, map(str.split, paragraphs)):
            if heading := re.match(r"#+ (.*)", paragraph):
                place = f"{page}#" + re.sub(r"[^\w -]", "", heading[1].lower()).replace(" ", "-")
            elif found := re.match(r"\*\*Default: (.+?)\.\*\* (.+)", paragraph):
                rows.append([f"[{found[1]}]({place})", found[2].replace("](#", f"]({page}#")])
        yield from (f"#{title}", table(["default", "reason"], rows)) if rows else ()


def error_rates() -> Iterator[str]:
    """For each topic of the benchmark, its module's docstring and a table for each case."""
    sys.path.append(str(DOCS.parent / "benchmarks"))
    from error_rates import stored, topics

    for topic, cases in topics().items():
        rates = stored(topic).set_index(["case", "check"])["rate"]
        yield f"## `{topic}`"
        yield str(inspect.getdoc(sys.modules[f"nulls.{topic}"]))
        for case in cases:
            truth = case.truth[0].upper() + case.truth[1:].rstrip(".")
            yield f"**`{case.name}`**, {case.studies:,} studies. {truth}."
            percent = (100 * rates[case.name]).map("{:.1f}".format)
            rows = [[check.test, check.kind.value, percent[key]] for key, check in case.checks.items()]
            yield table(["test", "figure", "%"], rows)


PAGES = {
    "study-file.md": study_file,
    "commands.md": commands,
    "columns.md": columns,
    "defaults.md": defaults,
    "error-rates.md": error_rates,
}


def generated(page: str) -> str:
    head = (DOCS / page).read_text(encoding="utf-8").partition(MARKER)[0]
    return head + "\n\n".join([MARKER, *PAGES[page]()]) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        (DOCS / name).write_text(generated(name), encoding="utf-8")
