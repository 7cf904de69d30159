"""Ranks the arms of an experiment, on the cells that all of them have.

An arm that went wrong anywhere is not ranked: it cannot win, and it takes no cell away from the others.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import geometric_mean

from kernelsweep.config.figure_and_table_models import Table
from kernelsweep.grouping import grouped
from kernelsweep.model.measure_registry import SECONDARY, TIME
from kernelsweep.present.views.aggregation import Key
from kernelsweep.present.views.labels import Naming
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.missing_values import gap_by_status, gap_notes
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection
from kernelsweep.results.row_warnings import verdict_conflict

# An experiment without the stage `timing` is ranked by the first of the others that it has.
_CLOCKS = ("time_ns", "trace_time_ns", "ncu_time_ns")


@dataclass(eq=False)
class Arm:
    """One competitor, such as a kernel with its flags."""

    name: str
    # By their values of the axes that say what work they do.
    entries: dict[Key, Entry]
    timed: set[Key]

    @cached_property
    def is_baseline(self) -> bool:
        return all(entry.is_baseline for entry in self.entries.values())

    @property
    def gaps(self) -> Counter[str]:
        return Counter(gap_by_status(entry) for cell, entry in self.entries.items() if cell not in self.timed)

    def has(self, statuses: Sequence[str], among: set[Key] | None = None) -> bool:
        """Whether a cell lacks its time for one of these reasons. A profile that fails leaves the time valid."""
        untimed = self.entries.keys() - self.timed
        return any(self.entries[cell].row["status"] in statuses for cell in untimed if among is None or cell in among)


@dataclass
class Ranking:
    """The arms of an experiment, or of the part of it that `scope` names."""

    scope: str
    # The fastest first, unless they share no cell.
    ranked: list[Arm]
    unranked: list[Arm]
    # The cells that all ranked arms have, and the others.
    shared: list[Key]
    left_out: list[Key]
    # The column that decides: `speedup`, which is free of drift between the arms' runs, or else a time.
    column: str
    means: dict[Arm, float] = field(default_factory=dict)

    def speed(self, arm: Arm, cell: Key) -> float:
        value: float = arm.entries[cell].row[self.column]
        return value if self.column == "speedup" else 1 / value


class Contest:
    """One experiment's entries, with the axes along which they compete and those that say what work they do."""

    def __init__(self, study: Study, experiment: str) -> None:
        # Naming `baseline` brings in the comparisons with every one.
        view = Table(experiment=[experiment], rows=["baseline"], values=[*_CLOCKS])
        self.selection = selection = Selection(study, view, ("experiments", experiment))
        self.naming = Naming(selection)
        first = next(
            (b for name, b in study.own_rows("summary", "experiment", "baseline") if name == experiment and b), None
        )
        by_baseline = grouped(selection.entries, lambda entry: entry.row["baseline"] or first)
        self.entries = by_baseline[first]
        # By each baseline's label, with the first one first.
        self.comparisons = {
            label: {(entry.cell, entry.row["case"]): entry for entry in by_baseline[label]}
            for label in dict.fromkeys((first, *by_baseline))
            if label
        }
        self.clock = next((name for name in _CLOCKS if any(entry.row[name] for entry in self.entries)), None)
        self.margin: float = max(selection.own(entry, "margin") or 0 for entry in self.entries) or TIME.default_margin
        competing = self._competing_axes()
        self._arm_axes = selection.varying(competing) or ["kernel"]
        # Arms that were never compared may do different work, and so each gets a ranking of its own.
        self._scope_axes = selection.varying(
            [a for a in selection.arms if a not in (*competing, "baseline")], competing
        )
        others = [axis for axis in study.axes if axis not in (*selection.arms, *competing)]
        self.work_axes = selection.varying(others)

    def rankings(self) -> list[Ranking]:
        scopes = grouped(self.entries, lambda entry: entry.key(self._scope_axes)).values()
        return [ranking for entries in scopes for ranking in self._rankings_of(entries)] if self.clock else []

    def _competing_axes(self) -> list[str]:
        axes = [axis for axis in self.selection.study.axes if axis != "case"]
        if pairs := [entry for entry in self.selection.entries if entry.baseline and not entry.is_baseline]:
            return [axis for axis in axes if any(entry.row[axis] != entry.baseline[axis] for entry in pairs)]
        kernels = grouped(self.entries, lambda entry: entry.row["kernel"]).values()
        # An axis that only some kernels have is one of their settings.
        settings = [axis for axis in axes if len({own[0].row[axis] is None for own in kernels}) > 1]
        return [axis for axis in axes if axis in settings or (axis in self.selection.arms and axis != "gpu")]

    def _rankings_of(self, entries: list[Entry]) -> list[Ranking]:
        """One ranking if the arms share a cell, or else one for each value of an axis at which they do."""
        if (whole := self._ranking(entries, [])).shared or not whole.ranked:
            return [whole]
        for axis in sorted(self.work_axes, key=lambda axis: len({entry.row[axis] for entry in entries})):
            parts = grouped(entries, lambda entry: entry.row[axis])  # noqa: B023
            rankings = [self._ranking(own, [axis]) for own in parts.values()]
            if all(each.shared or not each.ranked for each in rankings) and any(each.ranked[1:] for each in rankings):
                return rankings
        return [whole]

    def _ranking(self, entries: list[Entry], split: list[str]) -> Ranking:
        arms = []
        for key, own in grouped(entries, lambda entry: entry.key(self._arm_axes)).items():
            cells = {entry.key(self.work_axes): entry for entry in own}
            timed = {cell for cell, entry in cells.items() if entry.row[self.clock or ""]}
            arms.append(Arm(self._name_arm(key), cells, timed))
        right = [arm for arm in arms if arm.timed and not arm.has(["wrong"])]
        # A cell that no arm can run, such as one that is too large, counts against none.
        possible = set[Key]().union(*(arm.timed for arm in right))
        ranked = [arm for arm in right if not arm.has(["failed", "timeout"], possible)] or right
        every = dict.fromkeys(cell for arm in arms for cell in arm.entries)
        shared = {cell: None for cell in every if ranked and all(cell in arm.timed for arm in ranked)}
        is_paired = all(arm.entries[cell].row["speedup"] for arm in ranked for cell in shared)
        axes = [*self._scope_axes, *split]
        ranking = Ranking(
            ", ".join(self.spell(axis, entries[0].row[axis]) for axis in axes if entries[0].row[axis] is not None),
            ranked,
            [arm for arm in arms if arm not in ranked],
            [*shared],
            [cell for cell in every if cell not in shared],
            "speedup" if is_paired else self.clock or "",
        )
        if shared:
            ranking.means = {arm: geometric_mean([ranking.speed(arm, cell) for cell in shared]) for arm in ranked}
            ranked.sort(key=lambda arm: -ranking.means[arm])
        return ranking

    def objections(self, entries: Iterable[Entry]) -> list[str]:
        """Where another measure, such as latency, contradicts the verdict on time.

        A gain on the GPU that the caller does not see must not stand as a plain `faster`.
        """
        own, compared = self.selection.own, [entry for entry in entries if entry.row["verdict"]]
        conflicts = Counter(
            verdict_conflict(each, entry.row["verdict"], entry.row["speedup"], verdict, own(entry, each.columns.margin))
            for each in SECONDARY
            for entry in compared
            if (verdict := own(entry, each.columns.verdict))
        )
        del conflicts[None]
        return [f"{words}" + f" in {n:,} of {len(compared):,}" * (len(compared) > 1) for words, n in conflicts.items()]

    def caveats(self) -> list[str]:
        """The notes on cells that lack a time, were never checked, or have a warning."""
        gaps = {
            entry: gap_by_status(entry) for entry in self.selection.entries if not entry.row[self.clock or "time_ns"]
        }
        return gap_notes(self.selection, gaps) if self.clock else []

    def _name_arm(self, key: Key) -> str:
        """The arm's name, such as `tiled (O3)`."""
        values = [(axis, value) for axis, value in zip(self._arm_axes, key, strict=True) if value is not None]
        first, *others = [self.naming.key([axis], (value,)) for axis, value in values] or ["none"]
        return f"{first} ({', '.join(others)})" if others else first

    def name_cell(self, cell: Key, among: Sequence[Key]) -> str:
        """The cell's values of the axes that tell it from these others."""
        varying = [n for n in range(len(cell)) if cell[n] is not None and any(each[n] != cell[n] for each in among)]
        return ", ".join(self.spell(self.work_axes[n], cell[n]) for n in varying)

    def spell(self, axis: str, value: object) -> str:
        return f"{self.naming.title(axis)} = {self.naming.value(axis, value)}"
