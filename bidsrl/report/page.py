"""A report: one HTML file that needs no other, in which all text is escaped."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, Template
from matplotlib.figure import Figure

from bidsrl import __version__

DPI = 130
PIXELS_PER_INCH = 100


@cache
def _template() -> Template:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template("page.html")


class Section(list[dict[str, Any]]):
    def heading(self, text: str) -> None:
        self.append({"heading": text})

    def text(self, text: str) -> None:
        self.append({"text": text})

    def figure(self, figure: Figure, caption: str) -> None:
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 3}, metadata={"Software": None})
        width = round(figure.get_figwidth() * PIXELS_PER_INCH)
        self.append({"png": base64.b64encode(png.getvalue()).decode(), "text": caption, "width": width})

    def table(self, table: pd.DataFrame, caption: str) -> None:
        columns = [(name, pd.api.types.is_numeric_dtype(table[name])) for name in table]
        rows = [list(map(_cell, row)) for row in table.itertuples(index=False)]
        self.append({"columns": columns, "rows": rows, "text": caption})


def _cell(value: object) -> str:
    if pd.isna(value):
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return (f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}").replace("-", "−")
    return str(value)


class Page(defaultdict[str, Section]):
    """Sections by heading."""

    def __init__(self) -> None:
        super().__init__(Section)

    def html(self, title: str, subtitle: str, flags: Iterable[str]) -> str:
        content = {"title": title, "subtitle": subtitle, "flags": list(flags), "sections": self}
        return _template().render(content, version=__version__)
