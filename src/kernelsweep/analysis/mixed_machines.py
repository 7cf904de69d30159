"""Finds the GPU labels whose figures come from unlike machines, and so cannot be set side by side."""

from collections import defaultdict
from collections.abc import Sequence

from kernelsweep.analysis.cell_results import CellResults
from kernelsweep.analysis.results import SetUp

_TRAITS = {"gpu_name": "GPU models", "driver": "drivers", "cpu": "kinds of host"}


def note_mixed_machines(cells: Sequence[CellResults]) -> None:
    measured, set_ups = defaultdict(list), defaultdict[str, set[SetUp]](set)
    for cell in cells:
        label = cell.entry["columns"]["gpu"]
        if results := [*filter(None, (*map(cell.measured, ("timing", "profile", "trace")), *cell.comparisons))]:
            measured[label].append(cell)
            set_ups[label].update([result.set_up for result in results])
    for label, distinct in set_ups.items():
        values = {name: sorted({each.origin[name] for each in distinct if name in each.origin}) for name in _TRAITS}
        if mixed := [f"{_TRAITS[name]} ({', '.join(seen)})" for name, seen in values.items() if len(seen) > 1]:
            remedy = "Measure its cells again on one kind of machine"
            for cell in measured[label]:
                cell.mixed_machines = f"the label {label} mixes {' and '.join(mixed)}. {remedy}"
