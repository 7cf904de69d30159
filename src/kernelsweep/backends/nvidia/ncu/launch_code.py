"""Gives launches their machine code and stall samples from a saved report, importing as few of them as it can.

ncu takes seconds for an import, and far longer than in proportion for many launches.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelsweep.backends.nvidia.ncu.command import source_page, stall_page
from kernelsweep.backends.nvidia.ncu.launches import Launch
from kernelsweep.backends.nvidia.ncu.source_page import read_code, read_places, read_samples
from kernelsweep.errors import UnusableOutput
from kernelsweep.grouping import grouped
from kernelsweep.model.builds_and_runs import Window

_LAUNCHES_IN_AN_IMPORT, _MAX_IMPORTS_AT_ONCE = 12, 8


def add_code(ncu: str, report: Path, launches: Sequence[Launch]) -> str | None:
    """Fills in the launches' `code`. Returns why some have none, since their counters are worth keeping anyway."""
    kernels = grouped(range(len(launches)), lambda at: _kernel_of_a_cell(launches[at])).values()
    standing_for = {_typical(own, launches): own for own in kernels}
    problem = None
    with ThreadPoolExecutor(min(_MAX_IMPORTS_AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        imports = {
            window: [
                *(pool.submit(source_page, ncu, report, view, window) for view in ("sass", "cuda,sass")),
                pool.submit(stall_page, ncu, report, window),
            ]
            for window in _windows(sorted(standing_for))
        }
        for window, (sass, correlated, stalls) in imports.items():
            names = [launch.kernel for launch in launches[window.skip :][: window.limit]]
            try:
                found = read_code(sass.result(), names, read_samples(stalls.result()), read_places(correlated.result()))
            except UnusableOutput as error:
                problem = str(error)
                continue
            for position, code in enumerate(found, window.skip):
                for at in standing_for.get(position, ()):
                    launches[at].code = code
    return problem


def _kernel_of_a_cell(launch: Launch) -> tuple[object, ...]:
    """What launches share if one's code will do for all. A JIT compiler may give two kernels one name."""
    registers = launch.metrics.get("launch__registers_per_thread")
    return launch.process, *launch.ranges, launch.kernel, launch.block, registers


def _typical(positions: Sequence[int], launches: Sequence[Launch]) -> int:
    """The first of these launches that is about as long as the longest."""
    longest = max(launches[at].duration_ns or 0 for at in positions)
    return next(at for at in positions if (launches[at].duration_ns or 0) >= longest / 2)


def _windows(positions: Sequence[int]) -> Iterator[Window]:
    """Short runs of launches that hold all these positions, which are sorted."""
    while positions:
        inside = [at for at in positions[:_LAUNCHES_IN_AN_IMPORT] if at < positions[0] + _LAUNCHES_IN_AN_IMPORT]
        yield Window(inside[0], inside[-1] - inside[0] + 1)
        positions = positions[len(inside) :]
