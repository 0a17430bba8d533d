"""The `bidsrl` command. Each branch imports what it needs, so that --help answers at once."""

import logging
import sys
from pathlib import Path
from typing import Any

from bids_app.arguments import parse
from bids_app.environment import prepared
from bids_app.terminal import reporting, show_problems
from bidsrl.core.machine import Progress, memory_in_use
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, InputError, Problem, listing, refusal

log = logging.getLogger("bidsrl")

INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> int:
    try:
        command, settings = parse(sys.argv[1:] if arguments is None else arguments)
        with prepared(*map(settings.get, ["nprocs", "work_dir", "output_dir"])), reporting() as progress:
            result = _run(command, settings, progress)
    except InputError as error:
        show_problems(error.problems)
        return error.problems[0].code
    except OSError as error:
        remedy = "Check the free space and the permissions, and run the command again."
        show_problems([Problem(f"{error.strerror or error}.", remedy, error.filename)])
        return Exit.IO
    except KeyboardInterrupt:
        return INTERRUPTED
    print(result)
    return 0


def _run(command: str, settings: dict[str, Any], progress: Progress) -> str:
    if command == "models":
        return _models()
    if command == "init":
        from bidsrl.pipeline.draft import draft_study

        return draft_study(settings["bids_dir"], settings["task"])
    if command == "simulate":
        return _simulate(progress, **settings)
    if command == "power":
        return _power(settings, progress)
    if command == "demo":
        return _demo(settings["folder"], progress)
    return _analyse(command, Options(**settings), progress)


def _analyse(level: str, options: Options, progress: Progress) -> str:
    from bidsrl.pipeline.execution import check_workers

    if options.remote:
        options = options.absolute()
        check_workers(options)
    if level == "participant":
        from bidsrl.pipeline.participant import run_participants as run
    else:
        from bidsrl.pipeline.group import run_group as run

    reports = run(options, progress)
    if options.mem_mb and (peak := memory_in_use(peak=True)) > options.mem_mb:
        log.warning(f"Work that cannot be divided took {peak} MB, which is over --mem-mb. Allow that much next time.")
    if options.dry_run:
        return "No problem was found in the input."
    return f"Report: {listing(reports, 1)}" if reports else "Those asked for are left out of the study."


def _simulate(
    progress: Progress,
    folder: Path,
    task: str,
    events_from: Path | None,
    study: Path | None,
    participants: int | None,
    voxel_size: float,
    cohorts: bool,
    random_seed: int,
) -> str:
    if study and not events_from:
        raise refusal("--study describes an existing dataset's events.", "Add --events-from.", code=Exit.USAGE)
    if cohorts and events_from:
        raise refusal("--cohorts adds a paper's further cohorts.", "Leave out --events-from.", code=Exit.USAGE)
    from bidsrl.simulate.dataset import TRUTH, Simulation

    simulation = Simulation(folder, participants, voxel_size, seed=random_seed)
    if events_from:
        simulation.onto(events_from, study, progress)
    else:
        simulation.of_task(task, progress, cohorts)
    return f"Study: {folder}\nPlanted truth: {folder / TRUTH}"


def _power(settings: dict[str, Any], progress: Progress) -> str:
    given = {name: value for name, value in settings.items() if value is not None}
    for name, needed in (("pilot_outputs", "pilot"), ("derivatives", "pilot"), ("region", "pilot_outputs")):
        if name in given and needed not in given:
            cause, remedy = f"--{name} says something of a pilot.", f"Add --{needed}."
            raise refusal(cause.replace("_", "-"), remedy.replace("_", "-"), code=Exit.USAGE)
    try:
        stated = {name: (float(median), float(spread)) for name, median, spread in given.pop("parameter", [])}
    except ValueError:
        remedy = "Write it like --parameter learning_rate 0.3 0.8."
        raise refusal("A parameter's median or spread is not a number.", remedy, code=Exit.USAGE) from None
    from bidsrl.pipeline.power import run_power
    from bidsrl.pipeline.power_options import PowerOptions

    return f"Report: {run_power(PowerOptions(**given, parameter=stated), progress)}"


def _demo(folder: Path, progress: Progress) -> str:
    from bidsrl.simulate.dataset import TRUTH, Simulation

    if not (folder / TRUTH / "truth.json").exists():
        Simulation(folder, participants=40, voxel_size=6, permutations=2000, seed=1).of_task("brown", progress)
    options = Options(folder, folder / "derivatives/bidsrl")
    _analyse("participant", options, progress)
    return _analyse("group", options, progress)


def _models() -> str:
    from bidsrl.models.registry import find_model, model_names

    entries = []
    for model in map(find_model, model_names()):
        fixed, free = model.split({})
        entries.append(
            f"{model.name}: {model.summary}\n"
            f"  needs     {', '.join(model.needs)}, outcome\n"
            f"  free      {', '.join(free)}\n"
            f"  fixed     {', '.join(f'{name} = {value:g}' for name, value in fixed.items())}\n"
            f"  optional  {', '.join(name for name, parameter in model.parameters.items() if parameter.optional)}\n"
            f"  signals   {', '.join(model.signals)}"
        )
    return "\n\n".join(entries)
