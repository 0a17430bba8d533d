"""The command line's arguments."""

import argparse
import json
from pathlib import Path
from typing import Any, NoReturn

from bids_app.descriptor import Number, describe
from bidsrl import __version__
from bidsrl.core.problems import Exit, refusal, suggest

LEVELS = ("participant", "group")
COMMANDS = {
    "demo": "simulate a small study, run both levels, and print where the report is",
    "simulate": "write a synthetic BIDS study, its derivatives, its study file and the planted truth",
    "init": "print a commented study file, drafted from a dataset's own columns",
    "power": "simulate a planned study: recovery, collinearity and power against sample size",
    "models": "list the learning models, their parameters and their signals",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse would exit with 2, which the BIDS application specification reserves.
        raise refusal(f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`.", code=Exit.USAGE)

    def option(self, name: str, **settings: Any) -> None:
        """Both --some-name and --some_name are in use among BIDS apps."""
        self.add_argument(f"--{name}", **settings)
        if "-" in name:
            settings["help"] = argparse.SUPPRESS
            self.add_argument(f"--{name.replace('-', '_')}", **settings)


class PrintDescriptor(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(json.dumps(describe(parser, LEVELS), indent=2))
        parser.exit()


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """The command or analysis level, and its settings."""
    # A dataset's folder may itself be called `demo`.
    if arguments and arguments[0] in COMMANDS and not set(arguments[2:]) & set(LEVELS):
        return arguments[0], vars(_command_parser(arguments[0]).parse_args(arguments[1:]))
    parser = app_parser()
    settings = vars(parser.parse_args(arguments))
    if settings["scheduler"] is not None and settings["cluster"]:
        parser.error("give --scheduler or --cluster, not both")
    if settings["scheduler"] == "":
        parser.error("the address after --scheduler is empty")
    if (level := settings.pop("level")) not in LEVELS:
        raise refusal(f"Unknown analysis level {level!r}.", suggest(level, LEVELS), code=Exit.UNKNOWN_LEVEL)
    return level, settings


def app_parser() -> Parser:
    commands = "\n".join(f"  bidsrl {name:<9} {summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        "bidsrl",
        usage="bidsrl BIDS_DIR OUTPUT_DIR participant|group [options]",
        description="Model-based fMRI: from a learning task's events to brain maps and symptom regressions.",
        epilog=f"other commands:\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("bids_dir", type=Path, metavar="BIDS_DIR", help="the BIDS dataset; it is never written to")
    parser.add_argument("output_dir", type=Path, metavar="OUTPUT_DIR", help="where the results go")
    parser.add_argument("level", metavar="participant|group", help="run participant first, then group")
    folder = {"type": Path, "metavar": "DIR"}
    parser.option("study", type=Path, metavar="FILE", help="the study file (default: BIDS_DIR/code/bidsrl.toml)")
    parser.option("model", metavar="NAME", help="the learning model, or a .py file with your own")
    parser.option("derivatives", **folder, help="fMRIPrep's outputs (default: BIDS_DIR/derivatives/fmriprep)")
    parser.option("fs-subjects-dir", **folder, help="FreeSurfer's outputs (default: BIDS_DIR/derivatives/freesurfer)")
    parser.option("participant-label", nargs="+", action="extend", metavar="LABEL", help="only these participants")
    parser.option("task", help="the task, if the dataset has several")
    parser.option("space", help="the images' space, if there are several: MNI152NLin2009cAsym:res-2")
    parser.option("bids-filter-file", type=Path, metavar="FILE", help="a JSON file of the entities to keep")
    parser.option(
        "nprocs", type=Number(int, 1, 4096), metavar="N", help="cores to use (default: all; 16 with --cluster)"
    )
    parser.option("mem-mb", type=Number(int, 1, 2**30), metavar="MB", help="memory to use (default: all)")
    parser.option("scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers: tcp://host:8786")
    parser.option("cluster", choices=["slurm"], help="run on workers that are submitted to this queue")
    parser.option("work-dir", **folder, help="where scratch files go (default: OUTPUT_DIR)")
    _add_seed(parser)
    parser.option("dry-run", action="store_true", help="check the input, say how it was understood, and stop")
    parser.add_argument("--version", action="version", version=f"bidsrl {__version__}")
    parser.option(
        "bids-exec-spec",
        action=PrintDescriptor,
        nargs=0,
        default=argparse.SUPPRESS,
        help="print the Boutiques descriptor",
    )
    return parser


def _command_parser(command: str) -> Parser:
    parser = Parser(f"bidsrl {command}", description=COMMANDS[command], allow_abbrev=False)
    if command == "init":
        parser.add_argument("bids_dir", type=Path, metavar="BIDS_DIR", help="the BIDS dataset")
        parser.option("task", help="the task, if the dataset has several")
    elif command != "models":
        parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    if command == "simulate":
        source = parser.add_mutually_exclusive_group()
        source.add_argument("--task", choices=["brown", "homan"], default="brown", help="whose task (default: brown)")
        source.add_argument("--events-from", type=Path, metavar="BIDS_DIR", help="use this dataset's real events")
        parser.option("study", type=Path, metavar="FILE", help="the study file that describes those events")
        parser.option("participants", type=Number(int, 2, 10_000), metavar="N", help="(default: as in the source)")
        parser.option("voxel-size", type=Number(float, 2, 10), default=4.0, metavar="MM", help="(default: 4)")
        parser.option("cohorts", action="store_true", help="add the paper's further cohorts")
        _add_seed(parser)
    if command == "power":
        _add_power(parser)
    return parser


def _add_power(parser: Parser) -> None:
    def many(name: str, number: Number, metavar: str, text: str) -> None:
        parser.option(name, type=number, nargs="+", metavar=metavar, help=text)

    def one(name: str, number: Number, metavar: str, text: str) -> None:
        parser.option(name, type=number, metavar=metavar, help=text)

    parser.option("task", help="brown (the default) or homan; with --pilot, its task if it has several")
    parser.option("pilot", type=Path, metavar="BIDS_DIR", help="use this dataset's sequences, timing and behaviour")
    parser.option("pilot-outputs", type=Path, metavar="DIR", help="use its results: the fit, and a symptom's effects")
    parser.option("region", metavar="NAME", help="estimate the responses and noise from this region of those results")
    parser.option("derivatives", type=Path, metavar="DIR", help="the pilot's fMRIPrep outputs, if not in their place")
    parser.option("study", type=Path, metavar="FILE", help="the study file (default: the task's or the pilot's)")
    parser.option("model", metavar="NAME", help="the learning model, or a .py file with your own")
    parser.option("glm", metavar="NAME", help="the study's GLM (default: its first)")
    many("participants", Number(int, 5, 2000), "N", "sample sizes (default: 25 50 75 100)")
    many("trials", Number(int, 10, 5000), "N", "trials per participant (default: as in the task)")
    many("effects", Number(float, 0, 0.95), "R", "correlations of a symptom with true values (default: 0.3 0.5)")
    parser.option(
        "parameter",
        nargs=3,
        action="append",
        metavar=("NAME", "MEDIAN", "SPREAD"),
        help="a parameter's median, and its SD over people on the logit or log scale; may be repeated",
    )
    one("response-mean", Number(float, -100, 100), "X", "a region's mean response per SD of a modulator (default: 0.5)")
    one("response-sd", Number(float, 0, 100), "X", "the SD of that response over people (default: 0.5)")
    one("noise", Number(float, 0.001, 10), "PERCENT", "the SD of the region's noise (default: 0.3)")
    one("autocorrelation", Number(float, 0, 0.95), "R", "of the noise, from one volume to the next (default: 0.3)")
    one("repetition-time", Number(float, 0.3, 5), "SECONDS", "(default: the pilot's, or 2)")
    one("studies", Number(int, 20, 5000), "N", "simulated for each figure of power (default: 1000)")
    one("batches", Number(int, 2, 1000), "N", "of simulated people, from which studies are drawn (default: 20)")
    one("nprocs", Number(int, 1, 4096), "N", "cores to use (default: all)")
    one("mem-mb", Number(int, 1, 2**30), "MB", "memory to use (default: all)")
    _add_seed(parser)


def _add_seed(parser: Parser) -> None:
    parser.option("random-seed", type=Number(int, 0, 2**32 - 1), default=0, metavar="N", help="(default: 0)")
