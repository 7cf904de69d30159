"""Reads the plan file, which lists the cells of a sweep.

To keep it small, what several cells have in common is stored once, as a "kind" that each of them refers to.
"""

import json
from typing import Any, NamedTuple


class Plan(NamedTuple):
    """The content of the plan file, with each cell's entry expanded in full."""

    cells: list[dict[str, Any]]
    # By batch, the dates of the records that do not count, since files that they read have changed.
    outdated: dict[str, list[int]]
    fingerprint: dict[str, str]


class Trial(NamedTuple):
    """A tuned cell's place in its search."""

    # Its name, tuned axes, size and budget, and the criterion of its final round. Its cells share this object.
    problem: dict[str, Any]
    # From 1, in the order of trying. None for a cell that only stands for its problem.
    number: int | None
    is_winner: bool
    # For the other finalists, the key of their comparison with the winner.
    final: str | None


def planned_cells(plan_file: bytes) -> list[dict[str, Any]]:
    return read_plan(plan_file).cells


def read_plan(plan_file: bytes) -> Plan:
    content, entries = json.loads(plan_file), []
    for versus in (versus for kind in content["kinds"] for versus in kind["baselines"]):
        versus["secondary_margins"] = tuple(map(tuple, versus.get("secondary_margins", ())))
    for number, values, spellings, keys, compared, reference, file, *tuned in content["cells"]:
        entry = dict(kind := content["kinds"][number])
        entry["columns"], entry["spellings"] = dict(zip(kind["columns"], values, strict=True)), spellings
        entry["kind"], entry["reference_row"], entry["file"] = number, reference, file
        entry["runs"] = dict(zip(kind["runs"], keys, strict=True))
        pairs = zip(kind["baselines"], compared, strict=True)
        entry["baselines"] = [{**v, "row": row, "key": key, "has_equal_key": equal} for v, (row, key, equal) in pairs]
        entry["trial"] = Trial(content["problems"][tuned[0][0]], *tuned[0][1:]) if tuned else None
        entries.append(entry)
    return Plan(entries, content.get("outdated", {}), content.get("fingerprint", {}))
