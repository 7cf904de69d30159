"""The timing stage: times arms in blocks until each comparison is decided.

In every block each arm gets a fresh process, in a new random order.
"""

import math
import random
import time
from collections import Counter
from dataclasses import replace
from functools import partial

from kernelsweep.host.failure_reasons import Outcome
from kernelsweep.host.file_digests import digest_value
from kernelsweep.model.builds_and_runs import ONLY_THE_LAST_CALL, Checks, Run, group_by_process
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.run_cells import execute
from kernelsweep.stages.identical_arms import are_identical
from kernelsweep.stages.timers import make_timer
from kernelsweep.stages.timing_order import Arm, BlockLayout, Pair, Slot
from kernelsweep.stats.verdict_and_stopping_rule import fewest_blocks, is_settled
from kernelsweep.store.jobs import TimingGroup
from kernelsweep.store.records import Record

# The block number of the warm-up, whose times are not kept.
WARM_UP = -1
# A batch's comparisons all stay unfinished for ten blocks. Where a block takes longer than this, they are split into
# parts that run one after another.
_MAX_BLOCK_SECONDS = 60
_MIN_CELLS_PER_PART = 32
# How many of a cell's timed calls its harness picks at random and checks. A fault in half of the calls escapes all of
# them once in 1,000 runs.
_RANDOM_CHECKS = 10


def work(workspace: Workspace) -> None:
    for timing_group in workspace.job.timing_groups:
        blocks = BlockRunner(workspace, _not_yet_settled(workspace, timing_group))
        blocks.warm_up()
        started = time.monotonic()
        blocks.run(limit=1)
        left, seconds = blocks.unfinished(), time.monotonic() - started
        parts = min(math.ceil(seconds / _MAX_BLOCK_SECONDS), left.size // _MIN_CELLS_PER_PART)
        for each in [BlockRunner(workspace, part) for part in left.divided(parts)] if parts > 1 else [blocks]:
            each.run()


def _not_yet_settled(workspace: Workspace, timing_group: TimingGroup) -> TimingGroup:
    settled = workspace.settled
    left = TimingGroup(alone=[run for run in timing_group.alone if run.key not in settled])
    for pair in timing_group.comparisons:
        if pair.key not in settled and all(settled.get(arm.key, "ok") == "ok" for arm in (pair.cell, pair.baseline)):
            left.comparisons.append(pair)
    for key in {run.key for run in timing_group.runs} - {run.key for run in left.runs}:
        workspace.count_as_done(key)
    return left


class BlockRunner:
    """Runs the blocks of one timing group, and stores each comparison and each arm's time as soon as it is complete."""

    def __init__(self, workspace: Workspace, timing_group: TimingGroup) -> None:
        self._workspace = workspace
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
        self._fewest_blocks = min((min(each.max_blocks, fewest_blocks(each.alpha)) for each in criteria), default=1)
        for run in timing_group.alone:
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
            self._store_finished()
            for arms in self._by_process({arm for arm in self._running() if arm.wanted == wanted}):
                self._run_process([*map(Slot, arms)], WARM_UP, 0, ONLY_THE_LAST_CALL)
        self._store_finished()

    def run(self, limit: float = math.inf) -> None:
        while self._block < limit and self._running():
            self._run_block()
            self._block += 1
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

    def _run_block(self) -> None:
        alone = {*self._running()} - self._in_pairs()
        usable = [pair for pair in self._decided if not pair.cell.has_failed]
        layout = BlockLayout(self._pairs, usable, self._by_process(alone), self._order)
        for position, slots in enumerate(layout.processes):
            arm = slots[0].arm
            checks = _checks_of_a_repeat(arm.run) if arm in alone else self._checks_of_this_block()
            self._run_process(slots, self._block, position, checks)
        for pair in self._pairs:
            cell, baseline = (slot.measured for slot in layout.slots[pair])
            if cell and baseline:
                pair.add_block(cell, baseline)

    def _checks_of_this_block(self) -> Checks:
        """The output checks for each process of this block.

        The random ones are spread over the processes that a cell is sure to get. Every process has some check.
        """
        if self._block >= self._fewest_blocks:
            return ONLY_THE_LAST_CALL
        return Checks(math.ceil(_RANDOM_CHECKS / self._fewest_blocks), needs_last_check=self._block == 0)

    def _run_process(self, slots: list[Slot], block: int, position: int, checks: Checks) -> None:
        places = {run: place for place, run in enumerate(_with_distinct_ids(slots, checks, block == WARM_UP))}
        for run, outcome in execute(self._workspace, places, partial(make_timer, self._workspace)):
            slot = slots[places[run]]
            arms = [table[key] for table in (self._cells, self._baselines) if (key := slot.arm.run.key) in table]
            if any(arm.has_failed for arm in arms):
                continue
            if (outcome := _require_same_cases(outcome, arms)).status != "ok":
                # An equal arm's success must not replace this record.
                for arm in arms:
                    arm.stopped = arm.has_failed = True
                self._workspace.store_run(slot.arm.run, outcome)
            elif block != WARM_UP:
                in_batch = {} if run.params is None else {"batch_position": places[run]}
                slot.measured = {"block": block, "position": position, **in_batch, **outcome.evidence}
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
                self._workspace.store_run(arm.run, Outcome("ok", evidence=evidence))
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


def _checks_of_a_repeat(run: Run) -> Checks:
    return Checks(math.ceil(_RANDOM_CHECKS / run.options["repeats"]), needs_last_check=True)


def _with_distinct_ids(slots: list[Slot], checks: Checks, is_observed: bool) -> list[Run]:
    """The slots' runs, with a new key for a cell that runs again in one process. A batch program tells cells by key."""
    runs, seen = [], Counter[str]()
    for run in (slot.arm.run for slot in slots):
        key = digest_value([run.key, seen[run.key]]) if seen[run.key] else run.key
        seen[run.key] += 1
        runs.append(replace(run, key=key, checks=checks, is_observed=is_observed))
    return runs


def _require_same_cases(outcome: Outcome, arms: list[Arm]) -> Outcome:
    """The outcome, or a failure if its cases differ from those of the arm's earlier processes."""
    earlier = next((arm.processes[0]["samples"] for arm in arms if arm.processes), None)
    if outcome.status == "ok" and earlier and (changed := sorted(outcome.evidence["samples"].keys() ^ earlier.keys())):
        return Outcome("failed", f"not every process reports the cases {changed[:5]}")
    return outcome
