"""How figures look."""

import math
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
GREY = "#9aa3ae"
WIDTH = 9.4  # inches
STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # a fixed place spares measuring every tick label
    "font.size": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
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


def spoken(name: str, camel: bool = False) -> str:
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", name) if camel else name
    return name.replace("_", " ")
