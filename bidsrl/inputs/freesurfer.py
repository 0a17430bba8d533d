"""Volumes from FreeSurfer's aseg.stats."""

import math
from pathlib import Path

import pandas as pd

from bidsrl.core.names import snake_case
from bidsrl.core.problems import Exit, Problems, listing, refusal
from bidsrl.core.records import Note
from bidsrl.inputs.table import to_numbers
from bidsrl.inputs.text import read_text

ESSENTIAL = ("volume_amygdala_left", "volume_amygdala_right", "icv")
# Not version 8's sTIV, which is another measure.
INTRACRANIAL = ("EstimatedTotalIntraCranialVol", "IntraCranialVol")


def read_volumes(root: Path, participants: list[str]) -> tuple[pd.DataFrame, list[Note]]:
    """A row for each participant who has a segmentation, in mm³."""
    if not root.is_dir():
        raise refusal("There is no such folder.", "Check --fs-subjects-dir.", root, code=Exit.MISSING_INPUT)
    problems, rows, notes = Problems(), {}, []
    for participant in participants:
        names = (participant, participant.removeprefix("sub-"), f"{participant}_ses-*")
        files = next(filter(None, (sorted(root.glob(f"{name}/stats/aseg.stats")) for name in names)), [])
        if len(files) == 1:
            with problems.collect():
                rows[participant] = read_aseg(files[0])
        else:
            found = f"several: {listing(file.parents[1].name for file in files)}" if files else "none"
            notes.append(
                Note(f"FreeSurfer's folder should have one aseg.stats, and has {found}.", participant, "volumes")
            )
    problems.raise_any()
    return pd.DataFrame.from_dict(rows, orient="index"), notes


def read_aseg(file: Path) -> dict[str, float]:
    header: list[str] = []
    found: dict[str, tuple[int, str]] = {}
    for row, line in enumerate(read_text(file).splitlines(), 1):
        words = line.split()
        if words[:2] == ["#", "ColHeaders"]:
            header = words[2:]
        elif words[:2] == ["#", "Measure"] and "".join(words[2:3]).rstrip(",") in INTRACRANIAL:
            found["icv"] = row, "".join(line.split(",")[3:4]).strip()
        elif words and not words[0].startswith("#"):
            if len(words) != len(header) or not {"StructName", "Volume_mm3"} <= set(header):
                raise refusal("The row does not match a `# ColHeaders` line.", "Run FreeSurfer again.", file, row)
            cells = dict(zip(header, words, strict=True))
            found[_measure_name(cells["StructName"])] = row, cells["Volume_mm3"]
    if lacking := [name for name in ESSENTIAL if name not in found]:
        raise refusal(f"It lacks {listing(lacking)}.", "Check that recon-all finished.", file)
    volumes = {}
    for name in dict.fromkeys([*ESSENTIAL, *found]):
        row, cell = found[name]
        volumes[name] = float(to_numbers([cell])[0])
        if math.isnan(volumes[name]) or (name in ESSENTIAL and volumes[name] <= 0):
            raise refusal(f"{name} is {cell!r}, not a positive volume.", "Check the segmentation.", file, row)
    return volumes


def _measure_name(structure: str) -> str:
    """Left-Amygdala becomes volume_amygdala_left. Version 7 dropped the thalamus's `-Proper`."""
    side, _, rest = structure.lower().removesuffix("-proper").partition("-")
    return snake_case("volume", rest, side) if side in ("left", "right") else snake_case("volume", side, rest)
