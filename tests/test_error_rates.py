"""Every p, q and interval that bidsrl writes has a measured error rate, and that rate is within its limit."""

import re

import error_rates
import numpy as np
import pytest
from nulls.case import FEWEST_STUDIES, Kind, coverage, false_positives, passes, power

from bidsrl.outputs.glossary import COLUMNS, SHARED
from bidsrl.outputs.glossary.maps import STATISTICS
from bidsrl.outputs.names import Output

EVIDENCE = re.compile(r"(.*_)?([pq](_.*)?|low|high|exceedance|best)")
MAP_EVIDENCE = re.compile(r"[ptF][A-Z]\w+")
CASES = [(topic, case) for topic, cases in error_rates.topics().items() for case in cases]
each_case = pytest.mark.parametrize(("topic", "case"), CASES, ids=[f"{topic}.{case.name}" for topic, case in CASES])


def evidence():
    """The outputs' columns that are a p, a q, the end of an interval, a model's choice, or a map that rests on one."""
    columns = {(output, name) for output, names in COLUMNS.items() for pattern in names for name in pattern.split("|")}
    found = {(output, name) for output, name in columns if EVIDENCE.fullmatch(name)}
    found |= {(Output.GROUP_MAP, stat) for stat in STATISTICS if MAP_EVIDENCE.fullmatch(stat)}
    return found | {(Output.MAP, stat) for stat in ("t", "F", "z")}


def measured(kinds):
    checks = [check for _, case in CASES for check in case.checks.values() if check.kind in kinds]
    return {(output, name) for check in checks for output, names in check.columns.items() for name in names.split()}


def test_every_p_q_and_interval_has_a_case():
    by_fields = {(output, name) for output, name in evidence() if name.endswith("_rft")}
    assert evidence() - by_fields - measured({Kind.FALSE_POSITIVES, Kind.COVERAGE}) == set()
    assert by_fields - measured({Kind.FOR_COMPARISON}) == set()
    assert measured(set(Kind)) - evidence() == set()


def test_no_table_can_gain_one_without_naming_it():
    assert [name for name in SHARED if EVIDENCE.fullmatch(name)] == []


@each_case
def test_the_stored_rates_are_within_their_limits(topic, case):
    stored = error_rates.stored(topic).query("case == @case.name").set_index("check")
    assert list(stored.index) == list(case.checks)
    assert stored["studies"].max() == case.studies
    assert stored["studies"].min() >= FEWEST_STUDIES
    rates = stored["rate"].to_dict()
    assert {key: rates[key] for key, check in case.checks.items() if not passes(check, rates[key], rates)} == {}


@each_case
def test_each_case_still_runs(topic, case, real_data):
    outcomes = error_rates.run_study(topic, case.name, 0)
    assert all(np.isnan(share) or 0 <= share <= 1 for share in outcomes.values())
    assert not np.isnan(list(outcomes.values())).all()


def test_the_limits():
    assert [passes(false_positives("", {}), rate, {}) for rate in (0.07, 0.071, np.nan)] == [True, False, False]
    assert [passes(coverage("", {}), rate, {}) for rate in (0.92, 0.919, np.nan)] == [True, False, False]
    assert [passes(power("", beside="old"), rate, {"old": 0.5}) for rate in (0.45, 0.44)] == [True, False]
