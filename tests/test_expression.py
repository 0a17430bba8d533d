import pandas as pd
import pytest
from support_events import cells

from bidsrl import InputError
from bidsrl.core.expression import Expression

TABLE = pd.DataFrame({"a": [1, 4, None], "b": [2, 0, 3], "the group": ["Patient", "control", None]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + a * b - 6 / 4", [1.5, -0.5, None]),
        ("10 - b - 1", [7, 9, 6]),
        ("-a % 3", [2, 2, None]),
        ("a / b", [0.5, None, None]),
        ("floor(a / 3) + abs(-b) + min(a, b) * max(a, b)", [4, 1, None]),
        ("log(a - 1) > 1.09", [None, 1, None]),
        ("a > 2 | b == 3", [0, 1, 1]),
        ("a > 0 & b < 3", [1, 1, 0]),
        ("b == 2 | b == 0 & a == 0", [1, 0, 0]),
        ("!a == 1", [0, 1, None]),
        ("`the group` == 'patient'", [1, 0, None]),
        ("missing(`the group`)", [0, 0, 1]),
    ],
)
def test_values_follow_rs_precedence_and_its_rules_for_missing_values(text, expected):
    assert cells(Expression.parse(text).evaluate(TABLE)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 < a < 3", "unexpected '<'"),
        ("a = 1", "unexpected '='"),
        ("a +", "ends too soon"),
        ("abs(a, b)", "gives abs 2 argument"),
        ("__import__('os')", "has no function"),
        ("`the group` + 1", "'Patient' is text"),
        ("a & b", "A condition is needed"),
        ("a + b", "A condition is needed"),
        ("c > 1", "no column 'c'"),
        ("a < 1e999", "too large"),
        ("`the group` != 'pateint'", "Did you mean 'Patient'"),
        ("(" * 21 + "a" + ")" * 21, "deeper than 20"),
        ("-" * 5000 + "a", "deeper than 20"),
        ("a+" * 5000 + "a", "longer than 10000"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_conditions_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        Expression.parse(text).selects(TABLE)


def test_a_missing_value_selects_nothing():
    assert Expression.parse("`the group` != 'control'").selects(TABLE).tolist() == [True, False, False]


def test_weights():
    assert Expression.parse("(a + b) / 2 - 3 * c + -d + d").weights() == {"a": 0.5, "b": 0.5, "c": -3}
    assert Expression.parse("+".join("a" * 1500)).weights() == {"a": 1500}


@pytest.mark.parametrize("text", ["a * b", "a + 1", "a - a", "a / 0", "2 / a", "a % 2", "abs(a)", "'a'", "3"])
def test_only_weighted_sums_have_weights(text):
    with pytest.raises(InputError, match="not a weighted sum"):
        Expression.parse(text).weights()
