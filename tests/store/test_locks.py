"""Locks on file systems that refuse `flock`, always or on a read-only file."""

import errno
import fcntl
import os
import subprocess
import threading
import time
import uuid

import pytest

from kernelsweep.backends.nvidia.devices import Device
from kernelsweep.backends.nvidia.gpu_locks import reserve
from kernelsweep.errors import KernelsweepError
from kernelsweep.store import leases
from kernelsweep.store.leases import Lease
from kernelsweep.store.locks import FileLock, exclusively, is_held, lock_project

NO_FLOCK = "#include <errno.h>\nint flock(int file, int kind) { errno = ENOSYS; return -1; }"


def refusing(code):
    def refuse(*_):
        raise OSError(code, "refused")

    return refuse


@pytest.fixture
def path(monkeypatch, tmp_path):
    monkeypatch.setattr(fcntl, "flock", refusing(errno.ENOSYS))
    (tmp_path / "results" / "work").mkdir(parents=True)
    return tmp_path / "results" / "work" / "lock"


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_a_lock_still_excludes_and_only_for_its_own_file(monkeypatch, path, code):
    monkeypatch.setattr(fcntl, "flock", refusing(code))
    (other := path.with_name("other")).touch()
    with exclusively(path):
        assert (is_held(path), is_held(other)) == (True, False)
        with pytest.raises(KernelsweepError, match="Another sweep is running"):
            lock_project(path)
    assert not is_held(path)


def test_a_lock_can_still_be_shared(path):
    with path.open("a+b") as file, FileLock(file.fileno()) as first, FileLock(file.fileno()) as second:
        assert first.acquire()
        assert not second.acquire(shared=True, wait=False)
        assert first.acquire(shared=True)
        assert second.acquire(shared=True, wait=False)
        assert not second.acquire(wait=False)
        first.release()
        assert second.acquire(wait=False)


def test_another_hosts_lease_is_waited_for(path):
    theirs, events = Lease(path, "another host"), []
    assert theirs.take()
    with pytest.raises(KernelsweepError, match="Another sweep is running"):
        lock_project(path)
    threading.Timer(0.1, lambda: (events.append("left"), theirs.give_up())).start()
    with exclusively(path):
        assert events == ["left"]
        assert not Lease(path, "another host").take()


def test_a_lease_lasts_while_it_is_renewed_and_no_longer(monkeypatch, path):
    (file := path.with_name(".lock.lease")).write_text("killed")
    assert not Lease(path, "other").take()
    os.utime(file, (0, 0))
    monkeypatch.setattr(leases, "_RENEWAL_SECONDS", 0.01)
    held = Lease(path, "other")
    assert held.take()
    os.utime(file, (0, 0))
    deadline = time.monotonic() + 10
    while not file.stat().st_mtime and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not Lease(path, "third").take()
    held.give_up()


def test_a_killed_holder_on_this_host_is_not_waited_for(path):
    path.with_name(".lock.lease").write_text("this host")
    lease = Lease(path, "this host")
    assert lease.take()
    lease.give_up()


def test_without_any_lock_the_error_names_the_file(monkeypatch, path):
    monkeypatch.setattr(fcntl, "fcntl", refusing(errno.ENOLCK))
    with pytest.raises(KernelsweepError, match=r"work/lock nor .* supports flock"):
        lock_project(path)


def test_a_gpus_lock_file_is_open_for_writing_as_nfs_needs(monkeypatch):
    modes, flock = [], fcntl.flock

    def recording(descriptor, kind):
        modes.append((fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE, os.fstat(descriptor).st_mode & 0o777))
        flock(descriptor, kind)

    monkeypatch.setattr(fcntl, "flock", recording)
    device = Device(f"GPU-{uuid.uuid4()}", "NVIDIA H100 80GB HBM3", "sm_90", "580")
    for _ in range(2):
        with reserve([device], 1) as taken:
            assert taken == [device]
    assert modes == [(os.O_RDWR, 0o666)] * 2


def test_a_sweep_runs_without_flock(project, tmp_path):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "a.so"], input=NO_FLOCK.encode(), check=True)
    project.prefix = ["env", f"LD_PRELOAD={tmp_path}/a.so"]
    project.configure("""
        hooks: {before: "true", after: "true"}
        kernels:
          k:
            device: cpu
            build: touch {out}
            run: sh -c 'ls -A results/work > "$STARTS"'
            timing: {timer: wall, repeats: 1}
        experiments: {e: {matrix: {kernel: k}, stages: timing}}
    """)
    assert ".lock.lease" in project.run()
    assert project.row()["status"] == "ok"
    assert not [*project.root.glob("results/**/.*.lease")]
