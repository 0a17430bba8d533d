import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bidsrl.pipeline import fit_lock
from bidsrl.pipeline.fit_lock import turn_to_fit

HOLD = """
import sys, pathlib
from bidsrl.pipeline.fit_lock import turn_to_fit
with turn_to_fit(*map(pathlib.Path, sys.argv[1:])):
    print(flush=True)
    input()
"""


@pytest.fixture
def paths(tmp_path):
    return tmp_path / "fit.lock", tmp_path / "fit"


def take_turn(paths):
    with turn_to_fit(*paths):
        return "entered"


@pytest.fixture
def holder(paths):
    with subprocess.Popen([sys.executable, "-c", HOLD, *paths], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        yield job
        job.kill()


@pytest.fixture
def waiter(holder, paths):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(take_turn, paths)
        with pytest.raises(TimeoutError):
            waiting.result(1.2)
        yield waiting
        holder.kill()


def test_a_killed_job_does_not_block_the_others(holder, waiter):
    holder.kill()
    assert waiter.result(5) == "entered"


def test_a_published_fit_ends_the_wait(paths, waiter):
    paths[1].mkdir()
    assert waiter.result(5) == "entered"


def test_a_stuck_job_is_not_waited_for_for_ever(holder, paths, monkeypatch):
    monkeypatch.setattr(fit_lock, "LONGEST_WAIT", 0.5)
    assert take_turn(paths) == "entered"
    assert holder.poll() is None


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_lock_file_left_behind_blocks_nobody(paths, monkeypatch, caplog, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    paths[0].touch()
    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(fit_lock, "LONGEST_WAIT", 2)
    with caplog.at_level("INFO", "bidsrl"):
        assert take_turn(paths) == "entered"
    assert [message.partition(" (")[0] for message in caplog.messages] == ["The fit cannot be locked"]
