import numpy as np
import pandas as pd
import pytest
from support_events import write

from bidsrl import InputError
from bidsrl.inputs.confounds import MOTION, read_confounds
from bidsrl.inputs.layout import find_runs
from bidsrl.inputs.phenotype import join, read_phenotype
from bidsrl.inputs.trials import read_behaviour
from bidsrl.study import Study

EVENTS = (
    "onset\tduration\tcondition\tchoice\toutcome\n"
    "1.5\t1\tloss\t1\t-0.25\n7.25\t1\tloss\tn/a\tn/a\n12\t1\tloss\t2\t-0.75\n20\t1\tgain\t1\t0.5\n"
)
SAVED_AS = {
    "commas": lambda text: text.replace("\t", ","),
    "decimal commas": lambda text: text.replace("\t", ";").replace(".", ","),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "padding": lambda text: text.replace("\t", " \t  "),
    "quotes": lambda text: '"' + text.replace("\t", '"\t"').replace("\n", '"\n"')[:-1],
    "title and empty rows": lambda text: "Study 1, pilot\n\n" + text.replace("\n12", "\n\t\t\t\t\n\n12"),
    "header case": lambda text: text.replace("choice", "Choice").replace("onset", "ONSET"),
    "value case": lambda text: text.replace("loss\t2", "Loss\t2"),
    "a full stop": lambda text: text.replace("loss\t2", "loss.\t2"),
    "other missing marks": lambda text: text.replace("n/a\tn/a", "NaN\t"),
    "whole numbers as floats": lambda text: text.replace("\t2\t", "\t2.0\t"),
    "trailing separators": lambda text: text.replace("\n", "\t\n"),
    "unsorted": lambda text: "".join(np.array(text.splitlines(keepends=True))[[0, 4, 2, 1, 3]]),
}


def behaviour(root, text, **study):
    write(root, "sub-01/func/sub-01_task-x_events.tsv", text)
    return read_behaviour(find_runs(root, None)[1], Study.model_validate(study), None, timed=True)


@pytest.mark.parametrize("form", SAVED_AS)
def test_events_as_people_save_them(tmp_path, form):
    expected = {
        "onset": [1.5, 7.25, 12, 20],
        "condition": ["loss", "loss", "loss", "gain"],
        "choice": ["1", None, "2", "1"],
        "outcome": [-0.25, None, -0.75, 0.5],
    }
    pd.testing.assert_frame_equal(
        behaviour(tmp_path, SAVED_AS[form](EVENTS)).trials[list(expected)], pd.DataFrame(expected)
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.75", "lose", "row 4: outcome is 'lose'"),
        ("-0.75", "inf", "row 4: outcome is 'inf'"),
        ("0.5\n", "1,250\n", "row 5: outcome is '1,250'"),
        ("\t2\t", "\t", "row 4: It has 4 cells"),
        ("\tloss\t2", '\t"loss\t2', "row 4: The row cannot be read"),
        ("12\t", "1.5\t", "row 4: An earlier trial has the same onset"),
        ("gain", "n/a", "row 5: The trial has no condition"),
        ("\t2\t", "\tTimeout\t", "row 4: The choice 'Timeout' would count as an option"),
        ("duration", "outcome", "2 columns 'outcome'"),
        ("\tchoice", "\tchoise", "Did you mean 'choise'"),
    ],
)
def test_bad_events_name_the_row_and_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as raised:
        behaviour(tmp_path, EVENTS.replace(old, new))
    assert raised.value.problems[0].file.name == "sub-01_task-x_events.tsv"


def test_recoding_must_cover_every_value(tmp_path):
    def recoded(recode):
        return behaviour(tmp_path, EVENTS, columns={"choice": {"from": "choice", "recode": recode}}).trials["choice"]

    assert recoded({"1": "left", "2": "n/a"}).fillna("missed").tolist() == ["left", "missed", "missed", "left"]
    with pytest.raises(InputError, match="row 4: choice is '2'"):
        recoded({"1": "left"})


@pytest.mark.parametrize(("precedes", "expected"), [(False, [np.nan, 0.2]), (True, [0.9, 0.2])])
def test_responses_on_reinforced_trials(tmp_path, precedes, expected):
    found = behaviour(
        tmp_path,
        "onset\tcue\tresponse\toutcome\n0\tA\t0.9\t1\n9\tB\t0.2\t0\n",
        trials={"response_precedes_outcome": precedes},
    )
    assert found.model.name == "pavlovian_rw"
    np.testing.assert_array_equal(found.trials["response"], expected)


def test_runs_are_in_numerical_order_wherever_the_dataset_lies(tmp_path):
    root = tmp_path / "sub-9/task-other_run-5"
    for run in (10, 2, 1):
        write(root, f"sub-1/func/sub-1_task-x_run-{run}_events.tsv", EVENTS)
    write(root, "sub-1/func/._sub-1_task-x_run-3_events.tsv", "")
    write(root, "derivatives/old/sub-1/func/sub-1_task-x_run-4_events.tsv", "")
    task, runs, notes = find_runs(root, None)
    assert (task, [run.name for run in runs], notes) == ("x", [f"sub-1_task-x_run-{run}" for run in (1, 2, 10)], [])


