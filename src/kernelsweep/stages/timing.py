"""Times arms in blocks: a fresh process for each, in an order that is drawn again for every block."""

import math
import random
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kernelsweep.stages.execute import execute
from kernelsweep.stages.outcome import Outcome
from kernelsweep.stages.timers import make_timer
from kernelsweep.stages.twins import are_twins
from kernelsweep.stages.workspace import Workspace
from kernelsweep.stats.location import interquartile_mean
from kernelsweep.stats.sequential import is_settled
from kernelsweep.store.jobs import Comparison, Contest
from kernelsweep.store.records import Record
from kernelsweep.store.work import Run, sharing_a_process

WARM_UP = -1
# A batch's comparisons are all in flight for ten blocks. Where a block takes longer than this, they take turns.
_SECONDS_A_BLOCK = 60
_FEWEST_CELLS = 32


@dataclass(eq=False)
class Arm:
    run: Run
    # Whether it needs a time of its own, whatever becomes of its comparisons.
    wanted: bool = False
    stopped: bool = False
    compared: bool = False
    processes: list[dict[str, Any]] = field(default_factory=list)
    times: dict[str, list[float]] = field(default_factory=dict)

    def add(self, process: dict[str, Any]) -> None:
        self.processes.append(process)
        for case, samples in process["samples"].items():
            self.times.setdefault(case, []).append(interquartile_mean(samples))


@dataclass(eq=False)
class Pair:
    comparison: Comparison
    cell: Arm
    baseline: Arm

    def blocks(self) -> dict[str, list[list[float]]]:
        shared = [case for case in self.cell.times if case in self.baseline.times]
        return {case: [self.cell.times[case][:], self.baseline.times[case][:]] for case in shared}


