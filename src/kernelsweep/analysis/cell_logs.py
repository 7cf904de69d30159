"""The logs of cells that went wrong. They come from the records, so a failure on another machine has one here too."""

from collections.abc import Iterable
from pathlib import Path

from kernelsweep.analysis.cell_results import CellResults
from kernelsweep.analysis.results import Result
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_LAST_LINES, _LAST_CHARACTERS = 20, 2000


def log_end(result: Result) -> str | None:
    return "\n".join(result.log.rstrip()[-_LAST_CHARACTERS:].split("\n")[-_LAST_LINES:]) if result.log else None


def log_path(stage: str, result: Result) -> str:
    return f"{layout.CELL_LOGS}/{stage}-{result.key[:16]}.log"


def write_logs(root: Path, cells: Iterable[CellResults]) -> None:
    logs = {
        log_path(stage, result): result
        for cell in cells
        for stage, result in cell.stages.items()
        if result.key and result.status != "ok"
    }
    for path, result in logs.items():
        write_atomically(root / path, f"{result.status}: {result.reason}\n{result.log or ''}".encode())