def test_an_order_that_no_run_number_gives_is_stated(tmp_path):
    for direction in ("PA", "AP"):
        write(tmp_path, f"sub-1/func/sub-1_task-x_dir-{direction}_events.tsv", EVENTS)
    assert "in this order: sub-1_task-x_dir-AP, sub-1_task-x_dir-PA" in find_runs(tmp_path, None)[2][0].text


@pytest.mark.parametrize(
    ("version", "rows", "mean_displacement", "unsteady"),
    [("v1_ds002790", 160, 0.1069, 0), ("v23.1_ds005639", 192, 0.0124, 2), ("v24.1_ds005625", 120, 0.1344, 0)],
)
def test_real_confounds(real_data, version, rows, mean_displacement, unsteady):
    (file,) = (real_data / "fmriprep" / version).glob("*confounds*.tsv")
    found = read_confounds(file, [*MOTION, "dvars"], rows)
    assert np.nanmean(found.displacement) == pytest.approx(mean_displacement, abs=5e-5)
    assert found.unsteady.sum() == unsteady
    assert found.columns.notna().all(axis=None)


PEOPLE = ["sub-01", "sub-02", "sub-10"]


def measures(root, *texts):
    files = [write(root, f"table{number}.tsv", text) for number, text in enumerate(texts)]
    return join([read_phenotype(file, dict.fromkeys(PEOPLE, ()), ["caps", "sex"]) for file in files], PEOPLE)[0]


def test_measures_are_joined_on_id_however_it_is_typed(tmp_path):
    first = "Participant ID,CAPS,sex\n10,30,M\n99,1,x\n2,,m\nSUB-01,10,m\n"
    table = measures(tmp_path, first, "participant_id\tcaps\nsub-02\t20\nsub-10\t30.0\n")
    assert table.to_dict("list") == {"caps": [10, 20, 30], "sex": ["m", "m", "m"]}


def test_a_score_per_session_gets_a_column_per_session(tmp_path):
    table = measures(tmp_path, "participant_id\tsession_id\tcaps\nsub-01\tses-pre\t50\nsub-01\tses-post\t20\n")
    assert table.loc["sub-01"].to_dict() == {"caps_ses_post": 20, "caps_ses_pre": 50}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["sub-01\t10\nsub-02\t2O\nsub-10\t30"], "row 3: caps is '2O'"),
        (["sub-01\t10\nsub-01\t11"], "row 3: sub-01 already has a different row"),
        (["sub-01\t10", "sub-01\t11"], "caps of sub-01 is 11.0 here, but 10.0 in"),
        (["P1\t10"], "No participant_id here is a participant"),
    ],
)
def test_doubtful_measures_are_refused(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        measures(tmp_path, *(f"participant_id\tcaps\n{text}\n" for text in texts))


def test_sessions_are_matched_however_they_are_typed(tmp_path):
    file = write(tmp_path, "caps.csv", "participant_id,Session,caps\nsub-01,1,50\nsub-02,ses-2,20\n")
    table = read_phenotype(file, dict.fromkeys(PEOPLE, ("01",)) | {"sub-10": ("02",)}, ["caps"]).table
    assert sorted(table) == ["caps_ses_01", "caps_ses_02"]


def test_scores_of_different_sessions_are_not_pooled(tmp_path):
    table = measures(tmp_path, "participant_id\tsession_id\tcaps\nsub-01\tses-pre\t50\nsub-02\tses-post\t20\n")
    assert sorted(table) == ["caps_ses_post", "caps_ses_pre"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onset\toption_1\toption_2\tchoice\toutcome\n1\ta\tb\ta\t1\n2\tA\tb\tb\t0\n", "row 3: 'A' is also spelled"),
        ("onset\tcue\tresponse\toutcome\n1\ta\t0.5\t1\n2\tb\t0.1\t-1\n", "row 3: The outcome is -1"),
        ("onset\tcue\tresponse\toutcome\tstage\n1\ta\t0.5\t1\tlate\n", "row 2: The stage is 'late'"),
    ],
)
def test_labels_that_would_change_the_task_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        behaviour(tmp_path, text)


def test_stray_files_of_trials_are_never_taken_for_runs(tmp_path):
    for name in (
        "func/sub-1_task-x_run-1_events.tsv",
        "func/sub-1_task-x_run-2_events.csv",
        "beh/sub-1_task-x_practice_beh.tsv",
    ):
        write(tmp_path, f"sub-1/{name}", EVENTS)
    _, runs, notes = find_runs(tmp_path, None)
    assert (len(runs), ["was not read" in note.text for note in notes]) == (1, [True, True])
    write(tmp_path, "sub-1/beh/sub-1_task-x_beh.tsv", EVENTS)
    with pytest.raises(InputError, match="also covers sub-1_task-x_run-1"):
        find_runs(tmp_path, None)
