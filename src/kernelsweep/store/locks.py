"""File locks, which a killed process cannot leave behind.

They use `flock`. Where the file system has none, a lock is taken in a file on this host instead, and the locks that
hosts share also get a lease file.
"""

import atexit
import errno
import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from kernelsweep.errors import KernelsweepError
from kernelsweep.store.leases import Lease

# Lustre without `flock`, NFS without its lock daemon or with a read-only file, and the kernel's ENOTSUPP of Cray's DVS.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EBADF, errno.EOPNOTSUPP, 524)
_LOCAL_FOLDERS = ("/tmp", "/dev/shm")
# Linux's locks on a range of bytes that, like `flock`, belong to the open file. Not every build of Python names them.
_OFD_SETLK, _OFD_SETLKW = 37, 38
_RANGE_KINDS = {fcntl.LOCK_EX: fcntl.F_WRLCK, fcntl.LOCK_SH: fcntl.F_RDLCK, fcntl.LOCK_UN: fcntl.F_UNLCK}
_LEASE_POLL_SECONDS = 0.2


class FileLock:
    """The lock on an open file. Close it together with the file.

    NFS needs the file to be open for writing for an exclusive lock, and for reading for a shared one.
    """

    def __init__(self, descriptor: int) -> None:
        self._file = descriptor
        self._local: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def descriptor(self) -> int:
        """The descriptor that holds the lock. A child that inherits it shares the lock."""
        return self._file if self._local is None else self._local

    def acquire(self, shared: bool = False, wait: bool = True) -> bool:
        """Takes the lock, or changes its kind. Returns whether it did."""
        try:
            self._set(fcntl.LOCK_SH if shared else fcntl.LOCK_EX, wait)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        self._set(fcntl.LOCK_UN, wait=True)

    def close(self) -> None:
        if self._local is not None:
            os.close(self._local)
            self._local = None

    def lease(self, path: Path) -> Lease | None:
        """The lease that keeps other hosts out, if this lock has turned out to hold on this host alone."""
        return None if self._local is None else Lease(path, f"{os.uname().nodename} {os.fstat(self._local).st_ino}")

    def _set(self, kind: int, wait: bool) -> None:
        if self._local is not None:
            return self._set_range(self._local, kind, wait)
        with _unless_unsupported():
            return fcntl.flock(self._file, kind if wait else kind | fcntl.LOCK_NB)
        for folder in (each for each in _LOCAL_FOLDERS if os.access(each, os.W_OK)):
            self._local = open_for_all_users(Path(folder, f"kernelsweep-locks-{os.fstat(self._file).st_dev}"))
            with _unless_unsupported():
                return self._set_range(self._local, kind, wait)
            self.close()
        raise KernelsweepError(
            f"Neither {os.readlink(f'/proc/self/fd/{self._file}')} nor a file in {' or '.join(_LOCAL_FOLDERS)} can be "
            "locked. Use a file system that supports flock."
        )

    def _set_range(self, local: int, kind: int, wait: bool) -> None:
        """Locks the byte of the local file whose offset is the file's inode number."""
        offset = os.fstat(self._file).st_ino % 2**62
        request = struct.pack("hhqqi4x", _RANGE_KINDS[kind], os.SEEK_SET, offset, 1, 0)
        fcntl.fcntl(local, _OFD_SETLKW if wait else _OFD_SETLK, request)


@contextmanager
def _unless_unsupported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def open_for_all_users(path: Path) -> int:
    """Opens a lock file that all users share, for writing if its owner allows that."""
    # Exclusively, since in a sticky folder a plain O_CREAT is refused on another user's file.
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o666)
        return descriptor
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except PermissionError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Holds an exclusive lock on the file during the `with` block, and waits for it if need be."""
    with path.open("ab") as file, FileLock(file.fileno()) as lock:
        lock.acquire()
        lease = lock.lease(path)
        while lease and not lease.take():
            time.sleep(_LEASE_POLL_SECONDS)
        try:
            yield
        finally:
            if lease:
                lease.give_up()


def is_held(path: Path) -> bool:
    """Whether a process holds an exclusive lock on the file."""
    with suppress(FileNotFoundError), path.open("rb") as file, FileLock(file.fileno()) as lock:
        return not lock.acquire(shared=True, wait=False)
    return False


def lock_project(path: Path) -> int:
    """Locks the project until this process ends, or raises if another sweep has locked it."""
    lock = FileLock(descriptor := os.open(path, os.O_RDWR | os.O_CREAT))
    is_locked = lock.acquire(wait=False)
    if is_locked and (lease := lock.lease(path)) and (is_locked := lease.take()):
        atexit.register(lease.give_up)
    if not is_locked:
        who = os.read(descriptor, 200).decode(errors="replace")
        lock.close()
        os.close(descriptor)
        remedy = "Wait for it, or stop it. `kernelsweep status` shows how far it is"
        raise KernelsweepError(f"Another sweep is running in {path.parents[2]}{who and f' ({who})'}. {remedy}.")
    return descriptor
