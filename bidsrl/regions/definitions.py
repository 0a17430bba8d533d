"""Regions, and how they are made from images and from one another."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from bidsrl.core.expression import Expression
from bidsrl.core.grid import Grid
from bidsrl.regions.masks import Mask, Sphere, millimetres, sample

Voxels = dict[str, np.ndarray]  # by region, its places in the flattened volume


@dataclass(frozen=True)
class Atlas:
    labels: np.ndarray
    grid: Grid
    names: dict[int, str]

    def name_at(self, points: np.ndarray) -> list[str | None]:
        return [self.names.get(label) for label in sample(self.labels, self.grid, points).tolist()]


@dataclass(frozen=True)
class Structures:
    """Labels of each participant's own segmentation."""

    labels: tuple[int, ...]


@dataclass(frozen=True)
class Functional:
    """The clusters of a group map, which only the group level can supply."""


@dataclass(frozen=True)
class Union:
    names: tuple[str, ...]


@dataclass(frozen=True)
class Region:
    source: Mask | Sphere | Structures | Functional | Union
    within: str | None = None
    where: Expression | None = None  # over x, y and z

    @property
    def needs(self) -> list[str]:
        return [*(self.source.names if isinstance(self.source, Union) else ()), *filter(None, [self.within])]


def made_from(regions: Mapping[str, Region], kind: type) -> dict[str, set[str]]:
    """For each region, those with this kind of source that it rests on, itself included."""
    found: dict[str, set[str]] = {}
    for name, region in regions.items():
        found[name] = set().union(*(found[other] for other in region.needs))
        found[name] |= {name} if isinstance(region.source, kind) else set()
    return found


def place(
    regions: Mapping[str, Region], grid: Grid, segmentation: np.ndarray | None = None, supplied: Voxels | None = None
) -> Voxels:
    """The voxels of each region that can be made from what is given. `supplied` ones are taken as they are."""
    placed: Voxels = {}
    for name, region in regions.items():
        if supplied and name in supplied:
            placed[name] = supplied[name]
        elif set(region.needs) <= set(placed) and (voxels := _source(region, grid, segmentation, placed)) is not None:
            placed[name] = confine(region, voxels, grid, placed)
    return placed


def confine(region: Region, voxels: np.ndarray, grid: Grid, placed: Voxels) -> np.ndarray:
    if region.within:
        voxels = np.intersect1d(voxels, placed[region.within], assume_unique=True)
    if region.where:
        voxels = voxels[region.where.selects(pd.DataFrame(millimetres(voxels, grid).round(3), columns=list("xyz")))]
    return voxels


def _source(region: Region, grid: Grid, segmentation: np.ndarray | None, placed: Voxels) -> np.ndarray | None:
    match region.source:
        case Mask() | Sphere() as shape:
            return shape.on(grid)
        case Union(names):
            return reduce(np.union1d, (placed[name] for name in names))
        case Structures(labels) if segmentation is not None:
            return np.flatnonzero(np.isin(segmentation, labels))
    return None
