"""Gets an outcome for every cell with as few processes as it can, and blames a fault on one cell only."""

from collections import deque
from collections.abc import Iterable, Iterator

from kernelsweep.stages.instrument import InstrumentFactory
from kernelsweep.stages.launch import Attempt, launch
from kernelsweep.stages.outcome import MachineFault, Outcome
from kernelsweep.stages.workspace import Workspace
from kernelsweep.store.work import Run, sharing_a_process


def execute(
    workspace: Workspace, runs: Iterable[Run], make_instrument: InstrumentFactory
) -> Iterator[tuple[Run, Outcome]]:
    waiting = deque(sharing_a_process(runs))
    while waiting:
        group = waiting.popleft()
        try:
            attempt = _with_retries(workspace, group, make_instrument)
        except MachineFault as fault:
            skipped = [run for others in (group, *waiting) for run in others]
            yield from ((run, Outcome("skipped", str(fault))) for run in skipped)
            return
        yield from attempt.outcomes.items()
        groups = [*([run] for run in attempt.doubted), *_regroup(group, attempt)]
        waiting.extendleft(reversed([again for again in groups if again]))


def measure_and_store(workspace: Workspace, make_instrument: InstrumentFactory) -> None:
    runs = [run for run in workspace.job.runs if workspace.may_run(run)]
    for run, outcome in execute(workspace, runs, make_instrument):
        workspace.store_run(run, outcome)


def _with_retries(workspace: Workspace, group: list[Run], make_instrument: InstrumentFactory) -> Attempt:
    attempt = launch(workspace, group, make_instrument)
    for _ in range(group[0].retries if len(group) == 1 else 0):
        if attempt.outcomes[group[0]].may_pass_again:
            attempt = launch(workspace, group, make_instrument)
    return attempt


def _regroup(group: list[Run], attempt: Attempt) -> list[list[Run]]:
    placed = {*attempt.outcomes, *attempt.doubted}
    left = [run for run in group if run not in placed]
    if left and 0 < len(attempt.unreported) < len(group):
        # The first silent cell is only a suspect, since a crash can lose buffered lines. It runs alone.
        suspect = attempt.unreported[0]
        return [[suspect], [run for run in left if run is not suspect]]
    if len(left) < len(group):
        return [left]
    # Nothing points at one cell. It may be the first; halving finds any other, in whatever order they ran.
    middle = (len(left) + 1) // 2
    return [left[:1], left[1:middle], left[middle:]]
