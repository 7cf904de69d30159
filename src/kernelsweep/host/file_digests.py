"""Content digests of files and of values."""

import hashlib
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.store.atomic import write_atomically

# File systems round timestamps, so a younger file could change again and keep its timestamp.
_MIN_AGE_NS = 3_000_000_000
_as_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def digest_value(value: object) -> str:
    return hashlib.sha256(_as_json(value).encode()).hexdigest()[:32]


class PartialDigest:
    """A partly computed `digest_value` of a list that ends in a list, to which items are still to be added."""

    __slots__ = ("_start",)

    def __init__(self, start: Sequence[object]) -> None:
        self._start = _as_json(start)[:-2]

    def digest_with(self, *items: object) -> str:
        return hashlib.sha256(f"{self._start}, {_as_json(items)[1:]}]".encode()).hexdigest()[:32]


def digest_file(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


class FileDigests:
    """File digests, cached on disk.

    A file is read again unless its ctime is unchanged, which no editor, `touch` or `cp -p` can fake.
    """

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._changed = False
        try:
            self._known: dict[str, list[str]] = json.loads(cache.read_bytes())
        except (OSError, ValueError):
            self._known = {}

    def of(self, path: str) -> str:
        status = os.stat(path)
        signature = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if (known := self._known.get(path)) and known[0] == signature:
            return known[1]
        is_old_enough = time.time_ns() - status.st_ctime_ns > _MIN_AGE_NS
        digest = digest_file(path)
        if is_old_enough:
            self._known[path] = [signature, digest]
            self._changed = True
        return digest

    def save(self) -> None:
        if self._changed:
            write_atomically(self._cache, json.dumps(self._known).encode())
