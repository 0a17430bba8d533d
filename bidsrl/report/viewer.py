"""The data for the slice viewer, which unpacks a map only when it is chosen."""

import base64
import math
import zlib
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.report import pixels
from bidsrl.report.map_result import MapResult
from bidsrl.report.volumes import Backdrop, Volume

MOST_BYTES, MOST_PEAKS = 20_000_000, 30


def _packed(*arrays: np.ndarray) -> str:
    # Looking only for runs is several times as quick, and does as well on differences.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    content = b"".join(packer.compress(array.astype(np.uint8).tobytes()) for array in arrays) + packer.flush()
    return base64.b64encode(content).decode()


class Viewer:
    def __init__(self, backdrop: Backdrop) -> None:
        self.backdrop = backdrop
        self.maps: list[dict[str, Any]] = []

    @property
    def full(self) -> bool:
        return sum(len(own["data"]) for own in self.maps) > MOST_BYTES

    def add(self, result: MapResult, passes: np.ndarray, peaks: pd.DataFrame) -> int:
        """`passes` is on the backdrop's box. Returns the map's number.

        A map is three bytes for each voxel: whether it is untested, tested or passes; and the low and high bytes of
        its difference from the voxel before, counted in `unit`s.
        """
        values = Volume(result.values, result.grid).on(self.backdrop.box.grid)
        tested = np.isfinite(values)
        known = np.where(tested, values, 0).astype(float)
        largest = max(float(np.abs(known).max()), 1.0)
        unit = 10.0 ** max(-1, math.ceil(math.log10(largest / np.iinfo(np.int16).max)))
        changes = np.diff((known / unit).round().astype(np.int32).ravel(), prepend=0)
        places = peaks[["cluster", *"xyz"]].head(MOST_PEAKS).to_numpy(float).round(1).tolist()
        self.maps.append(
            {
                "name": result.name + ("" if passes.any() else ": no finding"),
                "statistic": result.statistic,
                "legend": f"{result.legend} The lightest shade is a magnitude of {largest:.1f}.",
                "largest": largest,
                "unit": unit,
                "survives": bool(passes.any()),
                "peaks": [
                    {"label": f"cluster {number:g}: {x:g}, {y:g}, {z:g}", "place": [x, y, z]}
                    for number, x, y, z in places
                ],
                "data": _packed(tested.astype(np.uint8) + passes, changes & 255, changes >> 8 & 255),
            }
        )
        return len(self.maps) - 1

    def block(self, tested: int) -> dict[str, Any]:
        """For a section of the page."""
        box = self.backdrop.box
        caption = (
            "Click a slice to move the cross. The wheel or Page Up and Page Down then scroll through the slices, and "
            "the arrow keys move within one. Values are rounded to 0.1. A voxel passes if its cluster is a "
            f"finding. The background is {self.backdrop.name}."
        )
        if len(self.maps) < tested:
            caption += f" To stay quick, it holds only {len(self.maps)} of the {tested} maps; group/ has them all."
        data = {name: getattr(box, name).tolist() for name in ("shape", "first", "step")} | {
            "backdrop": _packed(pixels.greys(self.backdrop.on(box.grid), self.backdrop.white)),
            "palette": pixels.PALETTE.tolist(),
            "warm": pixels.WARM,
            "cool": pixels.COOL,
            "shades": pixels.SHADES,
            "maps": self.maps,
        }
        return {"viewer": data, "text": caption}
