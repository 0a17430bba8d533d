"""What robustness finds in the two-group simulation on many seeds, or how long it takes on a finished study.

python benchmarks/robustness.py simulate DIR [--seeds 10]
python benchmarks/robustness.py time BIDS_DIR OUTPUT_DIR [--study FILE]
"""

import argparse
import sys
import time
from pathlib import Path
from unittest import mock

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support_robustness import check, read, write_study

from bidsrl.core.options import Options
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import discard_others
from bidsrl.pipeline import robustness
from bidsrl.pipeline.group import run_group
from bidsrl.report.robustness import CONVINCING


def simulate(folder: Path, seeds: int) -> None:
    verdicts, winners, gaps = [], [], []
    for seed in range(seeds):
        out = folder / f"seed{seed}/out"
        check(write_study(out.with_name("bids"), seed), out)
        verdicts.append(read(out, Output.ROBUSTNESS_VERDICTS))
        winners.append(read(out, Output.NEURAL_COMPARISON).query(f"protected_exceedance >= {CONVINCING}"))
        rows = read(out).set_index(["variant", "region", "effect"])
        main, maps = rows.loc["main"], rows.loc["voxelwise"]
        gaps.append(((main["estimate"] - maps["estimate"]) / (maps["high"] - maps["estimate"])).abs().max())
    print(pd.concat(verdicts).value_counts(["region", "effect", "verdict", "depends_on"], dropna=False).sort_index())
    print(pd.concat(winners).value_counts(["region", "model"]).sort_index())
    print(f"main and voxelwise differ by at most {max(gaps):.0%} of the interval's half-width")


def measure(options: Options) -> None:
    original = robustness.check_robustness

    def timed(*arguments: object) -> object:
        cpu, wall = time.process_time(), time.perf_counter()
        notes = original(*arguments)
        print(f"robustness: {time.process_time() - cpu:.1f} CPU s, {time.perf_counter() - wall:.1f} s")
        return notes

    discard_others(options.output_dir, robustness.STEP, [])
    with mock.patch.object(robustness, "check_robustness", timed):
        run_group(options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["simulate", "time"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--study", type=Path)
    given = parser.parse_args()
    if given.what == "simulate":
        simulate(*given.folders, given.seeds)
    else:
        measure(Options(*given.folders, given.study))
