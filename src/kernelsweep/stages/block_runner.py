"""Times arms in blocks until each comparison is decided.

In every block each arm gets a fresh process, in a new random order.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kernelsweep.host.failure_reasons import Outcome
from kernelsweep.host.file_digests import digest_value
from kernelsweep.model.builds_and_runs import ONLY_THE_LAST_CALL, Checks, Run, group_by_process
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.runner.fork_servers import can_fork_together
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.reproduce_scripts import REQUESTED
from kernelsweep.runner.run_cells import execute_in_order, store_outcome
from kernelsweep.runner.waves import Waves, can_take_turns
from kernelsweep.stages.identical_arms import are_identical
from kernelsweep.stages.timers import make_timer
from kernelsweep.stages.timing_order import Arm, BlockLayout, Pair, Slot
from kernelsweep.stages.unfinished_blocks import UnfinishedBlocks
from kernelsweep.stats.verdict_and_stopping_rule import fewest_blocks, is_settled
from kernelsweep.store.jobs import TimingGroup
from kernelsweep.store.records import Record

# The block number of the warm-up, whose times are not kept.
WARM_UP = -1
# How many of a cell's timed calls its harness picks at random and checks. A fault in half of the calls escapes all of
# them once in 1,000 runs.
_RANDOM_CHECKS = 10
# Once a comparison could stop after any block, a wave holds at most this many.
_BLOCKS_AHEAD = 5


class _Process(NamedTuple):
    """One process to run: its cells, its place in the blocks, and which of its calls are checked."""

    slots: list[Slot]
    block: int
    position: int
    checks: Checks
    is_close: bool = False


class BlockRunner:
    """Runs the blocks of one timing group, and stores each comparison and each arm's time as soon as it is complete."""

    def __init__(self, workspace: Workspace, timing_group: TimingGroup, unfinished: UnfinishedBlocks) -> None:
        self._workspace, self._unfinished, self._is_restored = workspace, unfinished, False
        self._waves = Waves(workspace, partial(make_timer, workspace))
        self._is_forked = can_fork_together(timing_group.runs)
        self._is_in_waves = self._is_forked and all(can_take_turns([run]) for run in timing_group.runs)
        self._seed = random.SystemRandom().getrandbits(48)
        self._order, self._block = random.Random(self._seed), 0
        # Two tables, so that a cell whose key equals its baseline's is still an arm of its own.
        self._cells: dict[str, Arm] = {}
        self._baselines: dict[str, Arm] = {}
        self._pairs = [
            Pair(pair, self._arm(self._cells, pair.cell), self._arm(self._baselines, pair.baseline))
            for pair in timing_group.comparisons
        ]
        self._decided: list[Pair] = []
        criteria = {criterion for pair in timing_group.comparisons for criterion in pair.criteria}
        self._most_blocks = max((each.max_blocks for each in criteria), default=1)
        self._fewest_blocks = fewest_blocks_of(timing_group)
        for run in timing_group.alone:
            arms = [table[run.key] for table in (self._cells, self._baselines) if run.key in table]
            for arm in arms or [self._arm(self._cells, run)]:
                arm.wanted = True

    def _arm(self, table: dict[str, Arm], run: Run) -> Arm:
        if run.key not in table:
            table[run.key] = Arm(run, stopped=not self._workspace.may_run(run))
        return table[run.key]

    def warm_up(self) -> None:
        """Gives each arm one process whose times are not kept, and which shows what it reads."""
        self._store_finished()
        runs = [arm.run for arm in self._running()]
        # A check in this sweep has done all of that for a `call`, and has shown how large a wave can be.
        if (
            self._is_in_waves
            and self._waves.recall_size(runs)
            and all(map(self._workspace.reads.reuse_from_another_stage, runs))
        ):
            return
        # Arms without a time warm up first: if one fails again, its partner need not start at all.
        for wanted in (True, False):
            for _ in self._run_processes(self._warm_ups({arm for arm in self._running() if arm.wanted == wanted})):
                pass
            self._store_finished()

    def _warm_ups(self, arms: set[Arm]) -> list[_Process]:
        return [_Process([*map(Slot, each)], WARM_UP, 0, ONLY_THE_LAST_CALL) for each in self._by_process(arms)]

    def run(self, blocks_later: int, limit: float = math.inf) -> None:
        """Runs blocks until all is decided, or until `limit` more have run. `blocks_later` is for the progress."""
        self._restore()
        end = self._block + limit
        while self._block < end and self._running():
            for _ in self._run_blocks(at_most=end - self._block):
                self._workspace.count_blocks(1, self.blocks_left() + blocks_later)

    def _restore(self) -> None:
        if self._is_restored:
            return
        self._is_restored = True
        for pair in self._pairs:
            self._unfinished.restore(pair, self._seed)
            for arm, processes in zip((pair.cell, pair.baseline), pair.processes, strict=True):
                arm.processes += [process for process in processes if process not in arm.processes]
                self._block = max([self._block, *(process["block"] + 1 for process in processes)])
        self._store_finished()

    def unfinished(self) -> TimingGroup:
        wanted = {arm.run.key: arm.run for arm in self._running() if arm.wanted}
        return TimingGroup([pair.comparison for pair in self._pairs], [*wanted.values()])

    def _running(self) -> list[Arm]:
        return [arm for table in (self._baselines, self._cells) for arm in table.values() if not arm.stopped]

    def _in_pairs(self) -> set[Arm]:
        return {arm for pair in self._pairs for arm in (pair.cell, pair.baseline)}

    def _by_process(self, arms: set[Arm]) -> list[list[Arm]]:
        groups = []
        for table in (self._baselines, self._cells):
            runs = [arm.run for arm in table.values() if arm in arms]
            groups += [[table[run.key] for run in group] for group in group_by_process(runs)]
        return groups

    def _run_blocks(self, at_most: float) -> Iterator[None]:
        """Runs one block, or as many as fit into a wave and are likely to be needed. Yields after each."""
        alone = {*self._running()} - self._in_pairs()
        usable = [pair for pair in self._decided if not pair.cell.has_failed]
        lay_out = partial(BlockLayout, self._pairs, usable, self._by_process(alone), self._order)
        layouts, done = [lay_out()], self._blocks_of_every_pair()
        if self._is_in_waves:
            fitting = self._waves.size // len(layouts[0].processes)
            layouts += [lay_out() for _ in range(1, int(min(at_most, fitting, self.blocks_left())))]
        is_close = done >= self._fewest_blocks
        processes = [
            _Process(slots, self._block + later, position, self._checks(slots[0].arm, alone, done + later), is_close)
            for later, layout in enumerate(layouts)
            for position, slots in enumerate(layout.processes)
        ]
        ended = self._run_processes(processes)
        for layout in layouts:
            for _ in layout.processes:
                next(ended)
            for pair in self._pairs:
                cell, baseline = (slot.measured for slot in layout.slots[pair])
                if cell and baseline:
                    pair.add_block(cell, baseline)
            self._block += 1
            self._store_finished()
            yield
        self._unfinished.save(self._pairs, self._seed)

    def blocks_left(self) -> int:
        """How many more blocks are sure to be needed, or after the earliest possible stop, are likely to be."""
        done, in_pairs = self._blocks_of_every_pair(), self._in_pairs()
        repeats = (arm.run.options["repeats"] - len(arm.processes) for arm in self._running() if arm not in in_pairs)
        if done < self._fewest_blocks or not self._pairs:
            return max([(self._fewest_blocks - done) * bool(self._pairs), *repeats])
        return max(1, min(_BLOCKS_AHEAD, self._most_blocks - done))

    def _blocks_of_every_pair(self) -> int:
        return min((len(pair.processes[0]) for pair in self._pairs), default=0)

    def _checks(self, arm: Arm, alone: set[Arm], earlier_blocks: int) -> Checks:
        """The output checks for one process.

        The random ones are spread over the processes that a cell is sure to get. Every process has some check.
        """
        if arm in alone:
            return Checks(math.ceil(_RANDOM_CHECKS / arm.run.options["repeats"]), needs_last_check=True)
        if earlier_blocks >= self._fewest_blocks:
            return ONLY_THE_LAST_CALL
        return Checks(math.ceil(_RANDOM_CHECKS / self._fewest_blocks), needs_last_check=earlier_blocks == 0)

    def _run_processes(self, processes: list[_Process]) -> Iterator[None]:
        """Runs the processes in their order, and yields once each one's outcomes are in its slots."""
        runs = [_runs_of(process, self._is_forked) for process in processes]
        for process, own, outcomes in zip(
            processes, runs, execute_in_order(self._workspace, runs, self._waves), strict=True
        ):
            places = {run: place for place, run in enumerate(own)}
            for run, outcome in outcomes:
                self._add_outcome(process, places[run], outcome)
            yield

    def _add_outcome(self, process: _Process, place: int, outcome: Outcome) -> None:
        slot = process.slots[place]
        arms = [table[key] for table in (self._cells, self._baselines) if (key := slot.arm.run.key) in table]
        if any(arm.has_failed for arm in arms):
            return
        if (outcome := _require_same_cases(outcome, arms)).status != "ok":
            # An equal arm's success must not replace this record.
            for arm in arms:
                arm.stopped = arm.has_failed = True
            requested = {REQUESTED: {"checks": process.checks, "is_close": process.is_close}}
            outcome = replace(outcome, evidence=outcome.evidence | requested)
            store_outcome(self._workspace, slot.arm.run, outcome, self._waves.make_instrument)
        elif process.block != WARM_UP:
            in_batch = {} if slot.arm.run.params is None else {"batch_position": place}
            slot.measured = {"block": process.block, "position": process.position, **in_batch, **outcome.evidence}
            slot.arm.processes.append(slot.measured)

    def _store_finished(self) -> None:
        """Stores what is decided, so that it uses no more GPU time and survives a kill."""
        running, self._pairs = [pair for pair in self._pairs if not (pair.cell.stopped or pair.baseline.stopped)], []
        for pair in running:
            (self._decided if self._store_if_settled(pair) else self._pairs).append(pair)
        in_pairs = self._in_pairs()
        for arm in self._running():
            if arm in in_pairs:
                continue
            if arm.compared or len(arm.processes) >= arm.run.options["repeats"]:
                evidence = {"seed": self._seed, "processes": arm.processes}
                store_outcome(self._workspace, arm.run, Outcome("ok", evidence=evidence), self._waves.make_instrument)
                arm.stopped = True
            elif not arm.wanted:
                arm.stopped = True

    def _store_if_settled(self, pair: Pair) -> bool:
        (own, baselines), blocks = pair.processes, pair.blocks
        # On the host, and under the latency timer, latency is the time itself.
        secondary = {name: values for name, values in pair.secondary.items() if values != blocks.get("")}
        if not own or not all(is_settled(blocks, *c, secondary=secondary) for c in pair.comparison.criteria):
            return False
        evidence = {"seed": self._seed, "processes": own, "baseline": baselines}
        evidence |= {m.is_the_time_flag: True for m in SECONDARY if m.name in pair.secondary.keys() - secondary}
        if are_identical(self._workspace, pair.cell.run, pair.baseline.run):
            evidence["twins"] = True
        record = Record(pair.comparison.key, "ok", blocks=blocks, evidence=evidence, secondary=secondary)
        self._workspace.store_measurement(record, [pair.cell.run, pair.baseline.run])
        # With no case in common there was only one block, which is too little for a time.
        if blocks:
            pair.cell.compared = pair.baseline.compared = True
        return True


