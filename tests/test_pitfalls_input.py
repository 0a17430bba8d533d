"""Finding and pairing input: the small cases that trip other tools, and fMRIPrep's layouts."""

import json
import re
import time

import nibabel
import numpy as np
import pytest
from bids import BIDSLayout
from support import bidsrl_cli
from support_events import cells, read, tsv, write

import bidsrl
from bidsrl import InputError
from bidsrl.core.options import Options
from bidsrl.inputs.inheritance import Inheritance
from bidsrl.inputs.phenotype import join, read_phenotype
from bidsrl.pipeline.plan import make_plan

EVENTS = tsv("onset|choice|outcome\n2|a|1\n14|b|0\n30|a|0")
SIDECAR = {"RepetitionTime": 2, "SliceTimingCorrected": False}
CONFOUNDS = tsv("trans_x|trans_y|trans_z|rot_x|rot_y|rot_z|framewise_displacement" + "\n0|0|0|0|0|0|0" * 20)


def func(name):
    return "/".join([*re.findall(r"(?:sub|ses)-[^_]+", name), "func", name])


def derive(folder, *paths, voxel=3, sidecar=SIDECAR):
    """A small file of the right kind under each name."""
    for path in paths:
        file = write(folder, path, json.dumps(sidecar) if path.endswith(".json") else CONFOUNDS)
        if re.search(r"(preproc(_bold)?|mask)\.nii", path):
            shape = (2, 2, 2) if "mask" in path else (2, 2, 2, 20)
            nibabel.Nifti1Image(np.ones(shape, np.float32), np.diag([voxel] * 3 + [1])).to_filename(file)


def scan(root, run, space="space-MNI", events=EVENTS, **settings):
    endings = ["desc-preproc_bold.nii.gz", "desc-preproc_bold.json", "desc-brain_mask.nii.gz"]
    names = [f"{run}_{space}_{ending}" for ending in endings] + [f"{run}_desc-confounds_timeseries.tsv"]
    derive(root / "derivatives/fmriprep", *map(func, names), **settings)
    if events:
        write(root, func(f"{run}_events.tsv"), events)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bids"


def plan(root, **options):
    return make_plan(Options(root, root.parent / "out", **options))


def scans(found):
    return [scan for own in found.imaging.scans.values() for scan in own]


def dry_run(root, *options):
    return bidsrl_cli(root, root.parent / "out", "participant", "--dry-run", *options).text


@pytest.mark.parametrize("raw_images", [True, False])
def test_the_nearest_events_file_wins_and_none_is_merged(root, raw_images):
    write(root, "task-x_events.tsv", tsv("onset|choice|outcome|mood\n1|a|1|5\n25|b|1|6"))
    write(root, "sub-2/sub-2_task-x_events.tsv", tsv("onset|choice|outcome\n26|b|2"))
    for person in "123":
        scan(root, f"sub-{person}_task-x_run-1", events=EVENTS if person == "3" else None)
        write(root, func(f"sub-{person}_task-x_run-1_{'bold.nii.gz' if raw_images else 'other.txt'}"), "")
    found = plan(root)
    assert cells(found.behaviour.trials["onset"]) == [1, 25, 26, 2, 14, 30]
    assert cells(found.behaviour.column("mood", numeric=True)) == [5, 6, None, None, None, None]
    assert [(one.run.folder, one.run.dataset) for one in scans(found)] == [(f"sub-{n}/func", root) for n in "123"]


def test_two_events_files_on_one_level_are_refused(root):
    for name in ("task-x_events.tsv", "task-x_run-1_events.tsv", func("sub-1_task-x_run-1_bold.nii.gz")):
        write(root, name, EVENTS)
    with pytest.raises(InputError, match="More than one table applies"):
        read(root)


def test_sidecars_are_inherited_as_in_pybids(root):
    image = write(root, func("sub-1_ses-a_task-x_run-1_bold.nii.gz"), "")
    sidecars = {
        "task-x_bold.json": {"A": 1, "B": 1, "C": 1},
        "task-y_bold.json": {"D": 1},
        "sub-1/sub-1_task-x_bold.json": {"B": 2, "C": 2},
        func("sub-1_ses-a_task-x_run-1_bold.json"): {"C": 3},
        func("sub-1_ses-a_task-x_run-2_bold.json"): {"A": 4},
    }
    for name, content in sidecars.items():
        write(root, name, json.dumps(content))
    assert Inheritance(root, "bold.json").merged(image) == BIDSLayout(root, validate=False).get_metadata(str(image))


def test_values_restart_with_the_session_and_carry_over_runs(root):
    names = [f"sub-1_ses-{session}_task-x_run-{run}" for session in "12" for run in "12"]
    for name in names:
        scan(root, name, events=tsv("onset|choice|outcome\n2|a|1\n30|b|0"))
    found = plan(root)
    assert [one.bold.name.partition("_space")[0] for one in scans(found)] == names
    assert len({(run.folder, run.name) for run in found.behaviour.runs.values()}) == 4
    parameters = {"learning_rate": 0.5, "inverse_temperature": 1, "initial_value": 0}
    assert bidsrl.evaluate(found.behaviour.trials, "rw", parameters)["value"][::2].tolist() == [0, 0.5, 0, 0.5]
    assert "restart with each session, and otherwise carry over from run to run" in dry_run(root)


