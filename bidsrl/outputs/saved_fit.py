"""A fit on disk: plain JSON and arrays, published once."""

import json
import shutil
import zlib
from dataclasses import asdict
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit, Scaling
from bidsrl.core.problems import Exit, InputError, refusal
from bidsrl.outputs.names import Output
from bidsrl.outputs.writing import temporary, write_json

FORMAT = 1
CURRENT = "fit"  # the step whose key names the main fit
PLAIN = ("model", "method", "fixed", "shared", "priors", "fingerprints", "diagnostics", "faults")
TABLES = ("parameters", "mean_parameters", "population")


def publish(folder: Path, fit: Fit, trials: pd.DataFrame) -> None:
    """Save a fit of `trials`, unless another job got there first.

    Draws differ between processors, and a lock may not reach across a cluster's nodes. A rename cannot
    replace a folder that has files, so exactly one fit wins; every job, this one too, must `load` it.
    """
    draft = temporary(folder)
    draft = draft.with_name(f".{folder.name}{draft.name}")
    content = {"format": FORMAT, "scaling": asdict(fit.scaling)} | {name: getattr(fit, name) for name in PLAIN}
    content |= {name: _columns(getattr(fit, name)) for name in TABLES}
    try:
        write_json(draft / "fit.json", content)
        signals = {name: fit.signals[name].to_numpy() for name in fit.signals if name not in trials}
        np.savez_compressed(draft / "signals.npz", allow_pickle=False, **signals)
        np.savez_compressed(draft / "mean_signals.npz", allow_pickle=False, **fit.mean_signals.astype(float))
        np.save(draft / "draws.npy", fit.draws)
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def sweep_drafts(root: Path) -> None:
    """Those of fits that have since been published."""
    for draft in root.glob(Output.FIT.value.format(key=".*.*.tmp")):
        if draft.with_name(draft.name.split(".")[1]).is_dir():
            shutil.rmtree(draft, ignore_errors=True)


def load(folder: Path, trials: pd.DataFrame | None = None) -> Fit:
    """Without the `trials` that were fitted, the signals stand alone."""
    try:
        return _load(folder, trials)
    except InputError:
        raise
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise refusal(
            f"The saved fit is damaged: {error}.", "Delete that folder, and it is made again.", folder
        ) from None


def _load(folder: Path, trials: pd.DataFrame | None) -> Fit:
    content = json.loads((folder / "fit.json").read_bytes())
    if content["format"] > FORMAT:
        raise refusal("The fit was saved by a later version of bidsrl.", "Use that version.", folder)
    with np.load(folder / "signals.npz") as signals, np.load(folder / "mean_signals.npz") as at_means:
        return Fit(
            **{name: content[name] for name in PLAIN},
            **{name: _table(content[name]) for name in TABLES},
            mean_signals=pd.DataFrame(dict(at_means), None if trials is None else trials.index),
            signals=(pd.DataFrame() if trials is None else trials).assign(**signals),
            draws=np.load(folder / "draws.npy"),
            scaling=Scaling(**content["scaling"]),
        )


def load_current(root: Path) -> Fit:
    """The fit that an output folder's regressors were last made from."""
    try:
        key = json.loads(Output.RECORD.path(root, step=CURRENT).read_bytes())["key"]
        return load(Output.FIT.path(root, key=key))
    except FileNotFoundError:
        remedy = "Give the output folder of an earlier participant level, with its fits/ and logs/."
        raise refusal("It has no fit to freeze.", remedy, root, code=Exit.MISSING_INPUT) from None


def _table(columns: dict[str, list]) -> pd.DataFrame:
    return pd.DataFrame({name: [np.nan if cell is None else cell for cell in cells] for name, cells in columns.items()})


def _columns(table: pd.DataFrame) -> dict[str, list]:
    return table.astype(object).where(table.notna(), None).to_dict("list")
