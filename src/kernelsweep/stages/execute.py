"""Gets an outcome for every cell with as few processes as it can, and blames a fault on one cell only."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from kernelsweep.stages.instrument import Instrument, InstrumentFactory
from kernelsweep.stages.launch import Attempt, launch
from kernelsweep.stages.outcome import MachineFault, Outcome
from kernelsweep.stages.workspace import Workspace
from kernelsweep.store.work import Run, sharing_a_process


def execute(
    workspace: Workspace, runs: Iterable[Run], make_instrument: InstrumentFactory
) -> Iterator[tuple[Run, Outcome]]:
    runs = [*runs]
    unprimed = _prime(workspace, runs)
    yield from unprimed.items()
    waiting = deque(sharing_a_process(run for run in runs if run not in unprimed))
    while waiting:
        group = waiting.popleft()
        try:
            attempt = _with_retries(workspace, group, make_instrument)
        except MachineFault as fault:
            yield from ((run, Outcome("skipped", str(fault))) for run in group)
            continue
        yield from attempt.outcomes.items()
        groups = [*([run] for run in attempt.doubted), *_regroup(group, attempt)]
        waiting.extendleft(reversed([again for again in groups if again]))


def measure_and_store(workspace: Workspace, make_instrument: InstrumentFactory) -> None:
    runs = [run for run in workspace.job.runs if workspace.may_run(run)]
    for run, outcome in execute(workspace, runs, make_instrument):
        workspace.store_run(run, outcome)


def _prime(workspace: Workspace, runs: list[Run]) -> dict[Run, Outcome]:
    """Makes the priming runs that this sweep has not made yet. Returns the cells whose priming went wrong."""
    primes = {run.prime.key: run.prime for run in runs if run.prime}
    due = [prime for key, prime in primes.items() if workspace.findings.recall("primed", key) is None]
    problems = {}
    for prime, outcome in execute(workspace, due, Instrument) if due else ():
        if outcome.status == "ok":
            workspace.findings.note("", "primed", prime.key)
        else:
            problems[prime.key] = replace(outcome, reason=f"priming: {outcome.reason}")
    return {run: problems[run.prime.key] for run in runs if run.prime and run.prime.key in problems}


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
