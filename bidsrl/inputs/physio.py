"""Skin conductance responses from BIDS physiological recordings."""

import re
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.problems import Exit, Problems, listing, refusal, suggest
from bidsrl.core.records import Note, Run
from bidsrl.inputs.inheritance import Inheritance, entities
from bidsrl.inputs.layout import index
from bidsrl.models.lanes import conditions_of
from bidsrl.study.behaviour import SkinConductance

SMALLEST_RESPONSE = 0.02  # µS
MICROSIEMENS_PER = {"us": 1, "μs": 1, "microsiemens": 1, "umho": 1, "ns": 1e-3, "ms": 1e3, "s": 1e6}
MOST_SAMPLES = 10**8


def score_responses(
    root: Path, runs: dict[str, Run], trials: pd.DataFrame, settings: SkinConductance, cue: str, shock: str
) -> tuple[pd.Series, list[Note]]:
    """The square root of each trial's response, over the participant's mean of that for the shock.

    `cue` and `shock` are the trials' columns of onsets.
    """
    from bidsrl.models.skin_conductance import amplitudes

    task = re.escape(entities(next(iter(runs)))["task"])
    recordings, sidecars = defaultdict(list), Inheritance(root, "physio.json")
    for file in index(root, r"sub-[^/_]+", rf"[^/]*task-{task}_[^/]*physio\.tsv\.gz"):
        run_entities = frozenset(item for item in entities(file.name).items() if item[0] != "recording")
        recordings[run_entities].append((file, sidecars.merged(file)))
    problems, scores = Problems(), pd.DataFrame(np.nan, trials.index, ["cue", "shock"])
    for name, rows in trials.groupby("run"):
        with problems.collect():
            file, about = _choose(recordings[frozenset(entities(name).items())], settings.column, runs[name])
            trace, threshold = _read(file, about, settings)
            onsets = rows[[cue, shock]].to_numpy() - about["StartTime"]
            found = amplitudes(trace, about["SamplingFrequency"], onsets.ravel(), threshold)
            scores.loc[rows.index] = np.sqrt(found).reshape(-1, 2)
    problems.raise_any()

    people = trials["participant_id"]
    to_shock = scores["shock"].where(trials["outcome"] > 0).groupby(people).mean()
    reason = "There is no response to the shock to scale the others by."
    notes = [Note(reason, person, "the fit of skin conductance") for person in to_shock.index[~(to_shock > 0)]]
    lost = (scores["cue"].isna() & ~trials["missed"]).groupby([people, conditions_of(trials)]).sum()
    for (person, condition), count in lost[lost > 0].items():
        scope = f"the likelihood, in {count} {condition} trial(s)".replace("  ", " ")
        notes.append(Note("The recording is missing then. They are still learned from.", person, scope))
    return scores["cue"] / people.map(to_shock.where(to_shock > 0)), notes


def _choose(recordings: list[tuple[Path, dict[str, Any]]], column: str, run: Run) -> tuple[Path, dict[str, Any]]:
    if not recordings:
        remedy = "Add it, or list the run under `behaviour` in the study file's [exclude]."
        raise refusal("This run has no _physio.tsv.gz.", remedy, run.file, code=Exit.MISSING_INPUT)
    having = [(file, about) for file, about in recordings if column in about.get("Columns", [])]
    if not having:
        known = [name for _, about in recordings for name in about.get("Columns", [])]
        raise refusal(f"Its sidecar's Columns lack {column!r}.", suggest(column, known), recordings[0][0])
    if having[1:]:
        raise refusal(
            f"Several recordings have {column}: {listing(file.name for file, _ in having)}.", "Keep one.", run.file
        )
    file, about = having[0]
    if (
        not all(isinstance(about.get(key), int | float) for key in ("SamplingFrequency", "StartTime"))
        or about["SamplingFrequency"] < 2
    ):
        raise refusal("Its sidecar lacks a StartTime, or a SamplingFrequency of at least 2 Hz.", "Give both.", file)
    return file, about


def _read(file: Path, about: dict[str, Any], settings: SkinConductance) -> tuple[np.ndarray, float]:
    """The trace, and the smallest response in its units."""
    units = str(about.get(settings.column, {}).get("Units", "not given"))
    if settings.threshold is None and units.casefold() not in MICROSIEMENS_PER:
        remedy = "Give its Units in the sidecar, as uS; or set `threshold` under [skin_conductance], in its own units."
        raise refusal(f"The units of {settings.column} are {units}, so 0.02 µS means nothing in it.", remedy, file)
    try:
        column = about["Columns"].index(settings.column)
        # An empty line is a missing sample: skipping it would shift all later ones.
        table = pd.read_csv(
            file, sep="\t", header=None, usecols=[column], dtype=float, skip_blank_lines=False, nrows=MOST_SAMPLES
        )
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise refusal(
            f"It cannot be read: {error}.", "Give gzipped, tab-separated numbers with no header.", file
        ) from None
    if len(table) == MOST_SAMPLES:
        raise refusal(f"It has over {MOST_SAMPLES:,} samples.", "Downsample it.", file)
    trace = table[column].to_numpy()
    threshold = settings.threshold or SMALLEST_RESPONSE / MICROSIEMENS_PER[units.casefold()]
    return np.where(np.isfinite(trace), trace, np.nan), threshold
