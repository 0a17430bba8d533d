"""Real schedulers and workers, on loopback."""

import gc
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import pytest
from distributed import Client
from support import REPOSITORY, bidsrl_cli, contents, read_json
from toy_jobs import attempts, make, overlap, perform, wait_until

from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, InputError, Problem, Problems
from bidsrl.pipeline import dask_workers
from bidsrl.pipeline.execution import run_jobs

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.workers = folder, stack, {}
        file = folder / "scheduler.json"
        self.scheduler = self.start("dask_scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = read_json(file)["address"]
        self.client = stack.enter_context(Client(self.address, set_as_default=False))

    def start(self, program, *arguments, first_on_path=REPOSITORY):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *LOOPBACK, *map(str, arguments)]
        path = os.pathsep.join(map(str, [first_on_path, REPOSITORY / "tests"]))
        environment = os.environ | {"PYTHONPATH": path, "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        process = self.stack.enter_context(subprocess.Popen(command, cwd=self.folder, env=environment))
        self.stack.callback(process.kill)
        return process

    def add_workers(self, count, threads=1, memory=0, **where):
        for _ in range(count):
            arguments = self.address, "--no-nanny", "--nthreads", threads, "--memory-limit", memory
            worker = self.start("dask_worker", *arguments, **where)
            self.workers[worker.pid] = worker
        self.client.wait_for_workers(count, timeout=60)

    def run(self, jobs, output_dir=None, bids_dir=None, **limits):
        options = Options(bids_dir or self.folder, output_dir or self.folder, scheduler=self.address, **limits)
        return run_jobs(perform, jobs, options, megabytes=500, name=lambda job: job.name)


@contextmanager
def started(folder):
    with ExitStack() as stack:
        yield Cluster(folder, stack)


@pytest.fixture(autouse=True)
def no_failed_client_is_left():
    """Its finaliser can hang whichever thread starts next."""
    yield
    gc.collect()


@pytest.fixture
def cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Two workers with two threads each, which tests leave running."""
    with started(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(2, threads=2)
        yield cluster


def test_a_worker_killed_midway_changes_no_byte(cluster, small_study, small_results, tmp_path, monkeypatch):
    cluster.add_workers(2)
    victim, pid = next(iter(cluster.client.run(os.getpid).items()))
    out = tmp_path / "out"
    shutil.copytree(small_results / "fits", out / "fits")

    def kill_midway():
        wait_until(lambda: any(out.glob("sub-*/func/*_statmap.nii.gz")))
        wait_until(lambda: cluster.client.processing()[victim])
        cluster.workers[pid].kill()

    monkeypatch.chdir(tmp_path)  # the workers are elsewhere, and the paths are relative
    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_midway)
        result = bidsrl_cli(os.path.relpath(small_study), "out", "participant", "--scheduler", cluster.address)
        killing.result()
    assert result.code == 0, result.text
    (removal,) = [event for _, event in cluster.client.get_events(victim) if event["action"] == "remove-worker"]
    assert removal["processing-tasks"]
    # A kill in the middle of a write leaves its hidden draft.
    for pattern in ("sub-*.html", "sub-*/**/[!.]*", "logs/sub-*"):
        assert contents(out, pattern) == contents(small_results, pattern) != {}


def test_refusals_come_back_whole_and_a_process_runs_one_job_at_a_time(wide, tmp_path):
    problems, results = Problems(), []
    for result in wide.run(make(tmp_path, "refused", *["slow"] * 6)):
        with problems.collect():
            results.append(result())
    assert problems == [Problem("It is damaged.", "Mend it.", Path("image.nii"), 3, Exit.MISSING_INPUT)]
    assert [result["blas"] for result in results] == [{1}] * 6
    assert not any(overlap(result for result in results if result["pid"] == pid) for pid in wide.workers)
    assert not list(wide.folder.glob(".*.shared"))


@pytest.mark.parametrize("limit", [{"nprocs": 1}, {"mem_mb": 999}])
def test_limits_bound_the_sum_over_workers(wide, tmp_path, limit):
    results = [result() for result in wide.run(make(tmp_path, *["slow"] * 3), **limit)]
    assert [result["threads"] for result in results] == [1] * 3
    assert not overlap(results)


def test_a_worker_without_the_shared_folders_does_nothing(wide, tmp_path, monkeypatch):
    (job,) = make(tmp_path, "quick")
    with pytest.raises(InputError, match=r"elsewhere: A worker on .* cannot see it"):
        list(wide.run([job], bids_dir=tmp_path / "elsewhere"))
    # One name, two folders, as on a node's own disk.
    monkeypatch.chdir(tmp_path)
    for parent in (tmp_path, wide.folder):
        (parent / "local").mkdir()
    with pytest.raises(InputError, match=r"local: A worker on .* cannot see it"):
        list(wide.run([job], output_dir=Path("local")))
    assert attempts(job) == 0


@pytest.mark.parametrize(
    ("file", "addition", "message"),
    [
        ("glm/run.py", "NOISE_FWHM = 12\n", r"A worker has bidsrl .*, and this command bidsrl"),
        ("pipeline/remote_job.py", "import absent\n", "A worker has no usable bidsrl"),
    ],
)
def test_a_worker_with_other_code_does_nothing(cluster, tmp_path, file, addition, message):
    other = shutil.copytree(REPOSITORY / "bidsrl", tmp_path / "other/bidsrl")
    (other / file).write_text((other / file).read_text() + addition)
    cluster.add_workers(1, first_on_path=other.parent)
    (job,) = make(tmp_path, "quick")
    with pytest.raises(InputError, match=message):
        list(cluster.run([job]))
    assert attempts(job) == 0


def test_no_workers_small_workers_and_a_lost_scheduler_are_explained(cluster, tmp_path, monkeypatch):
    jobs = make(tmp_path, "quick")
    monkeypatch.setattr(dask_workers, "LONGEST_WAIT", 0.5)
    with pytest.raises(InputError, match="has had no worker"):
        list(cluster.run(jobs))
    monkeypatch.undo()
    cluster.add_workers(1, memory="600MiB")
    with pytest.raises(InputError, match="--memory-limit 626MiB"):
        list(cluster.run(jobs))
    cluster.client.retire_workers(list(cluster.client.nthreads()))
    cluster.client.close()
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}), ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(dask_workers._Patience, "__call__", lambda *_: cluster.scheduler.kill())
        with pytest.raises(InputError, match="connection to the Dask scheduler was lost"):
            pool.submit(list, cluster.run(jobs)).result(30)


def test_a_job_that_kills_every_worker_is_named(cluster, tmp_path):
    cluster.client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    cluster.add_workers(3)
    (result,) = cluster.run(make(tmp_path, "dies"))
    with pytest.raises(InputError, match="died while running dies-0"):
        result()


def test_an_unreachable_scheduler_is_reported_before_any_work(small_study, tmp_path):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        deaf.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "tpc://127.0.0.1:1", "127.0.0.1:port"):
            result = bidsrl_cli(small_study, tmp_path / "out", "participant", "--scheduler", address)
            assert result.code == 74
            assert f"No Dask scheduler answers at {address}" in result.text
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    result = bidsrl_cli(tmp_path, tmp_path / "out", "participant", "--cluster", "slurm")
    assert result.code == 64
    assert ".[cluster]" in result.text
