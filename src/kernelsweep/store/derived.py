"""Ties the files that are derived from records to the code that derives them, so that an upgrade makes them again."""

import zlib
from functools import cache
from pathlib import Path


@cache
def analysis_checksum() -> int:
    return _checksum("analysis/*.py", "formats/*.py", "stats/*.py")


@cache
def drawing_checksum() -> int:
    return _checksum(*(f"analysis/{folder}/*.*" for folder in ("views", "figures", "tables", "report")), "config/*.py")


def _checksum(*patterns: str) -> int:
    sources = (path for pattern in patterns for path in sorted(Path(__file__).parents[1].glob(pattern)))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))
