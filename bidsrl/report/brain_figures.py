"""Figures of maps. The left of the brain is on the left."""

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from nibabel import orientations

from bidsrl.core.grid import Grid
from bidsrl.report.style import GREY, WIDTH, styled

SLICES = 9
COLOUR_MAP = colormaps["RdBu_r"]


def _upright(volume: np.ndarray, grid: Grid) -> tuple[np.ndarray, list[np.ndarray]]:
    """The volume with axes that run right, forward and up, and the millimetres along each."""
    orientation = orientations.io_orientation(grid.affine)
    affine = grid.affine @ orientations.inv_ornt_aff(orientation, grid.shape)
    upright = orientations.apply_orientation(volume, orientation)
    return upright, [affine[axis, 3] + affine[axis, axis] * np.arange(upright.shape[axis]) for axis in range(3)]


@styled
def slice_rows(maps: dict[str, np.ndarray], background: np.ndarray, grid: Grid, threshold: float) -> Figure:
    """A row of axial slices for each z map, over the mean image."""
    brain, (x, y, z) = _upright(background, grid)
    inside = np.nonzero(np.isfinite(brain))
    levels = np.linspace(inside[2].min(), inside[2].max(), SLICES + 2)[1:-1].round().astype(int)
    box = tuple(slice(max(axis.min() - 1, 0), axis.max() + 2) for axis in inside[:2])

    def strip(volume: np.ndarray) -> np.ndarray:
        return np.hstack([volume[(*box, level)].T[::-1] for level in levels])

    z_values = np.vstack([strip(_upright(volume, grid)[0]) for volume in maps.values()])
    shade = np.tile(strip(brain) / np.nanpercentile(brain, 99), (len(maps), 1))
    scale = Normalize(-2.5 * threshold, 2.5 * threshold)
    picture = colormaps["gray"](np.nan_to_num(0.85 * shade.clip(0, 1), nan=1.0))
    shown = np.abs(z_values) > threshold
    picture[shown] = COLOUR_MAP(scale(z_values[shown]))

    left, wide = 1.65, WIDTH - 2.35
    tall = wide * len(picture) / picture.shape[1] * (y[1] - y[0]) / (x[1] - x[0])
    figure = Figure((WIDTH, tall + 0.55))
    axis = figure.add_axes((left / WIDTH, 0.05 / (tall + 0.55), wide / WIDTH, tall / (tall + 0.55)), frameon=False)
    axis.imshow(picture, extent=(0, SLICES, len(maps), 0), aspect="auto", interpolation="nearest")
    axis.set_xticks(np.arange(SLICES) + 0.5, [f"z = {z[level]:.0f} mm" for level in levels])
    axis.set_yticks(np.arange(len(maps)) + 0.5, list(maps))
    axis.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=8)
    bar = axis.inset_axes((1.02, 1 - min(1, 1.6 / tall), 0.015, min(1, 1.6 / tall)))
    figure.colorbar(ScalarMappable(scale, COLOUR_MAP), cax=bar, label="z")
    return figure


@styled
def glass_brain(t: np.ndarray, grid: Grid, statistic: str) -> Figure:
    """The most extreme t along each line of sight, inside the outline of the mask."""
    volume, millimetres = _upright(t, grid)
    inside, values = np.isfinite(volume), np.nan_to_num(volume)
    scale = Normalize(-np.abs(values).max(), np.abs(values).max())
    # One scale for all three views.
    spans = np.array([np.ptp(along) for along in millimetres])
    inches = spans * 6.3 / (spans[1] + 2 * spans[0])
    tall = inches[1:].max() + 0.55
    figure, left = Figure((WIDTH, tall)), 0.7
    for hidden in range(3):
        across, up = (dimension for dimension in range(3) if dimension != hidden)
        axis = figure.add_axes((left / WIDTH, 0.5 / tall, inches[across] / WIDTH, inches[up] / tall))
        left += inches[across] + 0.75
        extreme = np.take_along_axis(values, np.abs(values).argmax(hidden, keepdims=True), hidden).squeeze(hidden)
        plane = millimetres[across], millimetres[up]
        axis.pcolormesh(*plane, np.ma.masked_equal(extreme, 0).T, cmap=COLOUR_MAP, norm=scale)
        axis.contour(*plane, inside.any(hidden).T, [0.5], colors=GREY, linewidths=1)
        axis.set(xlabel=f"{'xyz'[across]} (mm)", ylabel=f"{'xyz'[up]} (mm)")
    figure.colorbar(ScalarMappable(scale, COLOUR_MAP), cax=figure.add_axes((0.92, 0.2, 0.012, 0.7)), label=statistic)
    return figure
