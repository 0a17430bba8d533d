"""Four public datasets. The expected values are those of their SOURCE.md, whose rows do not count the header."""

import tomllib

import pytest
from support import REPOSITORY, bidsrl_cli
from support_events import FILE, cells, tsv, write

from bidsrl import InputError
from bidsrl.inputs.layout import find_runs, without_excluded
from bidsrl.inputs.study_file import read_study
from bidsrl.inputs.trials import read_trials
from bidsrl.pipeline.draft import draft_study
from bidsrl.study import Study


def example(name):
    return REPOSITORY / "examples" / name / "bidsrl.toml"


def trials_of(real_data, name, study=None):
    study = study or read_study(example(name))
    runs, _ = without_excluded(find_runs(real_data / "layouts" / name, study.task)[1], study.exclude, None)
    return read_trials(runs, study, None, timed=True).trials


def test_ds003474(real_data):
    trials = trials_of(real_data, "ds003474")
    outcomes = trials.groupby("participant_id")["outcome"]
    assert outcomes.size().tolist() == [120, 60, 360, 360, 355, 120]
    assert (outcomes.size() - outcomes.count()).tolist() == [0, 0, 1, 2, 1, 2]
    own = trials.query("participant_id == 'sub-005'").reset_index()
    assert (own.index[own["missed"]] + 1).tolist() == [110]
    assert cells(own[["option_1", "option_2", "choice", "outcome"]][:5]) == [
        [*letters, 0] for letters in ("BAA", "DCD", "EFF", "FEE", "CDC")
    ]


def test_ds000222(real_data):
    trials = trials_of(real_data, "ds000222")
    assert trials.groupby("participant_id")["missed"].sum().tolist() == [0, 6, 10, 1, 3, 15]
    own = trials.query("participant_id == 'sub-3108'")
    assert (len(own), (own["row"][own["missed"]] - 1).tolist()) == (128, [30, 33, 78, 79, 87, 94])
    assert cells(own[["choice", "outcome"]][:5]) == [["1", won] for won in (1, 1, 1, 0, 1)]


def test_ds002738(real_data):
    trials = trials_of(real_data, "ds002738")
    assert trials.query("participant_id == 'sub-301'").groupby("run").size().tolist() == [46, 50]
    own = trials.query("run == 'sub-301_task-reward_run-2'")
    assert (own["row"][own["missed"]] - 1).tolist() == [1, 41, 42]
    assert cells(own[["cue", "choice", "outcome"]][:5]) == [
        ["9", None, -0.5],
        ["14", "nogo", 0],
        ["1", "go", 0.21],
        ["16", "nogo", 0],
        ["3", "go", 0.25],
    ]
    assert trials.query("run == 'sub-310_task-reward_run-1'")["row"].tolist() == list(range(2, 48))


def test_ds002738s_damage_is_named_all_at_once(real_data):
    settings = tomllib.loads(example("ds002738").read_text())
    del settings["exclude"], settings["rows"]["order"]
    settings["trials"]["response_time"] = "response_time"
    with pytest.raises(InputError) as raised:
        trials_of(real_data, "ds002738", Study.model_validate(settings))
    found = {(problem.file.name[4:7], problem.file.name[-12], problem.row - 1) for problem in raised.value.problems}
    assert found == {
        ("310", "1", 27),
        *(("310", run, row) for run in "23" for row in (48, 49, 50)),
        ("310", "3", 1),
        ("311", "1", 12),
        *(("330", "2", row) for row in (41, 42, 43)),
    }
    assert "(10 rows are like this.)" in str(raised.value)
    assert "same onsets, answers and outcomes as sub-310_task-reward_run-2" in str(raised.value)


def test_ds001242(real_data):
    own = trials_of(real_data, "ds001242").query("participant_id == 'sub-01'")
    assert own.groupby(["cue", "outcome"]).size().to_dict() == {("CS+", 0): 12, ("CS+", 1): 12, ("CS-", 0): 12}
    assert not own["missed"].any()
    assert cells(own[["cue", "outcome"]][:5]) == [["CS-", 0], ["CS+", 1], ["CS+", 1], ["CS+", 0], ["CS+", 0]]


@pytest.mark.parametrize(
    ("name", "code", "line"),
    [("ds000222", 0, "sub-3108 1 128 6 0"), ("ds001242", 65, "3 11.65 12.36 CS+ 1 False")],
)
def test_a_dry_run_shows_the_trials_even_if_they_cannot_be_fitted(real_data, tmp_path, name, code, line):
    result = bidsrl_cli(real_data / "layouts" / name, tmp_path, "participant", "--dry-run", "--study", example(name))
    assert (result.code, line in " ".join(result.text.split())) == (code, True), result.text


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("ds003474", ["'Train Stim: D C' (230)", "# start = ", "BDI: ", 'covariates = ["sex", "age"]']),
        ("ds000222", ["perhaps: chose_old, condchosen"]),
        ("ds002738", ["reward (in 13 of 19 files)", "'0..jpg2259'", "misses = -0.50"]),
        ("ds001242", ["'PhysicalShockOnset' (72)"]),
    ],
)
def test_drafts_are_valid_and_guess_no_choice(real_data, name, phrases):
    draft = draft_study(real_data / "layouts" / name, None)
    assert Study.model_validate(tomllib.loads(draft)).trials.choice is None
    text = " ".join(draft.replace("\n#  ", "").split())
    assert [phrase for phrase in [*phrases, "TODO: could not tell choice"] if phrase not in text] == []


def test_the_draft_of_a_tidy_dataset_works_as_it_is(small_study, tmp_path):
    (study := tmp_path / "draft.toml").write_text(bidsrl_cli("init", small_study).text)
    assert read_study(study).trials.options == ["option_1", "option_2"]
    result = bidsrl_cli(small_study, tmp_path / "out", "participant", "--dry-run", "--study", study)
    assert result.code == 0
    assert "run-2_events.tsv\n  sub-08_task-learning_run-2_space-" in result.text


def test_a_datasets_text_cannot_add_settings_to_its_draft(tmp_path):
    nasty = '"x""\n[model]\nname = \'hybrid\'\x7f\x00\u2028\\"'
    write(tmp_path, FILE, f'onset\ttrial_type\t{nasty[:-1]} reward"\n1\t{nasty}\t{nasty}\n2\tb\tc\n')
    draft = draft_study(tmp_path, None)
    assert "hybrid" in draft
    assert {key: value for key, value in tomllib.loads(draft).items() if value} == {"task": "x"}


def test_a_run_with_no_study_file_prints_the_draft(tmp_path):
    write(tmp_path / "bids", FILE, tsv("onset|picked|points\n1|a|1"))
    result = bidsrl_cli(tmp_path / "bids", tmp_path / "out", "participant")
    assert result.code == 65
    assert draft_study(tmp_path / "bids", None) in result.text
    assert "There is no column 'choice'" in result.text
