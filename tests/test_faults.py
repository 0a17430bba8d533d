"""Whatever stops a run, the next gives the results of a clean one; and it does no work twice."""

import errno
import gzip
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from support import bidsrl_cli, contents, edit_text, edit_tsv, only, read_json

import bidsrl
from bidsrl.inputs.images import open_image, read_volume
from bidsrl.outputs import writing

KILLED_AT = """
import itertools, os, signal, sys
from bids_app.cli import main
renames, replace = itertools.count(1), os.replace
def replace_or_die(*paths):
    if next(renames) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*paths)
os.replace = replace_or_die
main(sys.argv[2:])
"""
OTHER_SETTINGS = '[glm.main]\nsmoothing = 3\nmodulators = { cue = "value" }\n[group]'


def run_both(study, out):
    results = [bidsrl_cli(study, out, level) for level in ("participant", "group")]
    assert [result.code for result in results] == [0, 0], results


def written(root):
    """Each file's identity, which an atomic write changes."""
    return {file.relative_to(root).as_posix(): file.stat().st_ino for file in root.glob("**/*.*") if file.is_file()}


def rewritten(root, before):
    return [name for name, now in written(root).items() if before.get(name) != now and name[0] not in ".d"]


def test_killed_runs_with_other_settings_leave_no_trace(study, results):
    clean, file = contents(results), study / "code/bidsrl.toml"
    original = file.read_text()
    for settings, level, rename in (
        (original.replace('["caps"]', '["age"]'), "group", 40),
        (original.replace("[group]", OTHER_SETTINGS), "participant", 45),
    ):
        file.write_text(settings)
        command = [sys.executable, "-c", KILLED_AT, str(rename), study, results, level, "--nprocs", "1"]
        assert subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL
    left = set(contents(results)) - set(clean)
    assert all(any(part in name for name in left) for part in (".tmp", "effect-age", "contrast-value"))
    file.write_text(original)
    assert "results of sub-01 are missing" in bidsrl_cli(study, results, "group").text
    run_both(study, results)
    assert {name: own for name, own in contents(results).items() if "fits/" not in name} == {
        name: own for name, own in clean.items() if "fits/" not in name
    }


@pytest.mark.parametrize("room", [3, 30, 90])
def test_a_full_disk_says_so_and_loses_nothing(study, results, monkeypatch, room):
    clean, write, writes = contents(results), Path.write_bytes, iter(range(10_000))

    def filling(file, content):
        if next(writes) < room:
            return write(file, content)
        write(file, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device", str(file))

    for record in results.glob("logs/sub-02_*"):
        record.unlink()
    with monkeypatch.context() as patched:
        patched.setattr(Path, "write_bytes", filling)
        result = bidsrl_cli(study, results, "participant")
    assert (result.code, "No space left on device" in result.text) == (74, True)
    assert bidsrl_cli(study, results, "participant").code == 0
    assert contents(results) == clean


def test_a_draft_that_another_job_sweeps_away_is_written_again(tmp_path, monkeypatch):
    replace, sweeps = Path.replace, [tmp_path]

    def after_a_sweep(draft, file):
        while sweeps:
            writing.sweep(sweeps.pop(), ".")
        return replace(draft, file)

    monkeypatch.setattr(Path, "replace", after_a_sweep)
    (tmp_path / ".mine.tmp").write_text("mine")
    writing.write_bytes(tmp_path / "file", b"whole")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"file": "whole", ".mine.tmp": "mine"}


def test_each_change_reruns_only_what_rests_on_it(study, results, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("nothing needs the network"))
    before = written(results)
    run_both(study, results)
    assert rewritten(results, before) == []

    edit_text(study / "code/bidsrl.toml", "caps ~ volume", "caps ~ age + volume")
    run_both(study, results)
    changed = rewritten(results, before)
    assert "group/regressions.tsv" in changed
    assert [name for name in changed if "sub-" in name or "statmap" in name or "comparison.tsv" in name] == []

    # An onset changes one participant's maps and so the group's, and not the fit.
    before = written(results)
    edit_tsv(
        only(study, "sub-04/func/*run-1_events.tsv"), lambda table: table.eval("outcome_onset = outcome_onset + 1")
    )
    assert "results of sub-04 are missing" in bidsrl_cli(study, results, "group").text
    run_both(study, results)
    changed = rewritten(results, before)
    assert {name[:6] for name in changed if "statmap" in name} == {"sub-04", "group/"}
    assert not [name for name in changed if name.startswith("fits/")]

    only(results, "group/*cueOnset_effect-caps_stat-t_*.gz").write_bytes(b"cut short")
    before = written(results)
    run_both(study, results)
    assert {name.split("contrast-")[1][:20] for name in rewritten(results, before) if "statmap" in name} == {
        "cueOnset_effect-caps"
    }


