"""Ties the files that are derived from records to the code that derives them, so that an upgrade makes them again."""

import zlib
from collections.abc import Iterable
from functools import cache, reduce
from pathlib import Path


@cache
def analysis_checksum() -> int:
    return _checksum("analysis/*.py", "formats/*.py", "stats/*.py")


@cache
def drawing_checksum() -> int:
    return _checksum(*(f"analysis/{folder}/*.*" for folder in ("views", "figures", "tables", "report")), "config/*.py")


def checksum_of(files: Iterable[Path]) -> int:
    return reduce(lambda checksum, path: zlib.crc32(path.read_bytes(), checksum), files, 0)


def _checksum(*patterns: str) -> int:
    return checksum_of(path for pattern in patterns for path in sorted(Path(__file__).parents[1].glob(pattern)))
