"""Measure the error rate of every p, q and interval that bidsrl writes.

    python benchmarks/error_rates.py [TOPIC | TOPIC.CASE ...] [--studies N] [--processes N]

The topics are the modules of nulls/. A full run of a case stores its rates in nulls/results/, from which
docs/generate.py writes docs/error-rates.md. With --studies, they are only printed. The exit code is 1 if any rate is
past its limit.

A study's random numbers depend only on its case's name and its own number.
"""

import argparse
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from nulls.case import Case, passes
from threadpoolctl import threadpool_limits

from bidsrl.core.machine import cores

NULLS = Path(__file__).parent / "nulls"


def topics() -> dict[str, list[Case]]:
    modules = {file.stem: import_module(f"nulls.{file.stem}") for file in sorted(NULLS.glob("[a-z]*.py"))}
    return {name: module.CASES for name, module in modules.items() if hasattr(module, "CASES")}


def run_study(topic: str, name: str, number: int) -> dict[str, float]:
    case = next(case for case in import_module(f"nulls.{topic}").CASES if case.name == name)
    random = np.random.default_rng([zlib.crc32(name.encode()), number])
    with threadpool_limits(1):
        outcomes = case.study(random)
    return {key: float(np.mean(outcomes[key])) for key in case.checks}


def measure(topic: str, case: Case, studies: int, pool: ProcessPoolExecutor) -> pd.DataFrame:
    """A row for each check: its rate, and the studies that gave an answer."""
    outcomes = pd.DataFrame(pool.map(partial(run_study, topic, case.name), range(studies), chunksize=5))
    rates = pd.DataFrame({"rate": outcomes.mean().round(4), "studies": outcomes.count()})
    return rates.rename_axis("check").reset_index().assign(case=case.name)[["case", "check", "rate", "studies"]]


def results_file(topic: str) -> Path:
    return NULLS / "results" / f"{topic}.tsv"


def stored(topic: str) -> pd.DataFrame:
    return pd.read_csv(results_file(topic), sep="\t")


def store(topic: str, cases: list[Case], rates: pd.DataFrame) -> None:
    """Replace one case's rows, and drop those of cases that are gone."""
    rows = dict(list(stored(topic).groupby("case"))) if results_file(topic).exists() else {}
    rows[rates["case"][0]] = rates
    table = pd.concat(rows[case.name] for case in cases if case.name in rows)
    table.to_csv(results_file(topic), sep="\t", index=False, lineterminator="\n")


def show(case: Case, measured: pd.DataFrame) -> bool:
    """Print a case's rates, and return whether all are within their limits."""
    rates = measured.set_index("check")["rate"].to_dict()
    within = {key: passes(check, rates[key], rates) for key, check in case.checks.items()}
    for key, studies in zip(measured["check"], measured["studies"], strict=True):
        verdict = "" if within[key] else "  PAST ITS LIMIT"
        print(f"  {rates[key]:6.1%} of {studies}  {case.checks[key].kind.value}: {key}{verdict}", flush=True)
    return all(within.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--studies", type=int)
    parser.add_argument("--processes", type=int, default=cores())
    options = parser.parse_args()

    every = topics()
    named = {f"{topic}.{case.name}": (topic, case) for topic, cases in every.items() for case in cases}
    if unknown := set(options.only) - {*every, *named}:
        parser.error(f"There is no {', '.join(unknown)}. Choose from: {', '.join(named)}.")

    passed = True
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        for name, (topic, case) in named.items():
            if options.only and not {topic, name} & set(options.only):
                continue
            start = time.perf_counter()
            rates = measure(topic, case, options.studies or case.studies, pool)
            print(f"{name} ({time.perf_counter() - start:.0f} s)")
            passed &= show(case, rates)
            if not options.studies:
                store(topic, every[topic], rates)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
