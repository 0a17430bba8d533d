"""A report: one HTML file that needs no other, in which all text is escaped."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader, Template

from bidsrl import __version__
from bidsrl.core.names import words
from bidsrl.report.drawing import PAGE, Drawing
from bidsrl.report.flags import Flag
from bidsrl.report.look import PIXELS_PER_INCH

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 300


@cache
def _template() -> Template:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = _base64
    return environment.get_template("page.html")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


@cache
def _asset(name: str) -> dict[str, str]:
    """The page's policy allows only the style and the script that have these hashes."""
    text = (files(__package__) / "templates" / name).read_text(encoding="utf-8")
    return {"text": text, "hash": _base64(hashlib.sha256(text.encode()).digest())}


class Section(list[dict[str, Any]]):
    def heading(self, text: str) -> None:
        self.append({"heading": text})

    def text(self, text: str) -> None:
        self.append({"text": text})

    def figure(self, figure: "Figure | Drawing", caption: str) -> None:
        if isinstance(figure, Drawing):
            svg, size = figure.svg(), [PAGE, figure.height]
        else:
            from bidsrl.report.style import as_svg

            svg, size = as_svg(figure), [round(inches * PIXELS_PER_INCH) for inches in figure.get_size_inches()]
        self.append({"svg": svg, "text": caption, "size": size})

    def table(self, table: pd.DataFrame, caption: str) -> None:
        columns = [(name, pd.api.types.is_numeric_dtype(kind)) for name, kind in table.dtypes.items()]
        rows = [list(map(_cell, row)) for row in table.head(MOST_ROWS).itertuples(index=False)]
        caption += f" These are the first {MOST_ROWS} of {len(table):,} rows." if len(table) > MOST_ROWS else ""
        self.append({"columns": columns, "rows": rows, "text": caption})

    def flags(self, flags: list[Flag]) -> None:
        self.append({"flags": flags})


def _cell(value: object) -> str:
    if pd.isna(value):
        return "n/a"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, float):
        return (f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}").replace("-", "−")
    return str(value)


class Page(defaultdict[str, Section]):
    """Sections by heading: first those that are named here, in this order. An empty one is not shown."""

    def __init__(self, *headings: str) -> None:
        super().__init__(Section, {heading: Section() for heading in headings})

    def name_figures(self) -> dict[str, bytes]:
        """Each figure, by a name that is safe for a file and that its caption then gives."""
        figures: dict[str, bytes] = {}
        for heading, section in self.items():
            under, counts = "", defaultdict[str, int](int)
            for block in section:
                under = block.get("heading", under)
                if "svg" in block:
                    stem = "-".join(words(heading, under)).lower()[:100]
                    counts[stem] += 1
                    block["name"] = f"{stem}_{counts[stem]}"
                    figures[block["name"]] = block["svg"]
        return figures

    def html(self, title: str, subtitle: str, flags: Iterable[str | Flag]) -> str:
        sections = {heading: section for heading, section in self.items() if section}
        scripted = any("viewer" in block for section in sections.values() for block in section)
        return _template().render(
            title=title,
            subtitle=subtitle,
            flags=[Flag(flag) if isinstance(flag, str) else flag for flag in flags],
            sections=sections,
            style=_asset("page.css"),
            script=_asset("viewer.js") if scripted else None,
            version=__version__,
        )
