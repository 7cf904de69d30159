"""The size of each cell's matrix: from the dataset's file, or from the record of the job that generated it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelsweep.analysis.results import Results
from kernelsweep.config.result_columns import SHAPE
from kernelsweep.formats.matrix_shapes import matrix_shape
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.derived import analysis_checksum

_UNKNOWN = (None, None, None)


def with_shapes(root: Path, entries: Sequence[Mapping[str, Any]], results: Results) -> Sequence[Mapping[str, Any]]:
    """The entries with three more columns, if any has a file. An attribute of the same name wins."""
    if not any(entry["file"] or entry["generator"] for entry in entries):
        return entries
    of_files, shaped = _shapes_of_files(root, {entry["file"] for entry in entries if entry["file"]}), []
    for entry in entries:
        generated = results.newest_good_build.get(entry["generator"])
        shape = generated.figures.get("shape") if generated else of_files.get(entry["file"])
        columns = entry["columns"] | dict(zip(SHAPE, shape or _UNKNOWN, strict=True)) | entry["columns"]
        shaped.append({**entry, "columns": columns})
    return shaped


def _shapes_of_files(root: Path, files: set[str]) -> dict[str, Any]:
    """Kept between runs, since a large matrix takes seconds to count."""
    known, signatures = dict[str, Any](), {file: _signature(root / file) for file in sorted(files)}
    with suppress(OSError, ValueError):
        known = json.loads((root / layout.SHAPES).read_bytes())
    shapes = {s: known[s] if s in known else matrix_shape(root / file) for file, s in signatures.items()}
    if shapes.keys() - known.keys():
        write_atomically(root / layout.SHAPES, json.dumps(shapes).encode())
    return {file: shapes[signature] for file, signature in signatures.items()}


def _signature(path: Path) -> str:
    status = path.stat()
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {analysis_checksum()}"
