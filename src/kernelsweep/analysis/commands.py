"""The commands behind the results. The first of the cells that share their settings and build stands for them all."""

from collections import Counter
from collections.abc import Sequence

from kernelsweep.analysis.arrow_types import storable
from kernelsweep.analysis.cell_results import CellResults
from kernelsweep.analysis.reductions import Row


def command_rows(cells: Sequence[CellResults]) -> list[list[Row]]:
    """For each cell, those of which it is the first user in its experiment."""
    alike, known = Counter(cell.entry["kind"] for cell in cells), dict[tuple[str, ...], Row]()
    rows: list[list[Row]] = [[] for _ in cells]
    for own, cell in zip(rows, cells, strict=True):
        count = alike.pop(cell.entry["kind"], 0)
        for stage, command in cell.entry["commands"] if count else ():
            if (key := (cell.entry["columns"]["experiment"], stage, command)) not in known:
                own.append(known.setdefault(key, {"stage": stage, "command": storable(command), "cells": 0}))
            known[key]["cells"] += count
    return rows
