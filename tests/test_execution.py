import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
from support import bidsrl_cli
from toy_jobs import attempts, make, overlap, perform, wait_until

from bidsrl.core import machine
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, InputError, Problem, Problems
from bidsrl.pipeline import execution
from bidsrl.pipeline.execution import run_jobs, share_machine
from bidsrl.pipeline.local_workers import run_locally

options = partial(Options, Path("bids"), Path("out"))


@pytest.fixture
def eight_cores(monkeypatch):
    """With 10,000 MB, of which this process holds 400."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(execution, "memory", lambda: 10_000)
    monkeypatch.setattr(execution, "memory_in_use", lambda: 400)


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(
    ("jobs", "limits", "megabytes", "processes_and_threads"),
    [
        (100, {}, 500, (8, 1)),
        (100, {"nprocs": 3}, 500, (3, 1)),
        (100, {"nprocs": 64}, 500, (8, 1)),
        (6, {}, 500, (2, 4)),
        (1, {}, 500, (1, 8)),
        (100, {"mem_mb": 2000}, 500, (3, 1)),
        (1, {"mem_mb": 2000}, 500, (1, 3)),
        (100, {"mem_mb": 500}, 500, (1, 1)),
        (100, {}, 4000, (2, 1)),
        (100, {"mem_mb": 99_000}, 4000, (2, 1)),
    ],
)
def test_cores_and_memory_are_shared_out(jobs, limits, megabytes, processes_and_threads):
    assert share_machine(jobs, options(**limits), megabytes) == processes_and_threads


def test_a_limit_too_small_for_one_job_is_refused():
    with pytest.raises(InputError, match="needs about 700 MB, and --mem-mb allows 699"):
        next(run_jobs(perform, ["job"], options(mem_mb=699), megabytes=700))


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_exceeding_the_limit_in_the_main_process_is_reported(small_study, results):
    result = bidsrl_cli(small_study, results, "participant", "--mem-mb", 10)
    assert result.code == 0
    assert "which is over --mem-mb" in result.text


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("0::/job/step", {"job/memory.max": 2**31, "job/step/memory.max": "max"}, 2048),
        ("0::/", {"memory.max": 2**30}, 1024),
        ("5:cpu:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": 2**30}, 1024),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 2**63 - 4096}, 4096),
    ],
)
def test_the_memory_limit_of_a_container_or_cluster_job_is_found(tmp_path, group, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": group, "proc/meminfo": "MemTotal:  4194304 kB"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine.memory(tmp_path) == expected


@pytest.mark.usefixtures("eight_cores")
def test_threaded_jobs_stay_in_this_process(tmp_path):
    results = [
        result()
        for result in run_jobs(perform, make(tmp_path, *"abcdef"), options(nprocs=4), megabytes=300, threaded=True)
    ]
    assert [(result["pid"], result["threads"], result["blas"]) for result in results] == [(os.getpid(), 4, {1})] * 6


@pytest.mark.usefixtures("eight_cores")
def test_deaths_and_refusals_cost_only_their_own_jobs(tmp_path):
    jobs = make(tmp_path, "dies_once", "slow", "refused", "dies", "slow", "slow")
    problems, results = Problems(), []
    for result in run_jobs(perform, jobs, options(nprocs=2), megabytes=300, name=lambda job: job.name):
        with problems.collect():
            results.append(result())
    assert sorted(result["job"] for result in results) == sorted(jobs[number] for number in (0, 1, 4, 5))
    assert list(map(attempts, jobs)) == [2, 1, 1, 2, 1, 1]
    assert {blas for result in results for blas in result["blas"]} == {1}
    refused, died = problems
    assert refused == Problem("It is damaged.", "Mend it.", Path("image.nii"), 3, Exit.MISSING_INPUT)
    assert (died.cause, died.code) == ("A worker died while running dies-3, even when it ran alone.", Exit.IO)


def test_workers_run_together_and_a_bug_comes_back_with_its_traceback(tmp_path):
    jobs = make(tmp_path, *["slow"] * 8, "buggy")
    outcomes = dict(run_locally(perform, 1, jobs, 2))
    assert overlap(outcomes[job].result() for job in jobs[:-1])
    with pytest.raises(RuntimeError, match=r"(?s)toy_jobs.py.*ZeroDivisionError: a bug"):
        outcomes[jobs[-1]].result()


def test_a_death_halfway_through_sending_a_result_does_not_hang(tmp_path):
    first, second = make(tmp_path, "quick", "dies_sending")
    ending = run_locally(perform, 1, [first, second], 1)
    next(ending)
    time.sleep(2)
    assert list(ending) == [(second, None)]


def test_stopping_early_leaves_no_worker(tmp_path):
    quick, endless = make(tmp_path, "quick", "endless")
    ending = run_locally(perform, 1, [quick, endless], 1)
    pid = next(ending)[1].result()["pid"]
    wait_until(lambda: attempts(endless))
    ending.close()
    assert not psutil.pid_exists(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="threads are read from /proc")
def test_one_core_is_all_that_a_fit_uses(study, tmp_path):
    (study / "code/bidsrl.toml").write_text("")
    # Threads are counted as well as timed, since a busy machine would hide a second one.
    script = """if True:
        import pathlib, sys, time
        from bids_app.cli import main
        start = time.perf_counter() - time.process_time()
        assert main(sys.argv[1:]) == 0
        from threadpoolctl import threadpool_info
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        assert sum("XLAEigen" in file.read_text() for file in pathlib.Path("/proc/self/task").glob("*/comm")) == 1
        assert time.process_time() / (time.perf_counter() - start) < 1.2
    """
    options = "participant", "--participant-label", "01", "--nprocs", "1"
    result = subprocess.run([sys.executable, "-c", script, study, tmp_path / "out", *options], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def test_sums_in_jax_do_not_depend_on_the_machines_cores():
    if not hasattr(os, "sched_setaffinity") or machine.cores() < 2:
        pytest.skip("needs two cores to choose between")
    script = """if True:
        import os, sys
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
        import jax, numpy, bidsrl.models.engine
        values = numpy.random.default_rng(0).standard_normal((100_003, 67), "float32")
        print(jax.jit(lambda values: values.sum(axis=0))(values).tobytes().hex())
    """
    clean = {name: value for name, value in os.environ.items() if name not in ("PJRT_NPROC", "XLA_FLAGS")}
    one, two = (subprocess.check_output([sys.executable, "-c", script, count], env=clean) for count in "12")
    assert one == two
