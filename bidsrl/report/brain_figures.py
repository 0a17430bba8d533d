"""Figures of maps and regions. The left of the brain is on the left."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bidsrl.core.grid import Grid
from bidsrl.regions.masks import millimetres
from bidsrl.report import pixels
from bidsrl.report.drawing import PAGE, Drawing, Plot, Span
from bidsrl.report.look import spoken
from bidsrl.report.volumes import Backdrop, Box, Volume

SLICES, BAR, OUTLINE = 8, 80, "#ffd21f"
PLANES = {0: (1, 2), 1: (0, 2), 2: (0, 1)}  # by the hidden axis, those that run across and up


def _place(axis: int, at: float) -> str:
    return f"{'xyz'[axis]} = {round(at, 1) + 0:g} mm".replace("-", "−")


def axial_levels(box: Box, peaks: Sequence[float] = ()) -> list[float]:
    """Through the first of the peaks, and then wherever the others leave the widest gap."""
    if not len(peaks):
        return sorted({box.nearest(2, z) for z in np.linspace(*box.edges(2), SLICES + 4)[2:-2]})
    levels, spare = list(dict.fromkeys(box.nearest(2, z) for z in peaks))[:SLICES], axial_levels(box)
    while len(levels) < min(SLICES, len(spare)):
        levels.append(max(spare, key=lambda z: min(abs(z - taken) for taken in levels)))
    return sorted(levels)


def slice_rows(
    maps: Mapping[str, Volume], backdrop: Backdrop, levels: list[float], scale: Span, statistic: str
) -> Drawing:
    """A row of axial slices for each map, in which 0 is not shown."""
    box, left = backdrop.box, 150 if any(maps) else 0
    wide = (PAGE - left - BAR) / SLICES
    tall = wide * box.size[1] / box.size[0]
    drawing = Drawing(28 + tall * len(maps))
    background = np.vstack([backdrop.greys(2, z) for z in levels])
    strips = []
    for row, (name, volume) in enumerate(maps.items()):
        strips.append(pixels.overlay(background, np.vstack([volume.plane(box, 2, z) for z in levels]), scale))
        drawing.text(left - 8, 22 + tall * (row + 0.5), spoken(name, camel=True), "end", room=left - 10)
    drawing.picture(pixels.png(np.hstack(strips[::-1])), left, 22, wide * len(levels), tall * len(maps))
    for column, z in enumerate(levels):
        drawing.text(left + wide * (column + 0.5), 11, _place(2, z))
    pixels.colour_bar(drawing, PAGE - 34, 22, min(tall * len(maps), 160), scale, statistic, statistic != "F")
    return drawing


def glass_brain(values: np.ndarray, box: Box, scale: Span, statistic: str) -> Drawing:
    """The most extreme value along each line of sight, over the shadow of the search volume."""
    gap, inside, known = 62, np.isfinite(values), np.nan_to_num(values)
    sizes = box.size * min((PAGE - BAR - 3 * gap) / (box.size[1] + 2 * box.size[0]), 280 / box.size[1:].max())
    tall, left, magnitudes = sizes[1:].max() + 8, 0.0, np.abs(known)
    drawing = Drawing(tall + 42)
    for hidden, (across, up) in PLANES.items():
        depth = inside.sum(hidden)
        shadow = np.where(depth, pixels.greys(1 - 0.4 * depth / depth.max(), 1), pixels.WHITE)
        extreme = np.take_along_axis(known, magnitudes.argmax(hidden, keepdims=True), hidden).squeeze(hidden)
        plot = Plot(drawing, left + gap, tall - sizes[up], sizes[across], sizes[up], box.edges(across), box.edges(up))
        plot.picture(pixels.png(pixels.overlay(shadow, extreme, scale)))
        plot.x_axis(f"{'xyz'[across]} (mm)")
        plot.y_axis(f"{'xyz'[up]} (mm)")
        left += gap + sizes[across]
    pixels.colour_bar(
        drawing, PAGE - 34, tall - min(tall - 8, 160), min(tall - 8, 160), scale, statistic, statistic != "F"
    )
    return drawing


def region_outlines(regions: Mapping[str, np.ndarray], grid: Grid, backdrop: Backdrop) -> Drawing:
    """Three slices through each region, given by its voxels, two regions to a row."""
    box, wide = backdrop.box, PAGE / 2 - 10
    zoom = wide / (box.size[1] + 2 * box.size[0])
    tall = zoom * box.size[1:].max()
    drawing = Drawing((tall + 46) * math.ceil(len(regions) / 2))
    for index, (name, voxels) in enumerate(regions.items()):
        left, top = index % 2 * (wide + 20), index // 2 * (tall + 46) + 20
        drawing.text(left + wide / 2, top - 10, spoken(name))
        drawing.fill(f"M{left} {top}h{wide}v{tall}h{-wide}", "black")
        # The centre of a region on both sides of the brain is in neither part.
        points = millimetres(voxels, grid)
        for _ in range(2):
            points = points[np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1), kind="stable")]
            points = points[np.linalg.norm(points - points[0], axis=1) < 15]
        inside = Volume(np.asarray(grid.mask_image(voxels).dataobj), grid)
        for hidden in PLANES:
            left += _outlined(drawing, backdrop, inside, hidden, points[0, hidden], (left, top, tall), zoom)
    return drawing


def label_outlines(labels: Volume, through: np.ndarray, backdrop: Backdrop) -> Drawing:
    """Five coronal slices, spread over the voxels `through`."""
    box = backdrop.box
    zoom = PAGE / 5 / box.size[0]
    drawing = Drawing(zoom * box.size[2] + 24)
    for index, y in enumerate(np.quantile(millimetres(through, labels.grid)[:, 1], np.linspace(0.1, 0.9, 5))):
        _outlined(drawing, backdrop, labels, 1, box.nearest(1, y), (index * PAGE / 5, 0, zoom * box.size[2]), zoom)
    return drawing


def _outlined(
    drawing: Drawing, backdrop: Backdrop, labels: Volume, hidden: int, at: float, room: tuple[float, ...], zoom: float
) -> float:
    """One slice with the borders of its labels, given its left, top and height. Returns its width."""
    box, (left, top, tall) = backdrop.box, room
    width, height = zoom * box.size[list(PLANES[hidden])]
    plane = np.pad(np.nan_to_num(labels.plane(box, hidden, at)), 1)
    plot = Plot(drawing, left, top + (tall - height) / 2, width, height, (0, len(plane) - 2), (0, len(plane.T) - 2))
    finer = int(np.clip(round(box.step.min() / backdrop.grid.voxel_size.min()), 1, 4))
    plot.picture(pixels.png(backdrop.greys(hidden, at, finer)))
    borders = []
    for axis, edge in enumerate((f"v{-height / plot.ys[1]:.2f}", f"h{width / plot.xs[1]:.2f}")):
        x, y = np.nonzero(np.diff(plane, axis=axis))
        starts = zip(plot.across(x - axis).tolist(), plot.down(y - 1 + axis).tolist(), strict=True)
        borders += [f"M{x:.1f} {y:.1f}{edge}" for x, y in starts]
    for colour, thickness in (("black", 2), (OUTLINE, 1.3)):  # to show on light and dark alike
        drawing.stroke("".join(borders), colour, thickness)
    drawing.text(left + width / 2, top + tall + 11, _place(hidden, at))
    return width
