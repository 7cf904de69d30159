"""The report's "Ranking" section: a table of each experiment's arms, the fastest first, for each baseline."""

from collections import Counter
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from kernelsweep.present.views.aggregation import Key
from kernelsweep.present.views.ranking import Arm, Contest, Ranking
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.units import plain_text
from kernelsweep.results.cell_coverage import name_left_out
from kernelsweep.results.terminal_overview import counted
from kernelsweep.results.winner_sentences import duration

_CLOCK_NOTES = {"trace_time_ns": "the GPU's busy time in the trace", "ncu_time_ns": "the kernels' time under ncu"}


class RankingRow(NamedTuple):
    """One arm. Only a ranked arm has a rank and means."""

    rank: int | None
    arm: str
    time: str
    speedup: str
    # Its speed as a share of the fastest arm's.
    share: float
    # A verdict, `mixed` or `baseline`; or what went wrong.
    badge: str
    detail: str


class RankingTable(NamedTuple):
    """One ranking, with the arms' comparisons with one baseline."""

    scope: str
    time_title: str
    speedup_title: str
    rows: list[RankingRow]
    note: str
    # Whether it repeats a ranking for a further baseline.
    is_further: bool


def ranking_tables(contest: Contest, ranking: Ranking) -> list[RankingTable]:
    arms, tables = [*ranking.ranked, *ranking.unranked], list[RankingTable]()
    names = [contest.naming.value("baseline", label) for label in contest.comparisons] or [""]
    names[0] = next((arm.name for arm in arms if arm.is_baseline), names[0])
    order = f"speedup over {names[0]}" if ranking.column == "speedup" else "time"
    note = "Not ranked: no cell has a time for all of them."
    note = f"Ranked by {order}. {coverage_of(contest, ranking)}" if ranking.shared else note
    time_title = contest.naming.title(contest.clock or "")
    for label, name in zip(contest.comparisons or [""], names, strict=True):
        rows, is_further = [_row(contest, ranking, arm, label) for arm in arms], bool(tables)
        title = f"Speedup over {name}" * (is_further or any(row.speedup for row in rows))
        tables.append(RankingTable(ranking.scope, time_title, title, rows, note, is_further))
    return tables


def coverage_of(contest: Contest, ranking: Ranking) -> str:
    """The sentence that says which cells a ranking covers."""
    count, total = len(ranking.shared), len(ranking.shared) + len(ranking.left_out)
    noun = "cases" if contest.work_axes == ["case"] else "cells"
    clock = f" Times are {_CLOCK_NOTES[contest.clock]}." if contest.clock in _CLOCK_NOTES else ""
    if ranking.left_out and ranking.shared:
        cells = [
            [dict(zip(contest.work_axes, c, strict=True)) for c in own] for own in (ranking.left_out, ranking.shared)
        ]
        covers = "Geometric mean over" if count > 1 else "From"
        which = name_left_out(cells[0], cells[1], contest.spell)
        return f"{covers} {count:,} of {total:,} {noun}. Left out, since not all have a time there: {which}.{clock}"
    if count == 1:
        return f"From one cell.{clock}"
    sizes = {axis: len({cell[n] for cell in ranking.shared}) for n, axis in enumerate(contest.work_axes)}
    varied = " and ".join(contest.naming.title(axis) for axis, size in sizes.items() if size > 1)
    return f"Geometric mean over all {count:,} {noun}{f', which vary in {varied}' * (noun == 'cells')}.{clock}"


def ratio_text(ratio: float) -> str:
    """A ratio, with a further digit near 1, so that a small difference does not read as none."""
    return f"{plain_text(ratio, 4 if 1 < ratio < 1.02 else 3)}×"


def time_text(contest: Contest, arm: Arm, cells: Sequence[Key]) -> str:
    mean = geometric_mean([arm.entries[cell].row[contest.clock or ""] for cell in cells])
    return duration(mean).replace("us", "µs")


def _row(contest: Contest, ranking: Ranking, arm: Arm, baseline: str) -> RankingRow:
    versus = contest.comparisons.get(baseline, {})
    found = {cell: versus.get((entry.cell, entry.row["case"])) for cell, entry in arm.entries.items()}
    compared = {cell: entry for cell, entry in found.items() if entry and entry.row["speedup"]}
    rivals = [entry for entry in compared.values() if not entry.is_baseline]
    badge, details = _verdict(contest, rivals) if rivals else ("baseline" * (bool(compared) or arm.is_baseline), [])
    details[:0] = [f"{counted(arm.gaps)}, of {len(arm.entries):,}"] * bool(arm.gaps)
    fault = next((status for status in ("wrong", "failed", "timeout") if arm.has([status])), None)
    if arm not in ranking.means:
        return RankingRow(None, arm.name, "", "", 0, fault or badge, "; ".join(details))
    speedups = [compared[cell].row["speedup"] for cell in ranking.shared if cell in compared]
    return RankingRow(
        ranking.ranked.index(arm) + 1,
        arm.name,
        time_text(contest, arm, ranking.shared),
        ratio_text(geometric_mean(speedups)) if len(speedups) == len(ranking.shared) else "",
        ranking.means[arm] / ranking.means[ranking.ranked[0]],
        fault or badge,
        "; ".join(details),
    )


def _verdict(contest: Contest, entries: Sequence[Entry]) -> tuple[str, list[str]]:
    """An arm's badge and its details. The badge is only as strong as all verdicts, also those outside the mean."""
    verdicts = Counter(entry.row["verdict"] or "no verdict" for entry in entries)
    objections = contest.objections(entries)
    badge = "mixed" if len(verdicts) > 1 or objections else "".join(verdicts)
    speedups = [entry.row["speedup"] for entry in entries]
    if entries[1:]:
        spread = f"speedups from {ratio_text(min(speedups))} to {ratio_text(max(speedups))}"
        cells = f"{len(entries):,} cells" if [*verdicts] == ["no verdict"] else counted(verdicts)
        return badge, [f"{cells}, with {spread}", *objections]
    low, high = (entries[0].row[name] for name in ("speedup_low", "speedup_high"))
    interval = f", from {low:.3f} to {high:.3f}" if low and high else ""
    return badge, [f"speedup {ratio_text(speedups[0])} in one cell{interval}", *objections]
