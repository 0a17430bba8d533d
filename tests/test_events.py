"""From rows to trials, for the kinds of events files that learning tasks have."""

import pytest
from support_events import cells, read, tsv, write

from bidsrl import InputError

LONG = """
    onset | kind     | label   | amount
    0     | header   | gain    | n/a
    1     | options  | A_B     | n/a
    2     | press    | right   | n/a
    2.01  | press    | left    | n/a
    3     | feedback | n/a     | 5
    4     | scanner  | ??      | n/a
    5     | options  | B_A     | n/a
    8     | header   | loss    | n/a
    9     | options  | C_D     | n/a
    10    | press    | left    | n/a
    11    | feedback | n/a     | -2
    11.01 | feedback | n/a     | -2.0
    12    | test     | A_C     | n/a
    13    | press    | right   | n/a
    14    | feedback | n/a     | none
"""
LONG_STUDY = """
    [rows]
    start = "one_of(kind, 'options', 'test')"
    keep = "kind == 'options'"
    [columns]
    left = "part(label, '_', 1)"
    right = "letters(label, -1, -1)"
    side = { from = "first(label, kind == 'press')", recode = { left = 1, right = 2 } }
    press_time = "first(onset, kind == 'press') - onset"
    [trials]
    choice = "if(side == 1, left, right)"
    options = ["left", "right"]
    outcome = "amount"
    condition = "latest(label, kind == 'header')"
    [events]
    outcome = "only(floor(onset), kind == 'feedback')"
"""
WIDE = """
    onset | key | left | right | score | rt
    0     | 1   | A    | B     | 10    | 0.5
    5     | 0   | B    | A     | 10    | -1
    10    | 2   | B    | A     | 10    | 0.75
    15    | 2   | A    | B     | 30    | 1
"""


def test_several_rows_per_trial(tmp_path):
    found = read(tmp_path, LONG_STUDY, LONG)
    assert cells(found.trials[["row", "choice", "option_1", "outcome", "condition", "onset_outcome", "missed"]]) == [
        [3, "B", "A", 5, "gain", 3, False],
        [8, None, "B", None, "gain", None, True],
        [10, "C", "C", -2, "loss", 11, False],
    ]
    assert cells(found.column("press_time", numeric=True)) == [1, None, 1]
    assert cells(found.column("amount", numeric=False)) == ["5", None, "-2"]


