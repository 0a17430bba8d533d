"""The time that `bidsrl power` takes with its defaults, and how often its tests reject at no effect.

    python benchmarks/power_speed.py [OPTIONS OF bidsrl power]

The defaults are Brown's task, 4 sample sizes and 1,000 studies, with model recovery and every modulator's region.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from measure import measure

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = measure("-m", "bids_app", "power", folder, *sys.argv[1:])
        table = pd.read_csv(Path(folder, "power.tsv"), sep="\t")
    print(f"{run.seconds:.0f} s; {run.megabytes:.0f} MB in the largest process")
    null = 100 * table[table["effect"] == 0].groupby(["measure", "target"])["estimate"].mean()
    print("Percent rejected at no effect:", null.groupby("measure").agg(["min", "mean", "max"]).round(1), sep="\n")
    rest = table[table["effect"] != 0].fillna({"effect": 0, "participants": 0})  # 0 where a measure has none
    print(rest.pivot_table("estimate", ["measure", "target", "effect"], "participants").round(2).to_string())
