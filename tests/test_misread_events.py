"""Events that a study file could misread without any cell being wrong."""

import tomllib

import pytest
from support import bidsrl_cli
from support_events import FILE, cells, read, tsv, write

from bidsrl import InputError
from bidsrl.inputs.layout import find_runs
from bidsrl.pipeline.draft import draft_study

START = "[rows]\nstart = \"kind == 'cue'\"\n[trials]\n"
LONG = "onset|kind|key|reward\n" + "".join(
    f"{9 * n}|cue||\n{9 * n + 1}|press|{'LRR'[n % 3]}|\n{9 * n + 3}|fb||{n % 2}\n" for n in range(12)
)
CASINO = "onset|cue|response|outcome\n" + "".join(f"{n}|{n % 3}|{n % 2 + 1}|{n // 6}\n" for n in range(12))


def write_feedback(root, *people):
    for person, labels in enumerate(people, 1):
        rows = "".join(f"{n + person}|{'abb'[n % 3]}|{labels[n % len(labels)]}\n" for n in range(12))
        write(root, FILE.replace("01", f"0{person}"), tsv(f"onset|choice|fb\n{rows}"))


@pytest.mark.parametrize(
    ("roles", "constant"),
    [
        ('choice = "key"\noutcome = "if(kind == \'fb\' & reward == 1, 1, -1)"', "-1"),
        ("cue = 'kind'\noutcome = 'reward'\nchoice = \"if(missing(key), 'nogo', 'go')\"", "'nogo'"),
    ],
)
def test_what_is_constant_in_the_whole_study_is_refused(tmp_path, roles, constant):
    with pytest.raises(InputError, match=rf"is {constant} on all 12 answered trials.*only\(\) or count\(\)"):
        read(tmp_path, START + roles, LONG)


def test_no_go_in_trials_of_several_rows(tmp_path):
    roles = "cue = 'kind'\noutcome = 'reward'\nchoice = \"if(count(!missing(key)) > 0, 'go', 'nogo')\""
    assert cells(read(tmp_path, START + roles, LONG.replace("L", "")).trials["choice"]) == ["nogo", "go", "go"] * 4


@pytest.mark.parametrize(
    ("study", "others"),
    [
        ("[trials]\noutcome = \"fb == 'win'\"", [["won", "lost"]] * 2),
        ("[columns]\noutcome = \"if(fb == 'win', 1, if(fb == 'lose', -1, 0))\"", [["won", "lose"]]),
    ],
)
def test_a_participant_with_other_labels_is_refused(tmp_path, study, others):
    write_feedback(tmp_path, ["win", "lose"], *others)
    with pytest.raises(InputError, match=r"sub-02_task-x_events.tsv, row 2: .* sub-02 never has it, but has 'won'"):
        read(tmp_path, study)


def test_spellings_that_are_provided_for_pass_and_a_constant_participant_is_flagged(tmp_path):
    write_feedback(tmp_path, ["win", "lose"], ["won", "lost"], ["lose"])
    found = read(tmp_path, "[trials]\noutcome = \"one_of(fb, 'win', 'won')\"")
    assert [str(note) for note in found.notes if "varies" in note.text] == [
        "sub-03: The outcome never varies: it is 0."
    ]


def test_a_stray_value_on_a_first_row_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 5: reward has a value on this trial's first row, but in 11 trial"):
        read(tmp_path, START + "choice = 'key'\noutcome = 'reward'", LONG.replace("\n9|cue||", "\n9|cue||0"))


def test_excluded_rows_do_not_act_on_others(tmp_path):
    study = """
        rows.keep = "kind == 't'"
        exclude.rows = { sub-01 = [4, 6] }
        events.outcome = "1"
        [columns]
        label = "latest(label, kind == 'header')"
        headers = "running(kind == 'header')"
        games = "running(changes(game))"
        before = "previous(outcome)"
        after = "next(outcome)"
    """
    events = """
        kind   | label | game | choice | outcome
        header | gain  | 1    |        |
        t      |       | 1    | a      | 1
        header | loss  | 1    |        | 9
        t      |       | 1    | b      | 2
        t      |       | 2    | a      | 3
        t      |       | 2    | b      | 4
    """
    found = read(tmp_path, study, events)
    assert cells(found.column("label", numeric=False)) == ["gain"] * 3
    columns = [cells(found.column(name, numeric=True)) for name in ("headers", "games", "before", "after")]
    assert columns == [[1, 1, 1], [1, 1, 2], [None, 1, 2], [2, 4, None]]


def test_an_excluded_first_row_still_takes_its_trial_with_it(tmp_path):
    events = "onset|trial|choice|outcome\n1|1|a|\n2|1||1\n3|2|b|\n4|2||2\n5|3|b|\n6|3||3"
    found = read(tmp_path, "rows.start = 'changes(trial)'\nexclude.rows = { sub-01 = [4] }", events)
    assert cells(found.trials["outcome"]) == [1, 3]


def test_buttons_are_not_taken_for_pavlovian_responses(tmp_path):
    with pytest.raises(InputError, match="response has only 2 different values"):
        read(tmp_path, "", CASINO)
    assert tomllib.loads(draft_study(tmp_path, None))["trials"] == {"outcome": "outcome"}
    assert read(tmp_path, "[trials]\ncue = 'cue'\nresponse = 'response'").model.pavlovian


def test_choices_per_cue(tmp_path):
    with pytest.raises(InputError, match=r"Use go and nogo.*Choices per cue"):
        read(tmp_path, "[trials]\ncue = 'cue'\nchoice = 'response'", CASINO)
    study = """[trials]\nchoice = "join(cue, '_', response)"\noptions = ["join(cue, '_1')", "join(cue, '_2')"]"""
    assert cells(read(tmp_path, study).trials[["choice", "option_1", "option_2"]])[1] == ["1_2", "1_1", "1_2"]


def test_the_kind_of_file_can_be_chosen_and_the_dry_run_counts_everyone(tmp_path):
    root = tmp_path / "bids"
    for person in ("sub-1", "sub-2", "sub-3"):
        write(root, f"{person}/eeg/{person}_task-x_events.tsv", tsv("onset|value\n1|S 51"))
    for person in ("sub-1", "sub-2"):
        write(root, f"{person}/beh/{person}_task-x_beh.tsv", tsv("choice|outcome\na|1\nb|0"))
    draft = draft_study(root, None)
    assert '# files = "beh/*_beh.tsv"' in draft
    assert "choice: 'a' (1), 'b' (1)" in draft
    write(root, "code/bidsrl.toml", 'rows.files = "beh/*_beh.tsv"')
    result = bidsrl_cli(root, tmp_path / "out", "participant", "--dry-run", "--participant-label", "1")
    assert result.code == 0, result.text
    assert "sub-2 1 2 0 0 0.5" in " ".join(result.text.split())
    assert "so it was not read: sub-3_task-x" in " ".join(result.text.split())
    with pytest.raises(InputError, match="the task has none"):
        find_runs(root, None, files="func/*_events.tsv")


def test_the_draft_starts_a_trial_at_the_first_stimulus_after_feedback(tmp_path):
    rows = [row for ask in ("Choose", "Match") * 2 for row in (f"Instr: {ask}", "Imperative Stimulus", "Left", "FB: 0")]
    write(tmp_path, FILE, tsv("onset|trial_type\n" + "\n".join(f"{n}|{row}" for n, row in enumerate(rows))))
    assert "contains(`trial_type`, 'Instr')" in draft_study(tmp_path, None)
