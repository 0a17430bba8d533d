"""Brain images as pictures with 256 colours. Blue against orange stays distinct under colour blindness."""

import struct
import zlib

import numpy as np

from bidsrl.report.drawing import Drawing, Plot, Span, round_ticks

GREYS, SHADES = 127, 64
WARM, COOL, WHITE = GREYS, GREYS + SHADES, 255  # where they are in the palette


def _ramp(count: int, *colours: tuple[int, int, int]) -> np.ndarray:
    stops = np.linspace(0, count - 1, len(colours))
    return np.column_stack([np.interp(range(count), stops, channel) for channel in zip(*colours, strict=True)])


PALETTE = np.vstack(
    [
        _ramp(GREYS, (0, 0, 0), (190, 190, 190)),
        _ramp(SHADES, (200, 50, 0), (245, 140, 0), (255, 240, 70)),
        _ramp(SHADES, (20, 70, 220), (30, 160, 240), (140, 245, 255)),
        [(255, 255, 255)],
    ]
).astype(np.uint8)


def brightest(image: np.ndarray) -> float:
    """The intensity that is shown as the lightest grey."""
    sample = image.ravel("K")[:: 1 + 2 * (image.size // 200_000)]
    return float(np.percentile(sample[sample > 0], 99)) if (sample > 0).any() else 1.0


def greys(image: np.ndarray, white: float) -> np.ndarray:
    return (np.nan_to_num(image / white).clip(0, 1) * (GREYS - 1)).astype(np.uint8)


def overlay(background: np.ndarray, values: np.ndarray, scale: Span) -> np.ndarray:
    """Colours whatever is neither 0 nor missing. `scale` has the magnitudes of the first and last shades."""
    values = np.nan_to_num(values)
    shades = np.interp(np.abs(values), scale, (0, SHADES - 1)).round() + np.where(values > 0, WARM, COOL)
    return np.where(values != 0, shades, background).astype(np.uint8)


def png(plane: np.ndarray) -> bytes:
    """Of places in the palette, whose first axis runs to the right and whose second runs up."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    rows = np.pad(plane.T[::-1].astype(np.uint8), ((0, 0), (1, 0)))  # each row starts with its filter: none
    header = struct.pack(">IIBBBBB", *plane.shape, 8, 3, 0, 0, 0)  # 8 bits, indexed
    chunks = {b"IHDR": header, b"PLTE": PALETTE.tobytes(), b"IDAT": zlib.compress(rows.tobytes(), 3), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks, chunks.values()))


def colour_bar(drawing: Drawing, left: float, top: float, height: float, scale: Span, label: str, signed: bool) -> None:
    """It is white at the magnitudes that are not shown."""
    span = -scale[1] * signed, scale[1]
    values = np.linspace(*span, 200)[None]
    bar = Plot(drawing, left, top, 10, height, (0, 1), span)
    bar.picture(png(overlay(np.full(values.shape, WHITE), values * (np.abs(values) >= scale[0]), scale)))
    bar.y_axis("", round_ticks(span, height / 28))
    drawing.text(left + 22, top + height / 2, label)
