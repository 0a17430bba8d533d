"""Volumes from FreeSurfer's aseg.stats."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from bidsrl.core.names import snake_case
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problems, listing, refusal
from bidsrl.core.records import Note
from bidsrl.inputs.table import to_numbers
from bidsrl.inputs.text import read_text

ASEG = "stats/aseg.stats"
ESSENTIAL = ("volume_amygdala_left", "volume_amygdala_right", "icv")
# Not version 8's sTIV, which is another measure.
INTRACRANIAL = ("EstimatedTotalIntraCranialVol", "IntraCranialVol")


def find_freesurfer(options: Options, derivatives: Path | None) -> Path | None:
    """Before version 21, fMRIPrep put it beside its own folder."""
    places = [options.bids_dir / "derivatives/freesurfer"]
    places += [derivatives / "sourcedata/freesurfer", derivatives.parent / "freesurfer"] if derivatives else []
    return options.fs_subjects_dir or next((place for place in places if place.is_dir()), None)


def subject_folders(root: Path, participant: str, sessions: Collection[str | None], holding: str) -> list[Path]:
    """Those of the given sessions if there are any; else the participant's own; else those of any session."""
    stems = participant, participant.removeprefix("sub-")
    own = [f"{stem}_ses-{session}" for stem in stems for session in sessions if session]
    for patterns in (own, stems[:1], stems[1:], [f"{stem}_ses-*" for stem in stems]):
        folders = sorted(folder for pattern in patterns for folder in root.glob(pattern) if (folder / holding).exists())
        # A longitudinal run's folders are second versions of the sessions' own.
        folders = [folder for folder in folders if ".long." not in folder.name]
        if folders and (len(folders) == 1 or patterns is not own):
            return folders
    return []


def read_volumes(
    root: Path, participants: list[str], sessions: Mapping[str, Collection[str | None]]
) -> tuple[pd.DataFrame, list[Note]]:
    """A row for each participant who has a segmentation, in mm³."""
    if not root.is_dir():
        raise refusal("There is no such folder.", "Check --fs-subjects-dir.", root, code=Exit.MISSING_INPUT)
    problems, rows, notes = Problems(), {}, []
    for participant in participants:
        files = [folder / ASEG for folder in subject_folders(root, participant, sessions.get(participant, ()), ASEG)]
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
