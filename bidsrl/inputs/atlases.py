"""Label images with their tables, and the atlases in nilearn's cache. Nothing is ever downloaded."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from bidsrl.core.problems import Exit, Problem, Problems, refusal, suggest
from bidsrl.inputs.images import read_labels
from bidsrl.inputs.layout import entities
from bidsrl.inputs.table import read_table
from bidsrl.inputs.text import read_text
from bidsrl.regions.definitions import Atlas

FSL = "fsl/data/atlases"
HARVARD_OXFORD = {"cort": "Cortical", "cortl": "Cortical-Lateralized", "sub": "Subcortical"}
# By the pattern of an atlas's name: its image and its table in the cache, and its space.
NILEARN = {
    rf"HarvardOxford-{kind}-maxprob-thr\d+-[12]mm": (
        FSL + r"/HarvardOxford/\g<0>.nii.gz",
        f"{FSL}/HarvardOxford-{table}.xml",
        "MNI152NLin6Asym",
    )
    for kind, table in HARVARD_OXFORD.items()
} | {
    r"Juelich-maxprob-thr\d+-[12]mm": (FSL + r"/Juelich/\g<0>.nii.gz", f"{FSL}/Juelich.xml", "MNI152NLin6Asym"),
    r"(Schaefer2018_\d+Parcels_\d+Networks)_([12]mm)": (
        r"schaefer_2018/\1_order_FSLMNI152_\2.nii.gz",
        r"schaefer_2018/\1_order.txt",
        "MNI152NLin6Asym",
    ),
    "AAL": ("aal_SPM12/aal/atlas/AAL.nii", "aal_SPM12/aal/atlas/AAL.xml", "MNIColin27"),
    "AAL3": ("aal_3v2/AAL3/AAL3v1.nii", "aal_3v2/AAL3/AAL3v1.xml", "MNIColin27"),
}
EXAMPLES = "HarvardOxford-sub-maxprob-thr25-2mm", "Juelich-maxprob-thr25-2mm", "Schaefer2018_100Parcels_7Networks_2mm"


def in_nilearn_cache(name: str) -> tuple[Path, Path, str]:
    """The atlas's image, table and space."""
    for pattern, (image, table, space) in NILEARN.items():
        if found := re.fullmatch(pattern, name):
            places = os.pathsep.join(os.environ.get(key, "") for key in ("NILEARN_SHARED_DATA", "NILEARN_DATA"))
            for cache in [*map(Path, filter(None, places.split(os.pathsep))), Path("~/nilearn_data").expanduser()]:
                if (cache / found.expand(image)).exists():
                    return cache / found.expand(image), cache / found.expand(table), space
            remedy = "Fetch it once with nilearn.datasets, and set NILEARN_DATA if it is not in ~/nilearn_data."
            raise refusal(f"{name} is not in nilearn's cache.", remedy, code=Exit.MISSING_INPUT)
    raise refusal(f"Unknown nilearn atlas {name!r}.", suggest(name, [*EXAMPLES, "AAL", "AAL3"]))


def table_beside(image: Path) -> Path:
    """One of the same name, or else one whose name has only entities that the image's has, as BIDS inherits."""
    own = entities(image.name).items()
    shared = [
        file for file in image.parent.glob("*_dseg.tsv") if (found := entities(file.name)) and found.items() <= own
    ]
    for file in [image.with_name(f"{image.name.partition('.nii')[0]}.tsv"), *shared[: len(shared) == 1]]:
        if file.exists():
            return file
    raise refusal("No one table of labels goes with it.", "Name it, as `table`.", image, code=Exit.MISSING_INPUT)


def read_atlas(image: Path, table: Path) -> Atlas:
    labels, grid = read_labels(image)
    names = {index: name for index, name in _read_names(table) if index}
    if not set(names) & set(np.unique(labels).tolist()):
        raise refusal(f"It names none of the labels of {image.name}.", "Give that image's own table.", table)
    return Atlas(labels, grid, names)


def _read_names(file: Path) -> list[tuple[int, str]]:
    if file.suffix == ".xml":
        # FSL counts its probabilistic atlases' labels from 0, and their images from 1.
        fsl = re.findall(r'<label index="(\d+)"[^>]*>([^<]*)<', text := read_text(file))
        aal = re.findall(r"<index>(\d+)</index>\s*<name>([^<]*)<", text)
        first = 0 if re.search(r"<type>\s*label", text, re.IGNORECASE) else 1
        return [(int(index) + (first if fsl else 0), name.strip()) for index, name in fsl or aal]
    if file.suffix == ".txt":
        return [(int(index), name) for index, name in re.findall(r"^\s*(\d+)\s+(\S+)", read_text(file), re.MULTILINE)]
    table = read_table(file, ["index", "name"])
    indices, names = table.numbers("index"), table.text("name")
    faulty = [not index.is_integer() or name is None for index, name in zip(indices, names, strict=True)]
    table.refuse(faulty, "The row lacks a whole number as its index, or a name.", "Give both.")
    table.refuse([index in indices[:row] for row, index in enumerate(indices)], "The index is repeated.", "Keep one.")
    return [(int(index), str(name)) for index, name in zip(indices, names, strict=True)]


def choose_labels(wanted: Sequence[str | int], names: Mapping[int, str]) -> tuple[int, ...]:
    """Each is a number, a name in any letter case, or a pattern such as `AMY-*`."""
    problems, chosen = Problems(), set()
    for one in wanted:
        exact = [index for index, name in names.items() if name.casefold() == str(one).casefold()]
        alike = [index for index, name in names.items() if fnmatchcase(name.casefold(), str(one).casefold())]
        if not (found := [one] if isinstance(one, int) else exact or alike):
            problems.append(Problem(f"There is no label {one!r}.", suggest(str(one), names.values())))
        chosen.update(found)
    problems.raise_any()
    return tuple(sorted(chosen))
