"""Check the study's regressions before anything is fitted."""

from bidsrl.core.problems import Problems
from bidsrl.regression.formula import parse
from bidsrl.study.regressions import Regressions


def check_syntax(regressions: Regressions) -> None:
    problems = Problems()
    for formula in regressions.values():
        with problems.collect():
            parse(formula)
    problems.raise_any()


def named_columns(regressions: Regressions) -> list[str]:
    """Every column that the regressions may take from the measures."""
    return [column for formula in regressions.values() for column in parse(formula).columns]
