"""Against stand-ins for Slurm's commands. `.ci/check-slurm` uses the real ones."""

import json
import os
import subprocess
from pathlib import Path

import dask
import pytest
from support import REPOSITORY, bidsrl_cli
from toy_jobs import make, perform

from bidsrl.core.options import Options
from bidsrl.core.problems import InputError
from bidsrl.pipeline import slurm
from bidsrl.pipeline.execution import run_jobs

# A job is a process group, and its ID the group's.
COMMANDS = {
    "sbatch": 'cp "$2" "$QUEUE/$$.sh"; printf %s "$1" >"$QUEUE/argument"\n'
    'set -m; bash "$QUEUE/$$.sh" &>/dev/null & echo $! | tee -a "$QUEUE/ids"',
    "squeue": 'for id in $(<"$QUEUE/ids"); do ps -o stat= -p $id | grep -qv Z && echo $id; done; true',
    "scancel": 'echo "$@" >"$QUEUE/cancelled"; for id; do kill -9 -- -$id; done',
}


def configured(**settings):
    return dask.config.set({f"jobqueue.slurm.{key}": value for key, value in settings.items()})


@pytest.fixture
def queue(tmp_path, monkeypatch):
    (queue := tmp_path / "queue").mkdir()
    for name, script in COMMANDS.items():
        (queue / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (queue / name).chmod(0o755)
    monkeypatch.setenv("QUEUE", str(queue))
    monkeypatch.setenv("PATH", str(queue), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [REPOSITORY, REPOSITORY / "tests"])))
    monkeypatch.setattr(slurm, "SECONDS_BETWEEN_QUERIES", 0.2)
    loopback = {"scheduler-options": {"host": "127.0.0.1"}, "worker-extra-args": ["--host", "127.0.0.1", "--no-nanny"]}
    with configured(**loopback):
        yield queue


def run(out, jobs):
    out.mkdir()
    options = Options(out.parent, out, cluster="slurm", nprocs=1)
    return [result() for result in run_jobs(perform, jobs, options, megabytes=400)]


@pytest.mark.parametrize(
    ("jobs", "limits", "settings", "threaded", "expected"),
    [
        (1000, {}, {}, False, (16, 1, 1, 1500)),
        (3, {}, {}, False, (3, 1, 1, 1500)),
        (1000, {"nprocs": 200}, {}, False, (200, 1, 1, 1500)),
        (1000, {"nprocs": 200, "mem_mb": 16_000}, {}, False, (10, 1, 1, 1500)),
        (1000, {"mem_mb": 1200}, {}, False, (1, 1, 1, 1200)),
        (1000, {"nprocs": 100}, {"cores": 32, "memory": "64GiB"}, False, (3, 32, 32, 65536)),
        (1000, {"nprocs": 4}, {"cores": 32}, False, (1, 4, 4, 6000)),
        (1000, {}, {"cores": 8, "memory": "4GiB"}, False, (4, 4, 4, 4096)),
        (20, {}, {"cores": 8}, True, (2, 8, 1, 1500)),
    ],
)
def test_what_is_asked_of_slurm(jobs, limits, settings, threaded, expected):
    with configured(**settings):
        assert slurm.size_request(jobs, Options(Path(), Path(), **limits), 1000, threaded) == expected


def test_too_little_configured_memory_is_refused():
    with configured(memory="900MiB"), pytest.raises(InputError, match="1000 MB, and Slurm would be asked for 900"):
        slurm.size_request(5, Options(Path(), Path()), 1000, False)


def test_a_job_that_ends_is_replaced_and_the_last_is_cancelled(queue, tmp_path):
    jobs, out = make(tmp_path, "quick", "dies_once", "quick"), tmp_path / "it's $(hostile)"
    with configured(queue="short", account="lab", walltime="02:00:00"):
        assert sorted(result["job"] for result in run(out, jobs)) == sorted(jobs)
    _, last = (queue / "ids").read_text().split()
    assert (queue / "cancelled").read_text().split() == [last]
    script = next(queue.glob("*.sh")).read_text()
    for directive in ("-p short", "-A lab", "-t 02:00:00", "--cpus-per-task=1", "--mem=600M"):
        assert f"#SBATCH {directive}\n" in script
    assert "hostile" not in script
    assert (queue / "argument").read_text() == f"--chdir={out}/logs/slurm"


def test_workers_that_never_start_are_not_waited_for(queue, tmp_path):
    with configured(python="false"), pytest.raises(InputError, match="end without finishing any work"):
        run(tmp_path / "out", make(tmp_path, "quick"))
    assert len((queue / "ids").read_text().split()) == 1


def test_jobs_are_not_replaced_for_ever(queue, tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "MOST_SETBACKS", 0)
    with pytest.raises(InputError, match="end without finishing any work"):
        run(tmp_path / "out", make(tmp_path, "dies"))
    assert len((queue / "ids").read_text().split()) == 2


def test_required_encryption_is_used(queue, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    roles = {role: {"key": str(key), "cert": str(certificate)} for role in ("scheduler", "worker", "client")}
    comm = {"require-encryption": True, "tls": roles | {"ca-file": str(certificate)}}
    (file := tmp_path / "dask.json").write_text(json.dumps({"distributed": {"comm": comm}}))
    monkeypatch.setenv("DASK_CONFIG", str(file))
    merged = dask.config.merge(dask.config.get("distributed.comm"), comm)
    with dask.config.set({"distributed.comm": merged}):
        assert len(run(tmp_path / "out", make(tmp_path, "quick"))) == 1
    assert " tls://127.0.0.1:" in next(queue.glob("*.sh")).read_text()


def test_a_wrong_interface_is_named(queue, tmp_path):
    with (
        configured(**{"interface": "ib99", "scheduler-options": {}}),
        pytest.raises(InputError, match=r"cannot start its scheduler: .*ib99"),
    ):
        run(tmp_path / "out", make(tmp_path, "quick"))


def test_slurms_refusal_is_passed_on(queue, tmp_path):
    (queue / "sbatch").write_text("#!/bin/sh\necho 'sbatch: error: Invalid account' >&2; exit 1\n")
    with pytest.raises(InputError, match="Slurm refused a job: sbatch: error: Invalid account"):
        run(tmp_path / "out", make(tmp_path, "quick"))


def test_a_machine_without_slurm_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = bidsrl_cli(tmp_path, tmp_path / "out", "participant", "--cluster", "slurm")
    assert result.code == 64
    assert "needs sbatch" in result.text
