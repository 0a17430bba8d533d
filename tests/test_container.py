"""What a container needs of bidsrl. `.ci/check-container` tests the image itself."""

import json
import os
import re
import subprocess
import sys

import pytest
from support import REPOSITORY, bidsrl_cli, contents

from bids_app.arguments import parse
from bidsrl.core import machine
from bidsrl.core.options import Options

DESCRIPTOR = REPOSITORY / "bids_app/descriptor.json"


def test_the_committed_descriptor_is_current():
    printed = subprocess.check_output([sys.executable, "-m", "bids_app", "--bids-exec-spec"], text=True)
    assert DESCRIPTOR.read_text() == printed, "Run: bidsrl --bids-exec-spec > bids_app/descriptor.json"


def test_the_descriptors_command_line_sets_every_option():
    descriptor = json.loads(DESCRIPTOR.read_text())
    inputs = {entry["value-key"]: entry for entry in descriptor["inputs"]}
    given = set()
    for rival in ("Scheduler", "Cluster"):
        arguments = []
        for entry in map(inputs.get, descriptor["command-line"].split()[1:]):
            if entry["id"] not in ("Help", "ToolVersion", "BidsExecSpec", rival):
                values = [] if entry["type"] == "Flag" else entry.get("value-choices", ["7"])[:1]
                arguments += filter(None, [entry.get("command-line-flag"), *values])
        given |= {name for name, value in vars(Options(**parse(arguments)[1])).items() if value}
    assert given == set(Options.__dataclass_fields__)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scheduler", "x", "--cluster", "slurm"], "not both"),
        (["--scheduler", ""], "is empty"),
        (["--mem_mb", "8G"], "must be a whole number from 1"),
        (["--cluster", "pbs"], "slurm"),
    ],
)
def test_bad_resources_are_refused(arguments, message):
    result = bidsrl_cli("bids", "out", "participant", *arguments)
    assert result.code == 64
    assert message in result.text


def test_a_local_run_needs_neither_a_writable_home_nor_dask(small_study, small_results, tmp_path):
    # Permissions do not bind root, but nobody can make a folder within a file.
    (home := tmp_path / "home").touch()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL", "JAX_"))}
    environment |= {"HOME": str(home), "TMPDIR": str(elsewhere), "PYTHONPATH": str(REPOSITORY)}
    command = [sys.executable, "-X", "importtime", "-m", "bids_app", small_study, tmp_path / "out", "participant"]
    before = contents(small_study)
    result = subprocess.run(
        [*command, "--participant-label", "01"], env=environment, cwd=elsewhere, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-2000:]
    assert not re.search(r"\| +(dask|distributed)$", result.stderr, re.MULTILINE)
    assert "MPLCONFIGDIR" not in result.stderr
    for pattern in ("sub-01.html", "sub-01/**/*"):
        assert contents(tmp_path / "out", pattern) == contents(small_results, pattern) != {}
    assert (list(elsewhere.iterdir()), contents(small_study)) == ([], before)


def test_a_user_with_no_home_has_no_cache(tmp_path, monkeypatch):
    pwd = pytest.importorskip("pwd")
    unknown = max(user.pw_uid for user in pwd.getpwall()) + 1
    monkeypatch.setattr(os, "getuid", lambda: unknown)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    assert machine.cache_folder("jax") is None
    assert not list(tmp_path.iterdir())
