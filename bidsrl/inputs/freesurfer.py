"""Volumes from FreeSurfer: aseg.stats, the amygdala's nuclei, and asegstats2table's tables."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from bidsrl.core.names import snake_case
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, Problems, listing, refusal
from bidsrl.core.records import Note
from bidsrl.inputs.table import read_table, to_numbers
from bidsrl.inputs.text import read_text

Sessions = Mapping[str, Collection[str | None]]  # by participant, those of their trials

ASEG = "stats/aseg.stats"
SUBJECT = "Measure:volume"
VOLUMES = "volumes"  # the scope of an exclusion
ESSENTIAL = ("volume_amygdala_left", "volume_amygdala_right", "icv")
# Not version 8's sTIV, which is another measure.
INTRACRANIAL = ("EstimatedTotalIntraCranialVol", "IntraCranialVol")


def find_freesurfer(options: Options, derivatives: Path | None) -> Path | None:
    """Before version 21, fMRIPrep put it beside its own folder."""
    places = [options.bids_dir / "derivatives/freesurfer"]
    places += [derivatives / "sourcedata/freesurfer", derivatives.parent / "freesurfer"] if derivatives else []
    return options.fs_subjects_dir or next((place for place in places if place.is_dir()), None)


def subject_folders(root: Path, participant: str, sessions: Collection[str | None], holding: str) -> list[Path]:
    folders = [*root.glob(f"{participant}*/{holding}"), *root.glob(f"{participant.removeprefix('sub-')}*/{holding}")]
    return [
        root / name
        for name in _subjects_of(participant, sessions, {file.relative_to(root).parts[0] for file in folders})
    ]


def _subjects_of(participant: str, sessions: Collection[str | None], names: Collection[str]) -> list[str]:
    """The one subject of the given sessions, if there is one; else the participant's own; else any session's."""
    stems = participant, participant.removeprefix("sub-")
    own = [name for stem in stems for session in sessions if session and (name := f"{stem}_ses-{session}") in names]
    whole = [stem for stem in stems if stem in names]
    if len(own) == 1 or whole:
        return own if len(own) == 1 else whole[:1]
    # A longitudinal run's subjects are second versions of the sessions' own.
    return sorted(name for name in names if name.partition("_ses-")[0] in stems and ".long." not in name)


def _not_one(participant: str, place: str, names: list[str]) -> Note:
    found = f"several: {listing(names)}" if names else "none"
    return Note(f"{place} should have one segmentation of them, and has {found}.", participant, VOLUMES)


def read_volumes(root: Path, participants: list[str], sessions: Sessions) -> tuple[pd.DataFrame, list[Note]]:
    """A row for each participant who has a segmentation, in mm³."""
    if not root.is_dir():
        raise refusal("There is no such folder.", "Check --fs-subjects-dir.", root, code=Exit.MISSING_INPUT)
    problems, rows, notes = Problems(), {}, []
    subjects = {file.parents[1].name for file in root.glob(f"*/{ASEG}")}
    for participant in participants:
        if len(names := _subjects_of(participant, sessions.get(participant, ()), subjects)) != 1:
            notes.append(_not_one(participant, "FreeSurfer's folder", names))
            continue
        with problems.collect():
            rows[participant] = read_aseg(root / names[0] / ASEG)
            for side in ("left", "right"):
                patterns = f"mri/{side[0]}h.amygNucVolumes*.txt", f"stats/amygdalar-nuclei.{side[0]}h.*.stats"
                files = next(filter(None, (sorted((root / names[0]).glob(pattern)) for pattern in patterns)), [])
                if len(files) > 1:
                    text = f"There are several segmentations of them: {listing(file.name for file in files)}."
                    notes.append(Note(text, participant, f"the volumes of the {side} amygdala's nuclei"))
                elif files:
                    rows[participant] |= read_nuclei(files[0], side)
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
    return {name: _volume(name, *found[name], file) for name in dict.fromkeys([*ESSENTIAL, *found])}


def read_nuclei(file: Path, side: str) -> dict[str, float]:
    """A text file's lines are a name and a volume; those of a .stats file end with a volume and a name."""
    volumes = {}
    for row, line in enumerate(read_text(file).splitlines(), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            if len(words) != (2 if file.suffix == ".txt" else 5):
                raise refusal("The row is not a nucleus and its volume.", "Segment the nuclei again.", file, row)
            nucleus, cell = words if file.suffix == ".txt" else words[:2:-1]
            name = snake_case("volume_amygdala", nucleus.lower().removesuffix("_amygdala"), side)
            volumes[name] = _volume(name, row, cell, file)
    return volumes


def is_volume_table(file: Path) -> bool:
    return SUBJECT.casefold() in read_text(file).casefold()


def read_volume_table(file: Path, participants: list[str], sessions: Sessions) -> tuple[pd.DataFrame, list[Note]]:
    """What asegstats2table writes. Its subjects may be given as paths."""
    table, rows, notes = read_table(file, [SUBJECT]), {}, []
    subjects = [Path(cell or "").name for cell in table.text(SUBJECT)]
    table.refuse(pd.Index(subjects).duplicated(), "The subject already has a row.", "Keep one of them.")
    intracranial = [name.casefold() for name in INTRACRANIAL]
    # Its other measures of the whole brain are not all volumes.
    names = {
        column: "icv" if column.casefold() in intracranial else _measure_name(column)
        for column in table.header
        if column.casefold() in intracranial or not re.search("^$|^measure:|vol|holes|tiv", column.casefold())
    }
    cells = {name: table.text(column) for column, name in names.items()}
    values = {name: table.numbers(column) for column, name in names.items()}
    places = {subject: place for place, subject in enumerate(subjects)}
    for participant in participants:
        if len(own := _subjects_of(participant, sessions.get(participant, ()), places)) != 1:
            notes.append(_not_one(participant, file.name, own))
            continue
        place = places[own[0]]
        given = [name for name in values if cells[name][place]]
        rows[participant] = {name: _volume(name, table.rows[place], str(values[name][place]), file) for name in given}
    if not rows:
        raise refusal("None of its subjects is a participant.", f"Name them like {participants[0]}.", file)
    return pd.DataFrame.from_dict(rows, orient="index"), notes


def _volume(name: str, row: int, cell: str, file: Path) -> float:
    volume = float(to_numbers([cell])[0])
    if not volume >= 0 or (name in ESSENTIAL and not volume):
        raise refusal(f"{name} is {cell!r}, not a positive volume.", "Check the segmentation.", file, row)
    return volume


def _measure_name(structure: str) -> str:
    """Left-Amygdala becomes volume_amygdala_left. Version 7 dropped the thalamus's `-Proper`."""
    side, _, rest = structure.lower().removesuffix("-proper").partition("-")
    return snake_case("volume", rest, side) if side in ("left", "right") else snake_case("volume", side, rest)
