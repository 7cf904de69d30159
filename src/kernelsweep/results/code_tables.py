"""The rows of the tables `source_lines` and `machine_code`."""

from collections.abc import Sequence

from kernelsweep.backends.nvidia.ncu.call_code import unpacked
from kernelsweep.backends.nvidia.ncu.cause_counters import NOT_STALLED
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.record_metrics import Row


def source_line_rows(cell: CellResults) -> list[Row]:
    """The cell's hottest lines, each with its share of the call's warp samples and its main stall."""
    profile = cell.measured("profile")
    return [
        {"kernel_name": kernel, "file": file, "line": line, "source": source, "share_pct": sum(stalls.values())}
        | {"stall": next((stall for stall in stalls if stall not in NOT_STALLED), None)}
        for kernel, file, line, source, stalls in (profile.metrics["source_lines"] if profile else ())
    ]


def machine_code_rows(cells: Sequence[CellResults]) -> list[list[Row]]:
    """Each cell's kernels, longest first. Of the rows with one digest, only one has the listing."""
    listed, rows = set[str](), list[list[Row]]()
    for profile in (cell.measured("profile") for cell in cells):
        rows.append([])
        for kernel, digest, listing in profile.metrics["code"] if profile else ():
            is_new = listing and digest not in listed
            rows[-1].append({"kernel_name": kernel, "digest": digest, "listing": unpacked(listing) if is_new else None})
            listed.update([digest] if is_new else [])
    return rows
