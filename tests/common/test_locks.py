"""Locks on a file system without `flock`, between processes that may be on different nodes."""

import errno
import signal
import subprocess
import sys

import pytest

from common.runtime import locks
from tests.helpers import ROOT

fcntl = pytest.importorskip("fcntl")
LEASE_SECONDS = 1.5
HOLDER = f"""
import errno, fcntl, pathlib, socket, sys
def no_flock(*_):
    raise OSError(errno.ENOSYS, "no locks here")
fcntl.flock = no_flock
if sys.argv[2] == "another node":
    socket.gethostname = lambda: "another-node"
from common.runtime import locks
locks.LEASE_SECONDS = {LEASE_SECONDS}
with locks.locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def start_holder(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)
    started = []

    def start(node, flock_error):
        def no_flock(*_):
            raise OSError(flock_error, "no locks here")

        monkeypatch.setattr(fcntl, "flock", no_flock if flock_error else lambda *_: None)
        command = [sys.executable, "-c", HOLDER, tmp_path / ".lock", node]
        started.append(subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert started[-1].stdout.readline() == "held\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("node", "flock_error"),
    [("this node", errno.ENOSYS), ("another node", errno.ENOLCK), ("another node", None)],
    ids=["same node", "no locks", "locks that reach one node"],
)
def test_a_lock_holds_while_its_process_lives_and_no_longer(start_holder, tmp_path, node, flock_error):
    holder = start_holder(node, flock_error)
    with pytest.raises(TimeoutError), locks.locked(tmp_path / ".lock", wait=False):
        pass
    holder.kill()
    holder.wait()
    with locks.locked(tmp_path / ".lock", wait=False):
        pass


def test_a_suspended_holder_ends_when_it_wakes_to_find_a_successor(start_holder, tmp_path):
    holder = start_holder("another node", errno.ENOSYS)
    holder.send_signal(signal.SIGSTOP)
    with locks.locked(tmp_path / ".lock", wait=False):
        holder.send_signal(signal.SIGCONT)
        assert holder.wait(30) == 2
