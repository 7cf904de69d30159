"""The steps of a comparison, which the command and the Python function share."""

import sys
import time
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from kernelsweep.backends.nvidia.devices import visible_devices, why_no_device
from kernelsweep.comparing.arms import Kind, kind_of_all
from kernelsweep.comparing.command_study import command_study
from kernelsweep.comparing.function_study import function_study, kernelbench_study
from kernelsweep.comparing.options import Options, check_for_device, check_options
from kernelsweep.comparing.saved_project import check_can_save, save_project
from kernelsweep.comparing.study import Study
from kernelsweep.comparing.sweep_process import PROJECT, locked_project, run_sweep
from kernelsweep.errors import KernelsweepError
from kernelsweep.host.failure_reasons import CHANGED_DURING_THE_SWEEP
from kernelsweep.store import layout

if TYPE_CHECKING:
    import pyarrow as pa


class Outcome(NamedTuple):
    """A finished comparison."""

    study: Study
    # Its paths are valid from the current folder.
    summary: "pa.Table"
    # In seconds since the epoch. What was measured before then came from the store.
    started_at: float
    # What to tell the user about the saved project.
    saved: str | None

    def print_notes(self) -> None:
        """Tells the user on stderr what was chosen for them, and where the project is."""
        for note in filter(None, (*self.study.notes, self.saved)):
            print(f"kernelsweep: {note}", file=sys.stderr)


def study_of(arms: Sequence[str], options: Options) -> Study:
    """The study for these arguments. Raises for a mistake in them, and writes nothing."""
    kind = kind_of_all(arms)
    check_options(options)
    if kind is Kind.COMMAND:
        study = command_study(arms, options)
    else:
        study = function_study(arms, options) if kind is Kind.FUNCTION else kernelbench_study(arms, options)
    check_for_device(options, study.device)
    if options.save:
        check_can_save(options.save, options.spelled("save"))
    return study


def run_comparison(study: Study, needed_afterwards: Sequence[str]) -> Outcome:
    """Measures what is not stored yet. The modules in `needed_afterwards` are imported while the sweep starts."""
    if study.device == "cuda" and not visible_devices():
        remedy = f"To measure on the host, give {study.options.spelled('device', 'cpu')}"
        raise KernelsweepError(f"There is no GPU to run on ({why_no_device()[0]}). {remedy}.")
    with locked_project() as lock:
        started_at = time.time()
        run_sweep(study, lock, lambda: [*map(import_module, ("pyarrow.parquet", *needed_afterwards))])
        summary = _read_summary(study)
        reasons = filter(None, summary["reason"].to_pylist())
        if study.if_it_writes_a_named_file and any(CHANGED_DURING_THE_SWEEP in reason for reason in reasons):
            run_sweep(study := study.if_it_writes_a_named_file(), lock)
            summary = _read_summary(study)
        saved = save_project(study, study.options.save) if study.options.save else None
        return Outcome(study, summary, started_at, saved)


def _read_summary(study: Study) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    with (PROJECT / layout.SUMMARY).open("rb") as file:
        summary = pq.ParquetFile(file).read(use_threads=False)
    for name in map(study.column, ("log", "ncu_report")):
        if any(paths := summary[name].to_pylist()):
            moved = pa.array([path and str(PROJECT / path) for path in paths], summary[name].type)
            summary = summary.set_column(summary.column_names.index(name), name, moved)
    return summary