def test_every_row_that_is_left_out_is_recorded(tmp_path):
    notes = read(tmp_path, LONG_STUDY, LONG).notes
    assert [note.excluded_from for note in notes if note.excluded_from] == [
        "the trials of sub-01_task-x at rows 14",
        "the events of sub-01_task-x at rows 2",
    ]
    assert "rows 5 are passed over for the first label where kind == 'press'" in str(list(map(str, notes)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-2.0", "3", "row 13: amount is '3', but an earlier row of its trial has another value"),
        ("| 5\n", "| five\n", "row 6: amount is 'five', which is not clearly a number"),
        ("press    | right   | n/a\n    2.01", "press | up | n/a\n 2.01", "row 4: .* is 'up', which .* side does not"),
        ("9     | options", "0.5 | options", "row 10: The onset goes back from 8 to 0.5"),
        ("0     | header", "0 | scanner", "row 3: The trial has no condition"),
        ("kind == 'options'", "amount > 0", r"row 3: \[rows\] keep is neither true nor false"),
        ("'options', 'test'", "'option', 'tests'", r"events.tsv: No row meets \[rows\] start"),
        ("part(label,", "part(lable,", r"\[columns\] left: .* 'lable'. Did you mean 'label'"),
        ("'_', 1)", "'_', 0)", "a whole number other than 0"),
        ("one_of(kind, 'options', 'test')", "side == 1", r"\[columns\] side: .*no trials of several rows yet"),
        ("kind == 'header'", "amount != 'n/a'", r"Write missing\(amount\)"),
        ("[trials]", "[trials]\nmissed = \"kind == 'scanner'\"", "holds on no trial's first row"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, old, new, message):
    assert old in LONG + LONG_STUDY
    with pytest.raises(InputError, match=message):
        read(tmp_path, LONG_STUDY.replace(old, new), LONG.replace(old, new))


def test_excluding_a_trials_first_row_excludes_the_trial_and_any_other_only_itself(tmp_path):
    found = read(tmp_path, f"{LONG_STUDY}\n[exclude.rows]\nsub-01 = [4, 10]", LONG)
    assert cells(found.trials[["choice", "outcome"]]) == [["A", 5], [None, None]]
    with pytest.raises(InputError, match="names its row 40, which holds no event"):
        read(tmp_path, f"{LONG_STUDY}\n[exclude.rows]\nsub-01 = [40]")
    with pytest.raises(InputError, match="'run-2', which matches no run"):
        read(tmp_path, f"{LONG_STUDY}\n[exclude.rows]\nrun-2 = [4]")


def test_sides_sentinels_running_scores_and_computed_onsets(tmp_path):
    study = """
        [columns]
        press_onset = "onset + if(rt < 0, 'n/a', rt)"
        [trials]
        choice = "if(key == 1, left, right)"
        options = ["left", "right"]
        missed = "key == 0"
        outcome = "score - otherwise(previous(score), 0)"
        block = "floor((running(1) - 1) / 3)"
        [events]
        press = "press_onset"
    """
    assert cells(read(tmp_path, study, WIDE).trials[["choice", "outcome", "block", "onset_press"]]) == [
        ["A", 10, "0", 0.5],
        [None, 0, "0", None],
        ["A", 0, "0", 10.75],
        ["B", 20, "1", 16],
    ]


def test_trigger_codes_among_words(tmp_path):
    events = "onset|value\n0|boundary\n1|12\n2|201\n3|94\n4|21\n5|202\n6|104.0\n7|12\n"
    study = """
        rows = { start = "code < 30" }
        [columns]
        code = "number(value)"
        won = { from = "value", recode = { 94 = 1, 104 = 0 }, other = "n/a" }
        [trials]
        choice = "if(only(code, code > 200) == 201, floor(code / 10), code % 10)"
        outcome = "won"
    """
    assert cells(read(tmp_path, study, events).trials[["choice", "outcome"]]) == [["1", 1], ["1", 0], [None, None]]
    with pytest.raises(InputError, match="row 2: code is 'boundary', which is not clearly a number"):
        read(tmp_path, study.replace("number(value)", "value"))


def test_rows_that_share_a_trial_number_in_a_file_with_no_onsets(tmp_path):
    events = "trial|pair|picked|pay\n1|1,2|n/a|n/a\n1|n/a|2|n/a\n1|n/a|n/a|0,5\n2|3,1|n/a|n/a\nn/a|n/a|3|1,25"
    write(tmp_path, "sub-01/beh/sub-01_task-x_beh.tsv", tsv(events))
    study = """
        rows = { start = "changes(trial)" }
        trials = { choice = "picked", outcome = "pay", options = ["part(pair, ',', 1)", "part(pair, ',', -1)"] }
    """
    found = read(tmp_path, study).trials
    assert cells(found[["option_1", "option_2", "choice", "outcome"]]) == [["1", "2", "2", 0.5], ["3", "1", "3", 1.25]]


def test_runs_with_other_columns_and_nothing_carried_between_runs(tmp_path):
    runs = ["onset|choice|won\n1|a|1\n2|b|0", "onset|Choice|reward|mood\n1|b|3|7\n2|b|4|n/a", "onset|choice\n1|a"]
    for run, text in enumerate(runs, 1):
        write(tmp_path, f"sub-01/func/sub-01_task-x_run-0{run}_events.tsv", tsv(text))
    study = """
        rows = { keep = "has(won) | has(reward)" }
        trials = { outcome = "otherwise(won, reward)", block = "entity('run')" }
        columns = { before = "previous(choice)", after = "next(choice)", both = "join(choice, '/', running(1))" }
    """
    found = read(tmp_path, study)
    assert cells(found.trials[["block", "outcome"]]) == [["1", 1], ["1", 0], ["2", 3], ["2", 4]]
    assert {name: cells(found.column(name, numeric=False)) for name in ("mood", "before", "after", "both")} == {
        "mood": [None, None, "7", None],
        "before": [None, "a", None, "b"],
        "after": ["b", None, "b", None],
        "both": ["a/1", "b/2", "b/1", "b/2"],
    }
    with pytest.raises(InputError, match=r"run-03_events\.tsv: There is no column 'reward'"):
        read(tmp_path, study.replace("has(won) | has(reward)", "onset > 0"))


@pytest.mark.parametrize(("order", "rows"), [("file", list(range(2, 12))), ("onset", [2, 7, 3, 8, 4, 9, 5, 10, 6, 11])])
def test_a_restarted_clock_needs_a_stated_order(tmp_path, order, rows):
    events = "onset|choice|outcome\n" + "".join(f"{onset}|a|1\n" for onset in (0, 2, 4, 6, 8, 1, 3, 5, 7, 9))
    with pytest.raises(InputError, match="row 7: The onset goes back"):
        read(tmp_path, "", events)
    assert read(tmp_path, f"rows = {{ order = '{order}' }}").trials["row"].tolist() == rows


def test_a_missed_pavlovian_response_is_still_learned_from(tmp_path):
    events = "onset|cue|response|outcome\n1|A|-1|0\n2|B|0.5|0\n3|A|0.7|1"
    found = read(tmp_path, "trials = { missed = 'response < 0' }", events).trials
    assert cells(found[["cue", "response", "missed"]][:2]) == [["A", None, False], ["B", 0.5, False]]


def test_withholding_is_a_choice_in_go_nogo(tmp_path):
    events = "onset|cue|key|outcome\n1|A|1|1\n2|B|n/a|1"
    with pytest.raises(InputError, match="Every choice is go"):
        read(tmp_path, "trials = { cue = 'cue', choice = 'key' }", events)
    found = read(tmp_path, """trials = { cue = "cue", choice = "if(missing(key), 'nogo', 'go')" }""")
    assert found.trials["choice"].tolist() == ["go", "nogo"]


@pytest.mark.parametrize(
    ("study", "last", "phrase"),
    [
        ("rows = { keep = \"choice != 'practise'\" }", "1|1", "looks for 'practise' in choice, in vain"),
        ("", "-1|1", "Few trials have the choice '-1' (1)"),
        ("", "1|-999", "Some outcomes are ±999"),
    ],
)
def test_likely_slips_are_flagged(tmp_path, study, last, phrase):
    events = "onset|choice|outcome\n" + "".join(f"{trial}|{trial % 2 + 1}|1\n" for trial in range(9)) + f"9|{last}"
    assert phrase in " ".join(note.text for note in read(tmp_path, study, events).notes)


def test_a_minus_sign_is_not_taken_for_part_of_a_name(tmp_path):
    events = "onset|choice|outcome|outcome_onset|RT (ms)\n1|a|7|3|500"
    study = "columns = { a = 'outcome-onset', b = '-outcome', c = 'rt (ms)', d = '`RT (ms)` / 1000' }"
    found = read(tmp_path, study, events)
    assert [found.column(name, numeric=True)[0] for name in "abcd"] == [6, -7, 500, 0.5]


def test_units_are_removed_and_the_last_press_can_count(tmp_path):
    events = "onset|key|pay\n1|n/a|-$0.25\n2|a|n/a\n3|b|n/a\n4|n/a|$1\n5|a|n/a"
    study = """
        rows = { start = "!missing(pay)" }
        trials = { choice = "last(key)", outcome = "without(pay, '$')" }
    """
    assert cells(read(tmp_path, study, events).trials[["choice", "outcome"]]) == [["b", -0.25], ["a", 1]]


def test_a_faulty_column_is_refused_only_when_it_is_used(tmp_path):
    found = read(tmp_path, "", "onset|choice|outcome|rating\n1|a|1|3\n2|n/a|too slow|none\n3|b|0|high")
    with pytest.raises(InputError, match="row 4: rating is 'high'") as raised:
        found.column("rating", numeric=True)
    assert len(raised.value.problems) == 1
