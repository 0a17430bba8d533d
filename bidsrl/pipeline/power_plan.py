"""From a pilot, or a built-in task played as one, to the people and sequences of a planned study."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from bidsrl.core.fit import Fit
from bidsrl.core.machine import Progress
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, blaming, listing, refusal, suggest
from bidsrl.fitting.fit import fit
from bidsrl.fitting.frozen import fingerprints
from bidsrl.inputs.study_file import DEFAULT_STUDY
from bidsrl.outputs.saved_fit import load_current
from bidsrl.outputs.writing import write_bytes, write_table
from bidsrl.pipeline.behaviour import main_request
from bidsrl.pipeline.model_checks import like_main
from bidsrl.pipeline.plan import Plan, make_plan
from bidsrl.pipeline.power_options import PowerOptions
from bidsrl.simulate.cohort import PATIENT_SHARE
from bidsrl.simulate.population import Population
from bidsrl.simulate.tasks import TASKS, Task

PAPER_PEOPLE = 4000  # enough to give a paper's means and spreads to about a hundredth
BROWN_STEP = 50  # cents between a block's two outcomes


@dataclass(frozen=True)
class Pilot:
    plan: Plan
    trials: pd.DataFrame
    people: pd.DataFrame | None  # their true parameters, where a paper gives them


def read_pilot(options: PowerOptions) -> Pilot:
    if options.pilot:
        plan = _plan(options, options.pilot, options.task)
        return Pilot(plan, plan.behaviour.trials, None)
    if (name := options.task or "brown") not in TASKS:
        raise refusal(f"There is no built-in task {name!r}.", suggest(name, TASKS), code=Exit.USAGE)
    # A built-in task is the same pilot whatever the seed, so that the seed moves only what the intervals cover.
    task, random = TASKS[name], np.random.default_rng(0)
    with tempfile.TemporaryDirectory(prefix=".task-", dir=options.folder) as folder:
        _write_task(Path(folder), task, random)
        plan = _plan(options, Path(folder), task.name)
    trials, model = plan.behaviour.trials, plan.behaviour.model
    if not model.pavlovian:
        size = trials["outcome"].abs()
        other = size + np.where(size < BROWN_STEP, BROWN_STEP, -BROWN_STEP)
        trials = trials.assign(forgone_outcome=np.sign(trials["outcome"]) * other)
    is_papers = model.name == task.study["model"]["name"]
    return Pilot(plan, trials, _draw_people(task, PAPER_PEOPLE, random) if is_papers else None)


def _plan(options: PowerOptions, root: Path, task: str | None) -> Plan:
    """The app's own reading and checks. Nothing is written to the folder that this names for its results."""
    given = {"study": options.study, "model": options.model, "derivatives": options.derivatives, "task": task}
    settings = replace(Options(root, options.folder / ".unused"), **given)  # type: ignore[arg-type]
    return make_plan(replace(settings, nprocs=options.nprocs, mem_mb=options.mem_mb))


def _draw_people(task: Task, count: int, random: np.random.Generator) -> pd.DataFrame:
    names = [f"sub-{number:04d}" for number in range(count)]
    patients = pd.Series(np.arange(count) < PATIENT_SHARE * count, pd.Index(names, name="participant_id"))
    return task.draw_parameters(patients, random)


def _write_task(root: Path, task: Task, random: np.random.Generator) -> None:
    played = task.play(_draw_people(task, task.participants, random), random)
    for (person, run), rows in played.groupby(["participant_id", "run"]):
        events = rows.drop(columns=["participant_id", "run"]).round(4)
        write_table(root / f"{person}/func/{person}_task-{task.name}_run-{run}_events.tsv", events)
    write_bytes(root / DEFAULT_STUDY, tomli_w.dumps(task.study).encode())


def plan_populations(options: PowerOptions, pilot: Pilot, progress: Progress) -> tuple[list[Population], list[str]]:
    """That of the study's model and those of its rivals, and what must be said of them."""
    plan, flags = pilot.plan, []
    with blaming(plan.study_file):
        fitted = _saved_fit(options, pilot) or _new_fit(options, pilot, progress)
    covered = pilot.people is not None and set(fitted.free) <= set(pilot.people["parameter"])
    people = pilot.people if covered and set(_conditions(fitted.parameters)) == _conditions(pilot.people) else None
    populations = [Population.like(options.model or fitted.model, fitted, people).stating(options.parameter)]
    for rival in plan.rivals:
        settings = like_main(plan, fitted, rival, "map").settings
        populations.append(Population.like(rival.name, fit(pilot.trials, rival, **settings, warn=False)))
    if people is None:
        whose = "pilot participants" if options.pilot else "simulated participants of the paper's model"
        flags.append(
            f"The parameters' medians and spreads are estimated from {len(fitted.fingerprints)} {whose}, unless "
            "stated. Power rises steeply with a spread, and the intervals leave out its uncertainty: try a smaller "
            "one with --parameter."
        )
        flags += [fitted.warning] if fitted.warning else []
    if unused := sorted(
        plan.study.model.model_dump(include={"priors", "two_stage", "groups", "frozen"}, exclude_defaults=True)
    ):
        flags.append(
            f"The simulated studies are fitted in one stage under the default priors, without {listing(unused)}."
        )
    return populations, flags


def _conditions(parameters: pd.DataFrame | None) -> set[str]:
    return set(parameters["condition"].dropna()) if parameters is not None and "condition" in parameters else set()


def _saved_fit(options: PowerOptions, pilot: Pilot) -> Fit | None:
    """Not one by `mle`, whose estimates are spread by their errors too."""
    if not (root := options.pilot_outputs):
        return None
    if not (root / "fits").is_dir():
        remedy = "Give the output folder of the pilot's participant level."
        raise refusal("It holds no fit.", remedy, root, code=Exit.MISSING_INPUT)
    saved, model = load_current(root), pilot.plan.behaviour.model
    if saved.model != model.name or saved.fingerprints != fingerprints(pilot.trials):
        remedy = "Give the dataset, study file and model that these outputs were made from."
        raise refusal(f"Its fit is not of {model.name} to the pilot's trials.", remedy, root, code=Exit.USAGE)
    return None if saved.method == "mle" else replace(saved, signals=pilot.trials)


def _new_fit(options: PowerOptions, pilot: Pilot, progress: Progress) -> Fit:
    settings = main_request(pilot.plan).settings
    if not options.pilot or settings["method"] == "mle":
        settings |= {"method": "map", "priors": "default", "groups": None, "frozen": None}
    return fit(
        pilot.trials, pilot.plan.behaviour.model, **settings, threads=options.nprocs, progress=progress, warn=False
    )
