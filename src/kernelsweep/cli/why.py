"""`kernelsweep why` explains the comparisons that match a selection.

It needs only the Parquet tables. Without a profile, it takes a cell's machine code from its build.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from kernelsweep.backends.nvidia.cuobjdump import machine_code
from kernelsweep.config.figure_and_table_models import Presentation
from kernelsweep.errors import UnusableOutput
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.why_text import BuiltCode, WhyText
from kernelsweep.readers.kernel_names import demangled
from kernelsweep.results.cell_results import CellResults, join_results
from kernelsweep.results.kernel_resources import compiled_kernels
from kernelsweep.results.latest_results import Results
from kernelsweep.results.why.machine_code import KernelListing
from kernelsweep.store import layout
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.plan_file import read_plan


def run_why(results: Path, selection: Mapping[str, Sequence[str]], metrics: bool, listing: bool) -> str:
    """Returns the text to print."""
    study, builds = Study(results, Presentation()), _Builds(results)
    return "\n".join(WhyText(study, cache(builds.listings_of), metrics, listing).lines(selection))


class _Builds:
    """The built programs behind a folder of tables."""

    def __init__(self, results: Path) -> None:
        self._results, self._root = results, results.absolute().parent

    def listings_of(self, number: int) -> BuiltCode:
        """The machine code of a cell's kernels. Raises UnusableOutput with the reason if it is unknown."""
        kernels, have_run = compiled_kernels(cell := self._cells[number])
        if not kernels:
            raise UnusableOutput(
                "it ran a kernel that its build did not compile" if have_run else "no kernel was built for it"
            )
        if not ((folder := BuildFolder(self._root, cell.entry["build"])).is_intact() and folder.out.is_file()):
            raise UnusableOutput("its build left no file {out} here")
        listings = machine_code(folder.out, {kernel["function"] for kernel in kernels})
        found = [(each["function"], listings.get((each["function"], each["arch"]))) for each in kernels]
        if missing := next((symbol for symbol, listing in found if not listing), None):
            raise UnusableOutput(f"cuobjdump does not list {demangled(missing)}")
        return BuiltCode([KernelListing(demangled(symbol), text or "", text) for symbol, text in found], have_run)

    @cached_property
    def _cells(self) -> list[CellResults]:
        plan, parts, summary = (self._root / each for each in (layout.PLAN_FILE, layout.PARTS_IN_USE, layout.SUMMARY))
        is_here = all(map(Path.exists, (plan, parts, summary))) and summary.parent.samefile(self._results)
        # A newer plan may number its cells differently.
        if not is_here or plan.stat().st_mtime_ns > summary.stat().st_mtime_ns:
            raise UnusableOutput("the builds behind these tables are not here")
        entries, outdated, _ = read_plan(plan.read_bytes())
        return join_results(entries, Results(self._root, json.loads(parts.read_bytes()), outdated=outdated))