def test_runs_are_paired_on_all_entities(root):
    for direction in ("PA", "AP"):
        scan(root, f"sub-1_task-x_dir-{direction}")
    paired = [[file.name[17:19] for file in (s.run.file, s.bold, s.mask, s.confounds_file)] for s in scans(plan(root))]
    assert paired == [["AP"] * 4, ["PA"] * 4]
    assert "in this order: sub-1_task-x_dir-AP, sub-1_task-x_dir-PA" in dry_run(root)


def test_spaces_and_resolutions_are_chosen_and_voxel_sizes_come_from_headers(root):
    for space, voxel in {"space-A_res-1": 2, "space-A_res-2": 5, "space-B_res-2": 4, "space-T1w": 3}.items():
        scan(root, "sub-1_task-x", space, voxel=voxel)
    for space, options in {None: "A:res-1, A:res-2, B:res-2", "A": "A:res-1, A:res-2"}.items():
        with pytest.raises(InputError, match=f"from: {options}\\.$"):
            plan(root, space=space)
    assert [scans(plan(root, space=space))[0].grid.affine[0, 0] for space in ("A:res-2", "B", "T1w")] == [5, 4, 3]


def test_runs_on_different_grids_fail_their_participant(root):
    for run, voxel in {"sub-1_task-x_run-1": 2, "sub-1_task-x_run-2": 3, "sub-2_task-x_run-1": 2}.items():
        scan(root, run, voxel=voxel)
    found = plan(root)
    assert (found.participants, "one resolution" in found.failures["sub-1"][0].remedy) == (["sub-2"], True)


def test_one_of_a_thousand_participants_is_planned_in_seconds(root):
    rows = "".join(f"{trial / 3}\t{'ab'[trial % 2]}\t{trial % 3}\n" for trial in range(100))
    for person in range(1, 1001):
        write(root, func(f"sub-{person}_task-x_events.tsv"), f"onset\tchoice\toutcome\n{rows}35\ta\t{person}\n")
    for person in ("1", "10"):
        scan(root, f"sub-{person}_task-x", events=None)
    start = time.process_time()
    found = plan(root, participant_label=["1"])
    assert time.process_time() - start < 5
    assert (found.participants, list(found.imaging.scans)) == (["sub-1"], ["sub-1"])
    assert len(found.behaviour.participants) == 1000


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0, 100)])
def test_the_coding_of_outcomes_is_reported(root, low, high):
    write(root, func("sub-1_task-x_events.tsv"), tsv(f"onset|choice|outcome\n1|a|{low}\n2|b|{high}\n3|b|{high}"))
    assert f"are divided by {high}.\nTrials by outcome: {low} (1), {high} (2)." in dry_run(root)


def test_missed_trials_keep_their_rows_and_someone_with_no_other_is_named(root):
    for person, missed in {"1": 0, "2": 5, "3": 8}.items():
        rows = "".join(f"\n{trial}|{'n/a' if trial < missed else 'ab'[trial % 2]}|1" for trial in range(8))
        write(root, func(f"sub-{person}_task-x_events.tsv"), tsv(f"onset|choice|outcome{rows}"))
    found = plan(root)
    signals = bidsrl.evaluate(found.behaviour.trials, "rw", {"learning_rate": 0.5, "inverse_temperature": 0})
    assert signals["onset"].tolist() == [*range(8)] * 2
    np.testing.assert_allclose(
        signals.groupby("participant_id")["log_likelihood"].sum(), np.log(0.5) * np.array([8, 3])
    )
    assert [note.participant for note in found.notes if note.excluded_from == "everything"] == ["sub-3"]


def test_shuffled_tables_with_gaps_and_strangers_are_joined_on_id(root):
    people = ["sub-1", "sub-2", "sub-10"]
    files = [
        write(root, "participants.tsv", tsv("participant_id|age\nsub-10|50\nsub-1|20\nsub-2|30")),
        write(root, "phenotype/caps.tsv", tsv("participant_id|caps\nsub-2|n/a\nsub-100|9\nsub-10|7\nsub-1|3")),
    ]
    sources = [read_phenotype(file, dict.fromkeys(people, ()), ["caps"]) for file in files]
    assert cells(join(sources, people)[0]) == [[20, 3], [30, None], [50, 7]]
    assert sources[1].strangers == ("sub-100",)