def fewest_blocks_of(group: TimingGroup) -> int:
    criteria = {criterion for pair in group.comparisons for criterion in pair.criteria}
    repeats = max((run.options["repeats"] for run in group.alone), default=0)
    return min((min(each.max_blocks, fewest_blocks(each.alpha)) for each in criteria), default=repeats)


def _runs_of(process: _Process, is_forked: bool) -> list[Run]:
    """The slots' runs, with a new key for a cell that runs again in one process. A batch program tells cells by key."""
    runs, seen = [], Counter[str]()
    for run in (slot.arm.run for slot in process.slots):
        key = digest_value([run.key, seen[run.key]]) if seen[run.key] else run.key
        seen[run.key] += 1
        own = replace(run, key=key, checks=process.checks, is_close=process.is_close)
        own.is_observed, own.preload = process.block == WARM_UP, run.preload if is_forked else None
        runs.append(own)
    return runs


def _require_same_cases(outcome: Outcome, arms: list[Arm]) -> Outcome:
    """The outcome, or a failure if its cases differ from those of the arm's earlier processes."""
    earlier = next((arm.processes[0]["samples"] for arm in arms if arm.processes), None)
    if outcome.status == "ok" and earlier and (changed := sorted(outcome.evidence["samples"].keys() ^ earlier.keys())):
        return Outcome("failed", f"not every process reports the cases {changed[:5]}")
    return outcome
