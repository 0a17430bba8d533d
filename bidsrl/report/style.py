"""How matplotlib's figures look, and how they are saved."""

import io
import math
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bidsrl.report.look import COLOURS, GREY, WIDTH, legal_xml, spoken

__all__ = ["COLOURS", "GREY", "WIDTH", "as_svg", "panels", "spoken", "styled"]

MOST_VECTOR_POINTS, RASTER_DPI = 5000, 300
STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # a fixed place spares measuring every tick label
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "bidsrl",  # instead of random IDs
    "text.parse_math": False,  # users' labels stay text
}

P = ParamSpec("P")


def styled(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Apply the style while a figure is made, and leave a notebook's own settings alone."""

    @wraps(draw)
    def within_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with matplotlib.rc_context(STYLE):
            return draw(*args, **kwargs)

    return within_style


def panels(count: int, across: int, height: float, left: float = 0.75, top: float = 0.35) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, in inches, because an automatic layout doubles the time to draw."""
    down = math.ceil(count / across)
    gap_across, gap_down = 0.75, 0.8
    width = (WIDTH - left - 0.15 - gap_across * (across - 1)) / across
    tall = down * (height + gap_down) - gap_down + top + 0.6
    figure = Figure((WIDTH, tall))
    axes = []
    for index in range(count):
        row, column = divmod(index, across)
        x, y = left + column * (width + gap_across), tall - top - height - row * (height + gap_down)
        axes.append(figure.add_axes((x / WIDTH, y / tall, width / WIDTH, height / tall)))
    return figure, axes


def as_svg(figure: Figure) -> bytes:
    """The same bytes every time. Where there are very many points, they become a picture among the vectors."""
    lines = [line for axis in figure.axes for line in axis.lines]
    if sum(np.size(line.get_xdata()) for line in lines) > MOST_VECTOR_POINTS:
        for line in lines:
            line.set_rasterized(True)
    with matplotlib.rc_context(STYLE), io.StringIO() as text:
        figure.savefig(
            text, format="svg", dpi=RASTER_DPI, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
        return legal_xml(text.getvalue())