@pytest.mark.parametrize(
    ("version", "task", "space", "runs", "chosen"),
    [
        ("v1_ds002790", "stopsignal", None, 1, "space-MNI152NLin2009cAsym"),
        ("v20.2_ds000001", "balloonanalogrisktask", None, 3, "space-MNI152NLin2009cAsym_res-2"),
        ("v21.0_ds004698", "logbar", None, 6, "space-MNI152NLin2009cAsym"),
        ("v23.1_ds005639", "prf", "T1w", 5, "space-T1w"),
        ("v23.2_ds005239", "agency", None, 10, "space-T1w"),
        ("v24.1_ds005625", "restingstate", "MNI152NLin6Asym", 1, "space-MNI152NLin6Asym_res-02"),
    ],
)
def test_real_fmriprep_names(real_data, root, version, task, space, runs, chosen):
    paths = (real_data / "fmriprep" / version / "files.txt").read_text().split()
    derive(root / "derivatives/fmriprep", *paths)
    for path in paths:
        if re.search(rf"task-{task}_.*confounds.*tsv", path):
            write(root, re.sub("desc-confounds.*", "events.tsv", re.sub(r"run-(\d)_", r"run-0\1_", path)), EVENTS)
    found = scans(plan(root, space=space))
    assert len({one.bold for one in found}) == runs
    for one in found:
        run = one.confounds_file.name.partition("_desc")[0]
        assert run.replace("run-0", "run-") == one.run.name.replace("run-0", "run-")
        assert one.bold.name == f"{run}_{chosen}_desc-preproc_bold.nii.gz"
        assert one.mask.name == f"{run}_{chosen}_desc-brain_mask.nii.gz"


def test_names_from_before_fmriprep_1_2_in_an_output_folder_from_before_21(root):
    endings = ["space-MNI_preproc.nii.gz", "space-MNI_brainmask.nii.gz", "confounds.tsv", "space-T1w_preproc.nii.gz"]
    endings.append("space-MNI_variant-smoothAROMAnonaggr_preproc.nii.gz")
    derive(root.parent / "old/fmriprep", *(func(f"sub-1_task-x_bold_{ending}") for ending in endings))
    write(root, func("sub-1_task-x_events.tsv"), EVENTS)
    write(root, "task-x_bold.json", '{"RepetitionTime": 2.5}')
    found = plan(root, derivatives=root.parent / "old")
    (one,) = scans(found)
    assert [file.name.partition("bold_")[2] for file in (one.bold, one.mask, one.confounds_file)] == endings[:3]
    assert one.timing.repetition_time == 2.5
    assert any("No sidecar gives StartTime" in note.text for note in found.notes)


def test_the_combination_of_echoes_is_used(root):
    scan(root, "sub-1_task-x")
    echoes = [func(f"sub-1_task-x_echo-{echo}_desc-preproc_bold.nii.gz") for echo in "123"]
    derive(root / "derivatives/fmriprep", *echoes)
    scan(root, "sub-2_task-x_echo-1", events=None)
    write(root, func("sub-2_task-x_events.tsv"), EVENTS)
    assert [one.bold.name.partition("_desc")[0] for one in scans(plan(root))] == [
        "sub-1_task-x_space-MNI",
        "sub-2_task-x_echo-1_space-MNI",
    ]


def test_a_filter_file_chooses_images_and_never_behaviour(root):
    def filtered(query):
        return plan(root, bids_filter_file=write(root.parent, "filter.json", json.dumps(query)))

    for session in "ab":
        write(root, func(f"sub-1_ses-{session}_task-x_run-01_events.tsv"), EVENTS)
        for kind in ("raw", "nordic"):
            scan(root, f"sub-1_ses-{session}_task-x_rec-{kind}_run-01", events=None)
    assert "More than one preprocessed image" in plan(root).failures["sub-1"][0].cause
    query = {"session": "b", "reconstruction": "nordic", "run": [1], "acquisition": None, "suffix": "bold"}
    found = filtered({"t1w": {"session": "a"}, "bold": query})
    assert [one.bold.name[:29] for one in scans(found)] == ["sub-1_ses-b_task-x_rec-nordic"]
    assert len(found.behaviour.trials) == 6
    assert [note.excluded_from for note in found.notes if note.excluded_from] == [
        "the images of sub-1_ses-a_task-x_run-01"
    ]
    for wrong, message in [
        ({"bold": {"session": "c"}}, "keeps no image"),
        ({"bold": {"reconstruction": "c"}}, "keeps no image"),
        ({"bold": {"sesion": "a"}}, "Did you mean 'session'"),
        ({"session": "a"}, "Write it like"),
    ]:
        with pytest.raises(InputError, match=message):
            filtered(wrong)


def test_a_run_with_no_kept_trial_needs_no_image_and_computed_columns_reach_the_glm(root):
    scan(root, "sub-1_task-x_run-1")
    write(root, func("sub-1_task-x_run-2_events.tsv"), tsv("onset|choice\n1|a"))
    study = """
        rows = { keep = "has(outcome)" }
        columns = { late = "onset > 10" }
        trials = { response_time = "onset / 10" }
        glm.main.modulators = { outcome = ["late", "response_time"] }
    """
    write(root, "code/bidsrl.toml", study)
    found = plan(root)
    assert (len(scans(found)), found.failures) == (1, {})
    assert [column.tolist() for column in found.imaging.further.values()] == [[0, 1, 1], [0.2, 1.4, 3]]
