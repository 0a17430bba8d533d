"""Plain SVG figures. Loading matplotlib alone would take longer than a participant's whole report does."""

import base64
import math
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from bidsrl.report.look import GREY, PIXELS_PER_INCH, WIDTH, legal_xml

PAGE = round(WIDTH * PIXELS_PER_INCH)
FONT, LINE, LETTER = 12, 14, 7  # pixels: the type's size, a line's height and a letter's usual width

Span = tuple[float, float]


class Drawing:
    """Places are in pixels from the top left."""

    def __init__(self, height: float) -> None:
        self.height = math.ceil(height)
        self.elements: list[str] = []

    def text(
        self, x: float, y: float, text: str, anchor: str = "middle", turned: bool = False, room: float = PAGE
    ) -> None:
        """Centred on `y`, and wrapped to `room` pixels."""
        lines = textwrap.wrap(text, max(int(room / LETTER), 4), max_lines=3, placeholder="…")
        place = f"translate({x:.1f} {y:.1f})" + " rotate(-90)" * turned
        for number, line in enumerate(lines):
            drop = LINE * (number - (len(lines) - 1) / 2) + FONT / 3
            self.elements.append(f'<text transform="{place}" y="{drop:g}" text-anchor="{anchor}">{escape(line)}</text>')

    def stroke(self, path: str, colour: str = "black", width: float = 1, opacity: float = 1) -> None:
        look = f'stroke="{colour}" stroke-width="{width}" stroke-opacity="{opacity}"'
        self.elements.append(f'<path d="{path}" fill="none" {look}/>')

    def fill(self, path: str, colour: str, opacity: float = 1) -> None:
        self.elements.append(f'<path d="{path}Z" fill="{colour}" fill-opacity="{opacity}"/>')

    def picture(self, png: bytes, left: float, top: float, width: float, height: float) -> None:
        box = f'x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}" preserveAspectRatio="none"'
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        self.elements.append(f'<image {box} style="image-rendering:pixelated" xlink:href="{source}"/>')

    def legend(self, colours: Mapping[str, str], left: float) -> None:
        for label, colour in colours.items():
            self.stroke(f"M{left} 10h16", colour, 3)
            self.text(left + 22, 10, label, "start")
            left += 46 + LETTER * len(label)

    def svg(self) -> bytes:
        return legal_xml(
            '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
            f'width="{WIDTH}in" height="{self.height / PIXELS_PER_INCH}in" viewBox="0 0 {PAGE} {self.height}" '
            f'font-family="DejaVu Sans, Arial, sans-serif" font-size="{FONT}" stroke-linecap="round" '
            f'stroke-linejoin="round"><rect width="100%" height="100%" fill="white"/>{"".join(self.elements)}</svg>'
        )


@dataclass(frozen=True)
class Plot:
    """A box in a drawing, with the data's values at its left and right, and at its bottom and top."""

    drawing: Drawing
    left: float
    top: float
    width: float
    height: float
    xs: Span
    ys: Span

    def across(self, x: ArrayLike) -> np.ndarray:
        return self.left + (np.asarray(x, float) - self.xs[0]) / (self.xs[1] - self.xs[0]) * self.width

    def down(self, y: ArrayLike) -> np.ndarray:
        return self.top + (self.ys[1] - np.asarray(y, float)) / (self.ys[1] - self.ys[0]) * self.height

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        """Empty where a value is missing."""
        pairs = zip(*(own.tolist() for own in np.broadcast_arrays(self.across(x), self.down(y))), strict=True)
        return [f"{x:.1f} {y:.1f}" if math.isfinite(x + y) else "" for x, y in pairs]

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width: float = 1.4) -> None:
        """It breaks at a missing value."""
        points = self._points(x, y)
        steps = (("L" if last else "M") + point for last, point in zip(["", *points], points, strict=False) if point)
        self.drawing.stroke("".join(steps), colour, width)

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, size: float = 4.5, opacity: float = 1) -> None:
        self.drawing.stroke("".join(f"M{point}h.01" for point in self._points(x, y) if point), colour, size, opacity)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> None:
        if around := list(filter(None, self._points(x, low) + self._points(x, high)[::-1])):
            self.drawing.fill("M" + "L".join(around), colour, 0.22)

    def level(self, y: float, colour: str = GREY) -> None:
        self.line(self.xs, y, colour, 0.8)

    def dividers(self, places: Iterable[float]) -> None:
        self.drawing.stroke("".join(f"M{self.across(x):.1f} {self.top}v{self.height}" for x in places), GREY, 0.8)

    def picture(self, png: bytes) -> None:
        self.drawing.picture(png, self.left, self.top, self.width, self.height)

    def title(self, text: str, rise: float = 12) -> None:
        self.drawing.text(self.left + self.width / 2, self.top - rise, text, room=self.width + 30)

    def x_axis(self, label: str, ticks: Mapping[float, str] | None = None) -> None:
        bottom, ticks = self.top + self.height, round_ticks(self.xs, self.width / 65) if ticks is None else ticks
        marks = "".join(f"M{self.across(x):.1f} {bottom}v4" for x in ticks)
        self.drawing.stroke(f"M{self.left} {bottom}h{self.width}{marks}")
        for x, text in ticks.items():
            self.drawing.text(float(self.across(x)), bottom + 14, text)
        self.drawing.text(self.left + self.width / 2, bottom + 31, label)

    def y_axis(self, label: str, ticks: Mapping[float, str] | None = None, gap: float | None = None) -> None:
        """`gap` is from the axis to its label, which otherwise just clears the ticks."""
        ticks = round_ticks(self.ys, self.height / 30) if ticks is None else ticks
        marks = "".join(f"M{self.left} {self.down(y):.1f}h-4" for y in ticks)
        self.drawing.stroke(f"M{self.left} {self.top}v{self.height}{marks}")
        for y, text in ticks.items():
            self.drawing.text(self.left - 7, float(self.down(y)), text, "end")
        gap = gap or 22 + LETTER * max(map(len, ticks.values()), default=0)
        self.drawing.text(self.left - gap, self.top + self.height / 2, label, turned=True, room=self.height + 30)


def round_ticks(span: Span, about: float) -> dict[float, str]:
    """At least two round numbers within the span, and their labels."""
    low, high = sorted(span)
    rough = (high - low) / max(about, 3)
    power = 10 ** math.floor(math.log10(rough))
    step = power * next(factor for factor in (1, 2, 5, 10) if factor * power >= 0.8 * rough)
    counts = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    if len(counts) < 2:
        return round_ticks(span, 1.5 * max(about, 3))
    return {count * step: f"{count * step:.8g}".replace("-", "−") for count in counts}


def span_of(*values: ArrayLike) -> Span:
    """A little more than the range of what is finite, and never empty."""
    every = np.concatenate([np.asarray(own, float).ravel() for own in values])
    finite = every[np.isfinite(every)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    margin = max(0.06 * (high - low), 1e-3 * abs(high)) or 1
    return float(low - margin), float(high + margin)
