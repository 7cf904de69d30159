"""Leases: locks between hosts, for a shared file system that has no `flock`."""

import os
import threading
from contextlib import suppress
from pathlib import Path

_RENEWAL_SECONDS, _EXPIRY_SECONDS = 5, 60


class Lease:
    """A file beside a lock file, which names the host that holds the lock. It expires unless that host renews it.

    Only the process that holds the lock on its own host may take it.
    """

    def __init__(self, lock_file: Path, host: str) -> None:
        self._path = lock_file.with_name(f".{lock_file.name}.lease")
        self._host = host.encode()
        self._has_ended = threading.Event()

    def take(self) -> bool:
        """Takes the lease unless another host holds it, and returns whether it did."""
        with suppress(FileNotFoundError):
            if self._is_abandoned():
                self._path.unlink()
        try:
            with self._path.open("xb") as file:
                file.write(self._host)
        except FileExistsError:
            return False
        threading.Thread(target=self._renew, daemon=True).start()
        return True

    def give_up(self) -> None:
        self._has_ended.set()
        with suppress(FileNotFoundError):
            if self._path.read_bytes() == self._host:
                self._path.unlink()

    def _is_abandoned(self) -> bool:
        # Opened, since NFS answers `stat` from its cache.
        with self._path.open("rb") as file:
            holder, renewed = file.read(), os.fstat(file.fileno()).st_mtime
        # The file server's time, since the hosts' clocks may differ.
        (clock := self._path.with_suffix(".clock")).touch()
        return holder == self._host or clock.stat().st_mtime - renewed > _EXPIRY_SECONDS

    def _renew(self) -> None:
        while not self._has_ended.wait(_RENEWAL_SECONDS):
            with suppress(OSError):
                os.utime(self._path)
