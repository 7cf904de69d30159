"""Spec files, which say what a figure, table or report is made from.

Each has one line of JSON, and a timestamp that makes its content new each time it is written.
"""

import json
import time
from pathlib import Path
from typing import Any

from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.output_freshness import checksum_of


def write_spec(path: Path, content: dict[str, Any]) -> None:
    # Snakemake overlooks an input whose content it has seen before.
    write_atomically(path, f"{json.dumps(content)}\n{time.time_ns()}\n".encode())


def read_spec(path: Path) -> dict[str, Any]:
    """The spec's content, or an empty dict if it is missing or damaged."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes().partition(b"\n")[0])
    except (OSError, ValueError):
        return {}
    return content


def invalidate_spec(path: Path) -> None:
    """Invalidates a spec, so that the next run makes its outputs again."""
    write_spec(path, read_spec(path) | {"is_void": True})


def invalidate_if_files_changed(path: Path) -> None:
    """Invalidates a spec if the files that it lists have changed since the run was planned."""
    spec = read_spec(path)
    if not all(map(Path.is_file, files := [*map(Path, spec["files"])])) or checksum_of(files) != spec["checksum"]:
        invalidate_spec(path)