def work(workspace: Workspace) -> None:
    for contest in workspace.job.contests:
        blocks = Blocks(workspace, _not_yet_settled(workspace, contest))
        blocks.warm_up()
        started = time.monotonic()
        blocks.run(limit=1)
        left, seconds = blocks.unfinished(), time.monotonic() - started
        parts = min(math.ceil(seconds / _SECONDS_A_BLOCK), left.size // _FEWEST_CELLS)
        for each in [Blocks(workspace, part) for part in left.divided(parts)] if parts > 1 else [blocks]:
            each.run()


def _not_yet_settled(workspace: Workspace, contest: Contest) -> Contest:
    settled = workspace.settled
    left = Contest(alone=[run for run in contest.alone if run.key not in settled])
    for pair in contest.comparisons:
        if pair.key not in settled and all(settled.get(arm.key, "ok") == "ok" for arm in (pair.cell, pair.baseline)):
            left.comparisons.append(pair)
    for key in {run.key for run in contest.runs} - {run.key for run in left.runs}:
        workspace.pass_over(key)
    return left


class Blocks:
    def __init__(self, workspace: Workspace, contest: Contest) -> None:
        self._workspace = workspace
        self._seed = random.SystemRandom().getrandbits(48)
        self._order, self._block = random.Random(self._seed), 0
        # Two tables, so that a cell whose key equals its baseline's is still an arm of its own.
        self._cells: dict[str, Arm] = {}
        self._baselines: dict[str, Arm] = {}
        self._pairs = [
            Pair(pair, self._arm(self._cells, pair.cell), self._arm(self._baselines, pair.baseline))
            for pair in contest.comparisons
        ]
        for run in contest.alone:
            arms = [table[run.key] for table in (self._cells, self._baselines) if run.key in table]
            for arm in arms or [self._arm(self._cells, run)]:
                arm.wanted = True

    def _arm(self, table: dict[str, Arm], run: Run) -> Arm:
        if run.key not in table:
            table[run.key] = Arm(run, stopped=not self._workspace.may_run(run))
        return table[run.key]

    def warm_up(self) -> None:
        # Arms without a time warm up first: if one fails again, its partner need not start at all.
        for wanted in (True, False):
            self._retire()
            for group in self._groups(wanted):
                self._run_group(group, WARM_UP, 0)
        self._retire()

    def run(self, limit: float = math.inf) -> None:
        while self._block < limit and (groups := self._groups()):
            self._order.shuffle(groups)
            for position, group in enumerate(self._shuffled_inside(groups) if self._pairs else groups):
                self._run_group(group, self._block, position)
            self._block += 1
            self._retire()

    def unfinished(self) -> Contest:
        arms = [*self._cells.values(), *self._baselines.values()]
        wanted = {arm.run.key: arm.run for arm in arms if arm.wanted and not arm.stopped}
        return Contest([pair.comparison for pair in self._pairs], [*wanted.values()])

    def _groups(self, wanted: bool | None = None) -> list[dict[Run, Arm]]:
        """The arms that still run, by process. A baseline never shares one with the cells that it judges."""
        groups = []
        for table in (self._baselines, self._cells):
            active = [arm.run for arm in table.values() if not arm.stopped and wanted in (None, arm.wanted)]
            groups += [{run: table[run.key] for run in group} for group in sharing_a_process(active)]
        return groups

    def _shuffled_inside(self, groups: list[dict[Run, Arm]]) -> list[dict[Run, Arm]]:
        """A batch's cells are affected by those before them. Each takes its baseline's turn, to be affected alike."""
        draws = {key: self._order.random() for key in (*self._baselines, *self._cells)}
        baseline_of = {pair.cell: pair.baseline for pair in self._pairs}

        def turn(arm: Arm) -> tuple[float, float]:
            return draws[baseline_of.get(arm, arm).run.key], draws[arm.run.key]

        return [{arm.run: arm for arm in sorted(group.values(), key=turn)} for group in groups]

    def _run_group(self, arms: dict[Run, Arm], block: int, position: int) -> None:
        for run, outcome in execute(self._workspace, arms, partial(make_timer, self._workspace)):
            arm = arms[run]
            if outcome.status == "ok" and arm.times and outcome.evidence["samples"].keys() != arm.times.keys():
                changed = sorted(outcome.evidence["samples"].keys() ^ arm.times.keys())
                outcome = Outcome("failed", f"not every process reports the cases {changed[:5]}")
            if outcome.status != "ok":
                # An equal arm's success must not replace this record.
                for table in (self._cells, self._baselines):
                    table.get(run.key, arm).stopped = True
                self._workspace.store_run(run, outcome)
            elif block != WARM_UP and not arm.stopped:
                arm.add({"block": block, "position": position, **outcome.evidence})

    def _retire(self) -> None:
        """Stores what is decided, so that it uses no more GPU time and survives a kill."""
        running = [pair for pair in self._pairs if not (pair.cell.stopped or pair.baseline.stopped)]
        self._pairs = [pair for pair in running if not self._store_if_settled(pair)]
        in_pairs = {arm for pair in self._pairs for arm in (pair.cell, pair.baseline)}
        for arm in [*self._baselines.values(), *self._cells.values()]:
            if arm.stopped or arm in in_pairs:
                continue
            if arm.compared or len(arm.processes) >= arm.run.options["repeats"]:
                evidence = {"seed": self._seed, "processes": arm.processes}
                self._workspace.store_run(arm.run, Outcome("ok", evidence=evidence))
                arm.stopped = True
            elif not arm.wanted:
                arm.stopped = True

    def _store_if_settled(self, pair: Pair) -> bool:
        blocks = pair.blocks()
        if not pair.cell.processes or not all(is_settled(blocks, *c) for c in pair.comparison.criteria):
            return False
        evidence = {"seed": self._seed, "processes": pair.cell.processes, "baseline": pair.baseline.processes}
        if are_twins(self._workspace, pair.cell.run, pair.baseline.run):
            evidence["twins"] = True
        record = Record(pair.comparison.key, "ok", blocks=blocks, evidence=evidence)
        self._workspace.store_measurement(record, [pair.cell.run, pair.baseline.run])
        # With no case in common there was only one block, which is too little for a time.
        if blocks:
            pair.cell.compared = pair.baseline.compared = True
        return True
