"""From the study's [atlases] and [regions] to their definitions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from bidsrl.core.expression import Expression
from bidsrl.core.grid import Grid
from bidsrl.core.names import camel_case
from bidsrl.core.problems import Problem, Problems, check_columns, listing, refusal, suggest
from bidsrl.inputs.atlases import choose_labels, in_nilearn_cache, read_atlas, table_beside
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.images import read_volume
from bidsrl.inputs.layout import entities
from bidsrl.inputs.segmentation import STRUCTURES
from bidsrl.regions.definitions import Atlas, Functional, Region, Structures, Union, made_from, place
from bidsrl.regions.masks import Mask, Sphere
from bidsrl.study import imaging as schema

# Each kind of region, and the keys that go with it.
KINDS = {
    "mask": {"above", "min_size", "space"},
    "atlas": {"labels"},
    "centre": {"radius"},
    "segmentation": set(),
    "union": set(),
    "contrast": {"glm", "effect", "covariates", "subset", "p", "direction", "min_size"},
}
DEFAULTS = {
    "amygdala": ["Amygdala"],
    "striatum": ["Caudate", "Putamen", "Accumbens-area"],
    "hippocampus": ["Hippocampus"],
}
# The grids that these templates are published on, at 1 and 2 mm.
TEMPLATE_SHAPES = {
    "MNI152NLin6Asym": [(182, 218, 182), (91, 109, 91)],
    "MNI152NLin2009cAsym": [(193, 229, 193), (97, 115, 97)],
}


def default_regions() -> dict[str, Region]:
    return {
        f"{name}_{side}": Region(Structures(choose_labels([f"{side}-{part}" for part in parts], STRUCTURES)))
        for name, parts in DEFAULTS.items()
        for side in ("left", "right")
    }


@dataclass(frozen=True)
class RegionReader:
    folder: Path  # that paths are relative to
    scan: Scan  # any one, for the maps' space

    def atlases(self, settings: Mapping[str, schema.Atlas]) -> dict[str, Atlas]:
        problems, atlases = Problems(), {}
        for name, atlas in settings.items():
            with problems.collect(context=f"Atlas {name}: "):
                if bool(atlas.image) == bool(atlas.nilearn):
                    raise refusal("It needs either `image` or `nilearn`.", "Give one of them.")
                if atlas.nilearn:
                    image, table, space = in_nilearn_cache(atlas.nilearn)
                else:
                    image, space = self.folder / str(atlas.image), ""
                    table = self.folder / atlas.table if atlas.table else table_beside(image)
                found = read_atlas(image, table)
                self._check_space(image, found.grid, atlas.space or space)
                atlases[name] = found
        problems.raise_any()
        return atlases

    def regions(self, settings: Mapping[str, schema.Region], atlases: Mapping[str, Atlas]) -> dict[str, Region]:
        problems, regions = Problems(), {}
        if len({camel_case(name).casefold() for name in settings}) < len(settings):
            raise refusal("Two regions' names do not differ in their letters and digits.", "Rename one.")
        for name, own in settings.items():
            with problems.collect(context=f"Region {name}: "):
                region = Region(
                    self._source(own, atlases), own.within, Expression.parse(own.where) if own.where else None
                )
                check_columns(region.where.columns if region.where else [], "xyz")
                earlier = list(settings)[: list(settings).index(name)]
                for other in set(region.needs).difference(earlier):
                    raise refusal(f"No region above it is named {other!r}.", suggest(other, earlier))
                regions[name] = region
        problems.raise_any()
        functional = made_from(regions, Functional)
        for name, region in regions.items():
            if isinstance(region.source, Functional) and functional[name] != {name}:
                cause = f"Region {name}: It is the clusters of one map within those of another."
                raise refusal(cause, "Search `within` an anatomical region, so that each participant can be left out.")
        remedy = f"Check its place and size; the images are in {self.scan.space}, with {self.scan.grid}."
        placed = place(regions, self.scan.grid)
        Problems(Problem(f"Region {n}: It covers no voxel.", remedy) for n in placed if not len(placed[n])).raise_any()
        return regions

    def _source(
        self, own: schema.Region, atlases: Mapping[str, Atlas]
    ) -> Mask | Sphere | Structures | Functional | Union:
        given = own.model_fields_set - {"within", "where"}
        if len(kinds := [kind for kind in KINDS if getattr(own, kind)]) != 1:
            raise refusal(f"It has {listing(kinds) or 'no source'}.", f"Give exactly one of: {listing(KINDS)}.")
        if stray := given - {kinds[0], *KINDS[kinds[0]]}:
            raise refusal(f"`{listing(sorted(stray))}` does not go with `{kinds[0]}`.", "Leave it out.")
        if own.segmentation:
            return Structures(choose_labels(own.segmentation, STRUCTURES))
        if own.union:
            return Union(tuple(own.union))
        self._require_standard_space()
        if own.mask:
            return self._mask(self.folder / own.mask, own)
        if own.centre:
            if not own.radius:
                raise refusal("A sphere needs a `radius`.", "Give one, in mm.")
            return Sphere(tuple(own.centre), own.radius)
        return _labelled(own, atlases) if own.atlas else Functional()

    def _mask(self, file: Path, own: schema.Region) -> Mask:
        volume, grid = read_volume(file)
        self._check_space(file, grid, own.space)
        inside = np.nan_to_num(volume) != 0 if own.above is None else volume > own.above
        if own.above is None and (kinds := len(np.unique(volume[inside]))) > 1:
            remedy = "Give an image that is 1 in the region and 0 elsewhere, or a threshold as `above`, or an atlas."
            raise refusal(f"The mask has {kinds} different values besides 0.", remedy, file)
        labels = ndimage.label(inside, ndimage.generate_binary_structure(3, 2))[0]
        inside &= np.bincount(labels.ravel())[labels] >= own.min_size
        if not inside.any():
            raise refusal("The mask has no voxel.", "Check the image, and any `above` and `min_size`.", file)
        return Mask.of(inside, grid)

    def _require_standard_space(self) -> None:
        if self.scan.native:
            remedy = "Choose a standard space with --space, or use `segmentation`."
            raise refusal("One region cannot serve images in each participant's own space.", remedy)

    def _check_space(self, file: Path, grid: Grid, declared: str | None) -> None:
        """The study's word counts first, then the file's name, and then a grid that only another template has."""
        self._require_standard_space()
        named, space = entities(file.name), self.scan.space
        by_grid = [name for name, shapes in TEMPLATE_SHAPES.items() if grid.shape in shapes]
        guessed = by_grid[0] if by_grid and not grid.matches(self.scan.grid) else space
        if (own := declared or named.get("space") or named.get("tpl") or guessed) != space:
            remedy = f'Use one in {space}. If it is, or is near enough for you, add space = "{space}".'
            raise refusal(f"It is in the space {own}, and the maps in {space}.", remedy, file)


def _labelled(own: schema.Region, atlases: Mapping[str, Atlas]) -> Mask:
    if own.atlas not in atlases:
        raise refusal(f"[atlases] has no {own.atlas!r}.", suggest(str(own.atlas), atlases))
    atlas = atlases[str(own.atlas)]
    if not (labels := choose_labels(own.labels, atlas.names)):
        raise refusal("It names no `labels`.", suggest("", atlas.names.values()))
    inside = np.isin(atlas.labels, labels)
    if absent := set(labels) - set(np.unique(atlas.labels[inside]).tolist()) | ({0} & set(labels)):
        raise refusal(f"No voxel of the atlas has the label {listing(sorted(absent))}.", "Leave it out.")
    return Mask.of(inside, atlas.grid)
