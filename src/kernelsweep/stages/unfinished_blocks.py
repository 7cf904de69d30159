"""Saves the blocks of comparisons that are not yet decided, so that the next sweep goes on after an interruption.

The sequential test stays valid, since which blocks are kept never depends on their times. They are used only on the
same GPU and host, with the same files and tools, and only until a comparison's result has been stored.
"""

import time
from collections.abc import Callable, Iterable
from functools import cached_property

from kernelsweep.grouping import grouped
from kernelsweep.invalidation.compare_tool_and_driver_versions import any_differs
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.stop_on_signal import EndedJobs, RecentRecords, add_signal_listener
from kernelsweep.stages.timing_order import Pair, Process
from kernelsweep.store import layout
from kernelsweep.store.jobs import Comparison
from kernelsweep.store.journal import Journal
from kernelsweep.store.records import RawFile, Record

# Saving may take at most about this share of a job's time. It is put off for a few blocks where it would take more.
_SHARE_OF_THE_TIME = 0.03
_NEGLIGIBLE_SECONDS = 0.02


class UnfinishedBlocks:
    """The blocks that earlier jobs have left, and the journal in which this job saves its own."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.root / layout.UNFINISHED_BLOCKS
        wanted = {each.key for group in workspace.job.timing_groups for each in group.comparisons}
        files = [*self._folder.glob("*.journal")] if wanted else []
        records = (record for path in files for record in RawFile(path).records() if record.key in wanted)
        self._earlier = grouped(sorted(records, key=lambda record: record.created_ns), lambda record: record.key)
        self._saved: dict[Pair, int] = {}
        self._next_saving = 0.0

    def restore(self, pair: Pair, seed: int) -> None:
        """Adds the pair's valid blocks from earlier jobs."""
        blocks: list[tuple[Process, Process]] = []
        if records := self._earlier.get(pair.comparison.key):
            is_valid = self._validity(pair.comparison)
            for record in filter(is_valid, records):
                # A job that started afresh replaces the blocks before it.
                if (first := record.evidence["first"]) <= len(blocks):
                    own = {} if record.evidence["seed"] == seed else {"seed": record.evidence["seed"]}
                    blocks[first:] = [(own | cell, own | baseline) for cell, baseline in record.evidence["blocks"]]
        for cell, baseline in blocks:
            pair.add_block(cell, baseline)
        self._saved[pair] = len(blocks)

    def save(self, pairs: Iterable[Pair], seed: int) -> None:
        if time.monotonic() < self._next_saving:
            return
        started = time.thread_time()
        for pair in pairs:
            first, self._saved[pair] = self._saved.get(pair, 0), len(pair.processes[0])
            blocks = [*zip(*(side[first:] for side in pair.processes), strict=True)]
            record = Record(pair.comparison.key, "ok", evidence={"first": first, "seed": seed, "blocks": blocks})
            if blocks and self._workspace.complete(record, [pair.cell.run, pair.baseline.run]):
                self._journal.append(record)
        spent = time.thread_time() - started - _NEGLIGIBLE_SECONDS
        self._next_saving = time.monotonic() + spent / _SHARE_OF_THE_TIME

    def _validity(self, comparison: Comparison) -> Callable[[Record], bool]:
        now, changes = Record(comparison.key, "ok"), self._workspace.reads.changes
        is_usable = self._workspace.complete(now, [comparison.cell, comparison.baseline])

        def is_valid(record: Record) -> bool:
            is_new = comparison.resumes_after_ns is not None and record.created_ns > comparison.resumes_after_ns
            is_here = all(record.origin.get(name) == now.origin.get(name) for name in ("host", "gpu_uuid"))
            has_changed = changes.in_project(tuple(record.reads)) or changes.in_tools(tuple(record.reads))
            return is_usable and is_new and is_here and not (has_changed or any_differs(record.tools, now.tools))

        return is_valid

    @cached_property
    def _journal(self) -> Journal:
        root, job = self._workspace.root, self._workspace.job
        journal = Journal(self._folder / f"{job.batch.partition('/')[2]}.jsonl")
        # A scheduler's signal may have cut the last block's programs short.
        add_signal_listener(RecentRecords(root, job, journal, EndedJobs(root, None)).at_signal)
        return journal
