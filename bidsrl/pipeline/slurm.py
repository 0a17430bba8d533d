"""Dask workers in Slurm's queue. dask-jobqueue's configuration gives the partition, account and walltime."""

import logging
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import dask
from dask.utils import parse_bytes
from dask_jobqueue import SLURMCluster

from bidsrl.core.machine import MEGABYTE
from bidsrl.core.options import Options
from bidsrl.core.problems import Exit, refusal
from bidsrl.outputs.names import Output

log = logging.getLogger(__name__)

DEFAULT_CORES = 16
HEADROOM = 1.5  # over the estimate, which leaves out Dask itself; Slurm kills a job that exceeds its request
SECONDS_BETWEEN_QUERIES = 10
MOST_SETBACKS = 10  # beyond losing every Slurm job once, with no result in between
CONFIGURE = "Correct jobqueue.slurm in Dask's configuration, such as ~/.config/dask/jobqueue.yaml."


class Request(NamedTuple):
    """How many Slurm jobs, and what each holds."""

    jobs: int
    cores: int
    processes: int
    megabytes: int


def _configured(key: str) -> Any:
    return dask.config.get(f"jobqueue.slurm.{key}", None)


def check_commands() -> None:
    if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
        remedy = "Run bidsrl on a node that submits jobs, outside any container; or use --scheduler."
        raise refusal(f"--cluster slurm needs {missing[0]}, which is not on the PATH.", remedy, code=Exit.USAGE)


def size_request(jobs: int, options: Options, megabytes: int, threaded: bool) -> Request:
    """--nprocs and --mem-mb bound the sum over all Slurm jobs."""
    configured = _configured("cores") or 1
    total = options.nprocs or max(DEFAULT_CORES, configured)
    cores = min(configured, total)
    processes = min(_configured("processes") or (1 if threaded else cores), cores, jobs)
    given = _configured("memory")
    memory = parse_bytes(given) // MEGABYTE if given else round(HEADROOM * megabytes * (1 if threaded else cores))
    memory = min(memory, options.mem_mb or memory)
    if memory < megabytes:
        cause = f"One job needs about {megabytes} MB, and Slurm would be asked for {memory}."
        raise refusal(cause, CONFIGURE, code=Exit.USAGE)
    if not threaded:
        cores = min(cores, memory // megabytes)
    processes = min(processes, memory // megabytes)
    count = min(-(-jobs // processes), total // cores, options.mem_mb // memory if options.mem_mb else jobs)
    return Request(count, cores, processes, memory)


@contextmanager
def slurm_cluster(
    jobs: int, options: Options, megabytes: int, threaded: bool
) -> Iterator[tuple[SLURMCluster, "Allocation"]]:
    request = size_request(jobs, options, megabytes, threaded)
    (logs := Output.SLURM_LOGS.path(options.output_dir)).mkdir(parents=True, exist_ok=True)
    try:
        cluster = SLURMCluster(
            cores=request.cores,
            processes=request.processes,
            memory=f"{request.megabytes}MiB",
            protocol="tls://" if dask.config.get("distributed.comm.require-encryption") else None,
            python=_configured("python") or shlex.quote(sys.executable),
            # Slurm enforces the limit. Dask would pause a worker near it, and wait for memory that is never freed.
            worker_extra_args=["--memory-limit", "0", "--no-dashboard", *_configured("worker-extra-args")],
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"}
            | _configured("scheduler-options"),
        )
    except (ValueError, RuntimeError) as error:
        raise refusal(f"Dask cannot start its scheduler: {_origin(error)}.", CONFIGURE, code=Exit.USAGE) from None
    log.info(f"Asking Slurm for {request.jobs} job(s), each with {request.cores} core(s) and {request.megabytes} MB.")
    with cluster, closing(Allocation(cluster, request, logs)) as allocation:
        yield cluster, allocation


def _origin(error: BaseException) -> str:
    """Dask's own clean-up fails in turn, and hides what went wrong first."""
    earlier = error.__cause__ or error.__context__
    return _origin(earlier) if earlier else str(error).rstrip(".")


class Allocation:
    """Keeps the Slurm jobs in the queue, and gives up on ones that only fail.

    The cluster's own `scale` waits for ever on a job that Slurm refused, or that ended before its worker connected.
    """

    def __init__(self, cluster: SLURMCluster, request: Request, logs: Path) -> None:
        self.cluster, self.request, self.logs = cluster, request, logs
        self.queued: set[str] = set()  # Slurm's IDs
        self.submitted = self.setbacks = self.left = 0
        self.connected, self.queried = False, time.monotonic()

    def __call__(self, workers: int, left: int) -> None:
        self.connected |= workers > 0
        if left != self.left:
            self.left, self.setbacks = left, 0
        short = workers < len(self.queued) * self.request.processes
        if short and time.monotonic() - self.queried > SECONDS_BETWEEN_QUERIES:
            self._forget_ended()
        none_started = self.submitted and not self.queued and not self.connected
        if none_started or self.setbacks > self.request.jobs + MOST_SETBACKS:
            remedy = f"See their logs. They may need more time or memory, or another network interface. {CONFIGURE}"
            raise refusal("The Slurm jobs end without finishing any work.", remedy, self.logs, code=Exit.IO)
        # Until a worker has connected, there is no sign that a replacement would do better.
        if self.connected or not self.submitted:
            for _ in range(min(self.request.jobs, left) - len(self.queued)):
                self._submit()

    def _submit(self) -> None:
        self.submitted += 1
        settings = self.cluster.new_spec["options"]
        job = self.cluster.job_cls(self.cluster.scheduler_address, name=f"bidsrl-{self.submitted}", **settings)
        # Slurm logs to a job's working folder. Its name goes in as an argument, and never into the script.
        job.submit_command = shlex.join(["sbatch", f"--chdir={self.logs}"])
        try:
            self.cluster.sync(job.start)
        except RuntimeError as error:
            reason = " ".join(str(error).rpartition("stderr:")[2].split())
            raise refusal(f"Slurm refused a job: {reason}", CONFIGURE, code=Exit.USAGE) from None
        self.queued.add(job.job_id)

    def _forget_ended(self) -> None:
        # Asking by ID is an error once Slurm has forgotten the job, and so would look like a controller that is down.
        listed = subprocess.run(
            ["squeue", "--me", "--all", "--noheader", "--format=%A"], capture_output=True, text=True
        )
        self.queried = time.monotonic()
        if listed.returncode:
            log.warning(f"Slurm's queue cannot be read: {listed.stderr.strip()}")
            return
        ended = self.queued.difference(listed.stdout.split())
        self.queued -= ended
        self.setbacks += len(ended)

    def close(self) -> None:
        if self.queued:
            subprocess.run(["scancel", *self.queued], capture_output=True)
