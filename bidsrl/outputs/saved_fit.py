"""A fit on disk: plain JSON and arrays, published once."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from bidsrl.core.fit import Convergence, Fit
from bidsrl.outputs.writing import temporary, write_json

FORMAT = 1


def publish(folder: Path, fit: Fit, trials: pd.DataFrame) -> None:
    """Save a fit of `trials`, unless another job got there first.

    Draws differ between processors, and a lock may not reach across a cluster's nodes. A rename cannot
    replace a folder that has files, so exactly one fit wins; every job, this one too, must `load` it.
    """
    draft = temporary(folder)
    content = {
        "format": FORMAT,
        "model": fit.model,
        "fixed": fit.fixed,
        "outcome_scale": fit.outcome_scale,
        "convergence": asdict(fit.convergence),
        "parameters": _columns(fit.parameters),
        "population": _columns(fit.population),
    }
    try:
        write_json(draft / "fit.json", content)
        signals = {name: fit.signals[name].to_numpy() for name in fit.signals if name not in trials}
        np.savez_compressed(draft / "signals.npz", allow_pickle=False, **signals)
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def load(folder: Path, trials: pd.DataFrame) -> Fit:
    content = json.loads((folder / "fit.json").read_bytes())
    with np.load(folder / "signals.npz") as signals:
        return Fit(
            model=content["model"],
            parameters=pd.DataFrame(content["parameters"]),
            signals=trials.assign(**signals),
            population=pd.DataFrame(content["population"]),
            fixed=content["fixed"],
            outcome_scale=content["outcome_scale"],
            convergence=Convergence(**content["convergence"]),
        )


def _columns(table: pd.DataFrame) -> dict[str, list]:
    return table.astype(object).where(table.notna(), None).to_dict("list")
