"""Ties the files that are derived from records to the code that derives them, so that an upgrade makes them again."""

import zlib
from functools import cache
from pathlib import Path


@cache
def analysis_checksum() -> int:
    package = Path(__file__).parents[1]
    sources = (path for folder in ("analysis", "formats", "stats") for path in sorted((package / folder).glob("*.py")))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))
