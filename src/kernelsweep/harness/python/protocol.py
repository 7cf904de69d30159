"""The harness's main loop, which reads cells as JSON lines and prints a JSON line with the report of each."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelsweep.harness.python.arrays import NumPy, arrays_of
from kernelsweep.harness.python.cell import Cell, Unsupported
from kernelsweep.harness.python.timed_calls import Report

DEVICE_VARIABLE = "KERNELSWEEP_DEVICE"


def run(set_up: Callable[[Cell], object], module: ModuleType) -> None:
    """Runs `set_up` for each cell of the file that the last argument names. `module` is torch, cupy or numpy.

    An exception ends the process, since CUDA may be unusable after one. kernelsweep then blames that cell and starts
    the others again.
    """
    if len(sys.argv) < 2:
        sys.exit('error: no cells file. Set batch: true and run: "python3 PROGRAM {cells}"')
    arrays = arrays_of(module, os.environ.get(DEVICE_VARIABLE))
    for request in read_requests(sys.argv[-1]):
        print_report(request, _report(set_up, request, arrays))


def read_requests(path: str) -> list[dict[str, Any]]:
    return [json.loads(os.fsdecode(line)) for line in Path(path).read_bytes().split(b"\n") if line.strip()]


def print_report(request: dict[str, Any], report: Report) -> None:
    # Flushed at once, so that a later crash cannot take this cell's result with it.
    print(json.dumps({"id": request["id"], **report}), flush=True)


def _report(set_up: Callable[[Cell], object], request: dict[str, Any], arrays: NumPy) -> Report:
    cell = Cell(request, arrays)
    try:
        set_up(cell)
    except Unsupported as reason:
        return {"status": "unsupported", "reason": str(reason)}
    if cell.report is None:
        raise RuntimeError("the set-up returned without calling measure()")
    return cell.report
