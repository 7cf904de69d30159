"""Checksums that tell when a file derived from records must be made again, and the cache of verdicts.

The checksum of kernelsweep's code changes with an upgrade. The checksum of each table, figure and report, as it was
written, reveals a damaged one. The verdicts are cached because a record never changes, and testing 33,000 comparisons
takes a while.
"""

import marshal
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path
from typing import Any

from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_PACKAGE = Path(__file__).parents[1]
_CODE_SUFFIXES = (".py", ".html", ".css", ".js")

# Only this much of each end of a file is checksummed: every run reads it, and a trace's table can have gigabytes.
_END_BYTES = 4 << 20

_CHECKSUM_BYTES = 4

# A key of the verdict cache: the record's key and date, alpha, and the margins of the time and the secondary measures.
VerdictKey = tuple[str, int, float, float, tuple[tuple[str, float], ...]]
# A value of the verdict cache: for each case, the summary's columns of the comparison, from time_ns on.
Answer = dict[str, dict[str, Any]]


@cache
def code_checksum(package: Path = _PACKAGE) -> int:
    """A checksum of kernelsweep's own code, in every sub-folder."""
    files = []
    for folder, children, names in os.walk(package):
        children[:] = [child for child in children if child != "__pycache__"]
        files += [Path(folder, name) for name in names if name.endswith(_CODE_SUFFIXES) and not name.startswith(".")]
    return checksum_of(sorted(files))


def checksum_of(files: Iterable[Path]) -> int:
    return reduce(lambda checksum, path: zlib.crc32(path.read_bytes(), checksum), files, 0)


def store_checksums(root: Path, outputs: Iterable[Path]) -> None:
    """Stores the checksums of outputs that have just been written."""
    for output in outputs:
        write_atomically(root / _crc_file(output), _checksum_of_ends(root / output))


def are_intact(root: Path, outputs: Iterable[Path]) -> bool:
    """Whether all the outputs still have the checksums that they were written with."""
    try:
        return all((root / _crc_file(output)).read_bytes() == _checksum_of_ends(root / output) for output in outputs)
    except OSError:
        return False


def _crc_file(output: Path) -> Path:
    return layout.CHECKSUMS / f"{output.relative_to(layout.RESULTS)}.crc32"


def _checksum_of_ends(path: Path) -> bytes:
    with path.open("rb") as file:
        size, checksum = os.fstat(file.fileno()).st_size, zlib.crc32(file.read(_END_BYTES))
        file.seek(max(file.tell(), size - _END_BYTES))
        return b"%d %08x" % (size, zlib.crc32(file.read(), checksum))


def load_verdict_cache(root: Path) -> dict[VerdictKey, Answer]:
    """The cached verdicts. Empty if the cache is missing, damaged, or from other code."""
    with suppress(OSError, ValueError, EOFError):
        content = (root / layout.VERDICTS).read_bytes()
        if content[:_CHECKSUM_BYTES] == _checksum(content[_CHECKSUM_BYTES:]):
            return dict(marshal.loads(content[_CHECKSUM_BYTES:]))
    return {}


def save_verdict_cache(root: Path, verdicts: dict[VerdictKey, Answer]) -> None:
    content = marshal.dumps(verdicts)
    write_atomically(root / layout.VERDICTS, _checksum(content) + content)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, code_checksum()).to_bytes(_CHECKSUM_BYTES)
