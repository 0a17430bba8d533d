"""The second level, from a notebook's images and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from bidsrl.core.algebra import independent_rows
from bidsrl.core.grid import Grid
from bidsrl.core.problems import check_columns, listing, refusal
from bidsrl.inference.second_level import SecondLevel
from bidsrl.regression.matrix import check_estimable

Weights = Sequence[float] | Mapping[str, float]


def second_level(
    images: SpatialImage | Sequence[SpatialImage],
    design: pd.DataFrame,
    contrast: Weights | Sequence[Weights],
    mask: SpatialImage | None = None,
) -> SecondLevel:
    """Regress images, a list or one 4D image, on `design`, which is used as given and in the same order.

    Several rows of weights make an F test. Voxels that are not finite in every image, or the same in all, leave
    the mask. Without a mask, so do those that are 0 in any image, which is how most tools mark the outside.
    """
    listed = [images] if isinstance(images, SpatialImage) else list(images)
    design = pd.DataFrame(design)
    if not listed or not all(isinstance(image, SpatialImage) for image in listed):
        raise refusal("The images are not nibabel images.", "Open files with nibabel.load.")
    grid = Grid.of(listed[0])
    for image in listed:
        grid.require(image)
    inside = np.ones(grid.shape, bool) if mask is None else grid.mask(mask)
    data = np.vstack([np.asarray(image.dataobj).reshape(*grid.shape, -1)[inside].T for image in listed])
    if mask is None:
        inside = (data != 0).all(axis=0).reshape(grid.shape)
        data = data[:, inside.ravel()]
    if len(data) != len(design):
        raise refusal(f"There are {len(data)} images and {len(design)} design rows.", "Give a row per image.")
    if len(bad := design.columns[~np.isfinite(design.apply(pd.to_numeric, errors="coerce").astype(float)).all()]):
        raise refusal(f"The design's {listing(bad)} is not all numbers.", "Code it, and drop incomplete rows.")
    weights = _weights(contrast, design)
    check_estimable(design)
    return SecondLevel(data, inside, grid, design.to_numpy(float), weights)


def _weights(contrast: Any, design: pd.DataFrame) -> np.ndarray:
    by_name, rows = (Mapping, pd.Series), []
    given = contrast.to_dict("records") if isinstance(contrast, pd.DataFrame) else contrast
    one_row = isinstance(given, by_name) or all(np.isscalar(weight) for weight in given)
    for row in [given] if one_row else given:
        if isinstance(row, by_name):
            check_columns(row.keys(), design)
            row = [row.get(name, 0) for name in design]
        if np.shape(row) != design.shape[1:] or not np.any(row) or not np.isfinite(row).all():
            raise refusal(f"The contrast is {contrast}.", f"Give a weight for each of {listing(design)}, not all 0.")
        rows.append(row)
    weights = np.array(rows, float)
    return weights[independent_rows(weights)]
