"""Finds the GPU labels whose figures come from unlike machines, and so cannot be set side by side."""

from collections import defaultdict
from collections.abc import Sequence

from kernelsweep.analysis.cell_results import CellResults

_TRAITS = {"gpu_name": "GPU models", "driver": "drivers", "cpu": "kinds of host"}


def note_mixed_machines(cells: Sequence[CellResults]) -> None:
    measured, origins = defaultdict(list), defaultdict[str, dict[int, dict[str, str]]](dict)
    for cell in cells:
        label = cell.entry["columns"]["gpu"]
        if results := [*filter(None, (*map(cell.measured, ("timing", "profile", "trace")), *cell.comparisons))]:
            measured[label].append(cell)
            origins[label].update({id(result.origin): result.origin for result in results})
    for label, distinct in origins.items():
        values = {name: sorted({each[name] for each in distinct.values() if name in each}) for name in _TRAITS}
        if mixed := [f"{_TRAITS[name]} ({', '.join(seen)})" for name, seen in values.items() if len(seen) > 1]:
            remedy = "Measure its cells again on one kind of machine"
            for cell in measured[label]:
                cell.mixed_machines = f"the label {label} mixes {' and '.join(mixed)}. {remedy}"
