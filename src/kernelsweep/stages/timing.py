"""The timing stage: runs the blocks of each of the job's timing groups, and divides a batch whose blocks are slow."""

import math
import time
from collections import deque

from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.stages.block_runner import BlockRunner, fewest_blocks_of
from kernelsweep.stages.unfinished_blocks import UnfinishedBlocks
from kernelsweep.store.jobs import TimingGroup

# A batch's comparisons all stay unfinished for ten blocks. Where a block takes longer than this, they are split into
# parts that run one after another.
_MAX_BLOCK_SECONDS = 60
_MIN_CELLS_PER_PART = 32


def work(workspace: Workspace) -> None:
    workspace.fork_servers.wait_for_imports()
    unfinished = UnfinishedBlocks(workspace)
    groups = deque(_not_yet_settled(workspace, group) for group in workspace.job.timing_groups)
    blocks_later = sum(map(fewest_blocks_of, groups))
    workspace.count_blocks(0, blocks_later)
    while groups:
        blocks_later -= fewest_blocks_of(groups[0])
        blocks = BlockRunner(workspace, groups.popleft(), unfinished)
        blocks.warm_up()
        parts = _in_parts(workspace, blocks, unfinished, blocks_later)
        for number, part in enumerate(parts, 1):
            part.run(blocks_later + sum(later.blocks_left() for later in parts[number:]))


def _in_parts(
    workspace: Workspace, blocks: BlockRunner, unfinished: UnfinishedBlocks, blocks_later: int
) -> list[BlockRunner]:
    """Times a large batch's first block, and divides the batch if that was slow."""
    if blocks.unfinished().size < 2 * _MIN_CELLS_PER_PART:
        return [blocks]
    started = time.monotonic()
    blocks.run(blocks_later, limit=1)
    left, seconds = blocks.unfinished(), time.monotonic() - started
    parts = min(math.ceil(seconds / _MAX_BLOCK_SECONDS), left.size // _MIN_CELLS_PER_PART)
    return [BlockRunner(workspace, part, unfinished) for part in left.divided(parts)] if parts > 1 else [blocks]


def _not_yet_settled(workspace: Workspace, timing_group: TimingGroup) -> TimingGroup:
    settled = workspace.settled
    left = TimingGroup(alone=[run for run in timing_group.alone if run.key not in settled])
    for pair in timing_group.comparisons:
        if pair.key not in settled and all(settled.get(arm.key, "ok") == "ok" for arm in (pair.cell, pair.baseline)):
            left.comparisons.append(pair)
    for key in {run.key for run in timing_group.runs} - {run.key for run in left.runs}:
        workspace.count_as_done(key)
    return left
