"""What should make a reader doubt a row's figures, though nothing failed."""

from collections.abc import Container

from kernelsweep.analysis.reductions import Row
from kernelsweep.analysis.results import Result

_DOUBTED = frozenset({"disturbances", "own_client"})
_OWN_CLIENT = (
    "the program has a CUPTI client of its own, which may have switched records off. "
    "To read its log instead, set trace: {format: cupti-log}"
)


def comparison_doubts(versus: Row, comparison: Result | None, verdicts: Container[str], case: str) -> list[str]:
    doubts = []
    if versus["has_equal_key"] or (comparison and comparison.figures.get("twins")):
        doubts.append(f"identical arms: the same binary, command and environment as the baseline {versus['label']}")
    if comparison and case in comparison.figures["times"] and case not in verdicts:
        doubts.append(f"no verdict: the baseline {versus['label']} has no time for this case")
    return doubts


def doubt_columns(doubts: list[str], measurements: list[tuple[str, Result | None]]) -> Row:
    """`disturbed` is null where there were no readings."""
    if not doubts and all(not r or _DOUBTED.isdisjoint(r.figures) for _, r in measurements):
        return {"disturbed": None, "warning": None}
    watched = [(stage, r.figures["disturbances"]) for stage, r in measurements if r and "disturbances" in r.figures]
    disturbed = [f"disturbed {stage}: the GPU was {' and '.join(causes)}" for stage, causes in watched if causes]
    own_client = [_OWN_CLIENT] * any(result and "own_client" in result.figures for _, result in measurements)
    warning = "; ".join([*doubts, *own_client, *disturbed])
    return {"disturbed": bool(disturbed) if watched else None, "warning": warning or None}