def test_a_changed_choice_refits_and_the_group_refuses_the_old_maps(study, results):
    def other_outcome(table):
        return table.assign(outcome=table["outcome"].mask(table.index == 0, table["outcome"] + 1))

    edit_tsv(only(study, "sub-04/func/*run-1_events.tsv"), other_outcome)
    assert "no fit of rw to these trials" in bidsrl_cli(study, results, "group").text
    assert bidsrl_cli(study, results, "participant", "--participant-label", "04").code == 0
    assert [file.name for file in results.glob("group/*.tsv") if file.stem not in ("parameters", "population")] == []
    assert not (results / "group.html").exists()
    assert "results of sub-01, sub-02, sub-03, sub-05" in bidsrl_cli(study, results, "group").text


@pytest.mark.parametrize("keep", [100, 20_000], ids=["in the header", "in the data"])
def test_a_failure_is_recorded_until_it_is_put_right(study, results, keep):
    clean, bold = contents(results, "sub-02*/**/*"), only(study, "derivatives/fmriprep/sub-02/func/*run-2*bold.nii.gz")
    whole, changed = bold.read_bytes(), bold.stat().st_mtime
    bold.write_bytes(whole[:keep])
    (results / "sub-03.html").unlink()
    assert bidsrl_cli(study, results, "participant").code == 65
    assert (results / "sub-03.html").exists()
    assert bold.name in read_json(results / "logs/sub-02_failure.json")["notes"][0]["text"]
    assert bold.name in (results / "sub-02.html").read_text()
    assert not list(results.glob("sub-02/func/*statmap*"))
    assert bidsrl_cli(study, results, "group").code in (65, 66)

    bold.write_bytes(whole)
    os.utime(bold, (changed, changed))
    assert bidsrl_cli(study, results, "participant").code == 0
    assert contents(results, "sub-02*/**/*") == clean
    assert not (results / "logs/sub-02_failure.json").exists()


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("dim", [4, 30_000, 30_000, 30_000, 10, 1, 1, 1], "the limit is 512³"),
        ("dim", [4, 500, 500, 500, 30_000, 1, 1, 1], "too short for what its header says"),
        ("dim", [4, 4, 4, 4, -5, 1, 1, 1], "-5 volumes"),
        ("vox_offset", 2e9, "over 16 MB long"),
        ("datatype", 32, "complex64"),
        ("srow_x", [np.nan] * 4, "does not place its voxels"),
    ],
)
def test_a_lying_header_is_refused_unread(tmp_path, field, value, message):
    image = nibabel.Nifti1Image(np.zeros((4, 4, 4, 3), np.float32), np.eye(4))
    header = nibabel.Nifti1Header(image.to_bytes()[:348])
    header[field] = value
    # A few kilobytes that inflate to megabytes.
    (file := tmp_path / "bold.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2**22)))
    with pytest.raises(bidsrl.InputError, match=message):
        open_image(file)


def test_any_damage_to_a_header_is_read_or_refused(tmp_path):
    random, file, refused = np.random.default_rng(0), tmp_path / "mask.nii", 0
    whole = nibabel.Nifti1Image(np.ones((4, 4, 4), np.int16), np.eye(4)).to_bytes()
    for _ in range(400):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(352, size=6)] = random.integers(256, size=6)
        file.write_bytes(damaged.tobytes())
        try:
            assert read_volume(file)[0].ndim == 3
        except bidsrl.InputError:
            refused += 1
    assert 40 < refused < 360
