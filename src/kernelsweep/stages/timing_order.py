"""Lays out one timing block: which cells share a process, and in which order.

A cell's time depends on its position in its process and on the cells before it. So a block is laid out as a table, with
a column for each process and a row for each position, and both arms of a comparison are in the same row. `Arm` and
`Pair` hold what a timing job has measured so far.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from kernelsweep.grouping import chunks, grouped
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.model.measure_registry import SECONDARY, BlockValues
from kernelsweep.stats.robust_averages import interquartile_mean
from kernelsweep.store.jobs import Comparison

# Creating a CUDA context takes at least as long as timing this many small cells.
_CONTEXT_COST_IN_CELLS = 16

# What one process measured of one cell, as a record stores it.
Process = dict[str, Any]


@dataclass(eq=False)
class Arm:
    """One side of a comparison in progress: a cell as a candidate or as a baseline, with its measurements so far."""

    run: Run
    # Whether it needs a time of its own, whatever happens to its comparisons.
    wanted: bool = False
    stopped: bool = False
    has_failed: bool = False
    compared: bool = False
    processes: list[Process] = field(default_factory=list)


@dataclass(eq=False)
class Pair:
    """A comparison in progress. Each list of two holds the cell's values, then the baseline's, block by block."""

    comparison: Comparison
    cell: Arm
    baseline: Arm
    processes: list[list[Process]] = field(default_factory=lambda: [[], []])
    # For each case, the time of each block.
    blocks: dict[str, BlockValues] = field(default_factory=dict)
    _secondary: dict[str, BlockValues] = field(default_factory=dict)

    def add_block(self, cell: Process, baseline: Process) -> None:
        shared = [case for case in cell["samples"] if case in baseline["samples"]]
        for side, process in enumerate((cell, baseline)):
            self.processes[side].append(process)
            for case in shared:
                self.blocks.setdefault(case, [[], []])[side].append(interquartile_mean(process["samples"][case]))
            for measure in SECONDARY:
                if samples := process.get(measure.columns.value):
                    self._secondary.setdefault(measure.name, [[], []])[side].append(interquartile_mean(samples))

    @property
    def secondary(self) -> dict[str, BlockValues]:
        """The secondary measures that both arms gave in every block."""
        blocks = len(self.processes[0])
        return {name: values for name, values in self._secondary.items() if all(len(own) == blocks for own in values)}


# Comparisons of one baseline that run at the same position.
Row = list[Pair]


@dataclass(eq=False)
class Slot:
    """One position in one process: the arm that runs there, and what was measured."""

    arm: Arm
    measured: Process | None = None


class BlockLayout:
    """The processes of one block in starting order, and the slots of each comparison's two arms."""

    def __init__(self, pairs: Sequence[Pair], decided: Sequence[Pair], alone: Sequence[list[Arm]], random: Random):
        """Lays out `pairs`, and may use `decided` pairs to fill gaps.

        `alone` has the arms that no comparison needs, grouped by process.
        """
        self._random = random
        self._decided = grouped(decided, _programs)
        self._sort_keys = defaultdict[object, float](random.random)
        self._by_arms: dict[tuple[Arm, ...], list[Slot]] = {}
        self.processes = [[*map(Slot, random.sample(arms, len(arms)))] for arms in alone]
        # The cell's slot, then the baseline's.
        self.slots: dict[Pair, tuple[Slot, Slot]] = {}
        for of_one_program in grouped(pairs, lambda pair: pair.baseline.run.process).values():
            self._add_comparisons(of_one_program)
        random.shuffle(self.processes)

    def _add_comparisons(self, pairs: list[Pair]) -> None:
        """Adds the processes for comparisons whose baselines are all one program."""

        def width(own: list[Pair]) -> int:
            # With one more process, the baselines run at most half as often as all their candidates.
            return 2 if 2 * len(own) > len(pairs) else 1

        groups = grouped(pairs, _programs)
        if within := groups.pop((pairs[0].baseline.run.process,) * 2, []):
            self._add_mixed(self._rows_of(within, width(within)))
        max_rows = _max_pairs_per_baseline([*groups.values()]) if self._decided else Counter[Arm]()
        self._add_separate(
            [
                self._rows_of([*own, *_padding_pairs(own, self._decided.get(programs, []), max_rows)], width(own))
                for programs, own in groups.items()
            ]
        )

    def _rows_of(self, pairs: list[Pair], width: int) -> list[Row]:
        """The pairs as rows, in random order. A baseline has as many rows as it takes to hold its candidates."""
        rows = []
        for baseline, own in grouped(pairs, lambda pair: pair.baseline).items():
            for number, row in enumerate(chunks(self._random.sample(own, len(own)), width)):
                # Short rows go last, where they shift nothing. All programs use the same random sort keys, so they can
                # share the baselines' processes.
                rows.append(((-len(row), number, self._sort_keys[baseline, number]), row))
        return [row for _, row in sorted(rows, key=lambda each: each[0])]

    def _add_mixed(self, rows: list[Row]) -> None:
        """Adds processes for arms that are all one program.

        Each row is spread over the processes at random, so both arms also have similar cells before them.
        """
        columns: list[list[Slot]] = [[] for _ in range(len(rows[0]) + 1)]
        for row in rows:
            baseline, cells = Slot(row[0].baseline), [Slot(pair.cell) for pair in row]
            self.slots.update((pair, (cell, baseline)) for pair, cell in zip(row, cells, strict=True))
            for column, slot in zip(columns, self._random.sample([baseline, *cells], len(row) + 1), strict=False):
                column.append(slot)
        self.processes += columns

    def _add_separate(self, tables: list[list[Row]]) -> None:
        """Adds processes for arms of different programs. There is one table for each program of the candidates."""
        shared: list[list[Arm]] = []
        for rows in sorted(tables, key=len, reverse=True):
            arms = [row[0].baseline for row in rows]
            # If a longer process of baselines starts with the same arms, it can be shared.
            if longer := next((each for each in shared if each[: len(arms)] == arms), None):
                arms = longer
            elif len(arms) > 1:
                shared.append(arms)
            baselines = self._process_of(arms)
            for column in range(len(rows[0])):
                own = [row[column] for row in rows if column < len(row)]
                cells = self._process_of([pair.cell for pair in own])
                self.slots.update(zip(own, zip(cells, baselines, strict=False), strict=True))

    def _process_of(self, arms: list[Arm]) -> list[Slot]:
        if (name := tuple(arms)) not in self._by_arms:
            self._by_arms[name] = [*map(Slot, arms)]
            self.processes.append(self._by_arms[name])
        return self._by_arms[name]


def _programs(pair: Pair) -> tuple[object, object]:
    """The baseline's program and the cell's. An arm that needs a process to itself makes its partner run alone too."""
    programs = pair.baseline.run.process, pair.cell.run.process
    return programs if all(programs) else (pair.baseline, pair.cell)


def _max_pairs_per_baseline(groups: list[list[Pair]]) -> Counter[Arm]:
    most = Counter[Arm]()
    for pairs in groups:
        for baseline, count in Counter(pair.baseline for pair in pairs).items():
            most[baseline] = max(most[baseline], count)
    return most


def _padding_pairs(pairs: list[Pair], decided: list[Pair], max_rows: Counter[Arm]) -> list[Pair]:
    """Decided pairs that keep a program's rows aligned with the others', if that costs less than separate baselines."""
    if not decided:
        return []
    missing, spare = max_rows - Counter(pair.baseline for pair in pairs), grouped(decided, lambda pair: pair.baseline)
    padding = [pair for baseline, count in missing.items() for pair in spare.get(baseline, [])[:count]]
    budget = len(pairs) + _CONTEXT_COST_IN_CELLS * bool(pairs[0].baseline.run.gpu)
    return padding if len(padding) == missing.total() <= budget else []
