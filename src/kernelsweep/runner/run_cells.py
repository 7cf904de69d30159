"""Runs cells in as few processes as possible, and gets an outcome for each.

When a process with several cells fails, they run again in smaller groups until the failure is traced to one cell.
Priming runs and retries are made here too.
"""

import json
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, filterfalse, repeat

from kernelsweep.backends.instrument import Instrument, InstrumentFactory
from kernelsweep.host.failure_reasons import MachineFault, Outcome
from kernelsweep.model.builds_and_runs import Run, group_by_process
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.process_outcomes import Attempt
from kernelsweep.runner.reproduce_scripts import run_script
from kernelsweep.runner.run_program import PartialResultsCallback, launch
from kernelsweep.runner.waves import Waves, can_take_turns
from kernelsweep.store.jobs import CELLS_PER_PROCESS

# Where results are known only when the process ends, as under ncu, a kill loses all its cells. So a process gets as
# many cells as fit in this time, and a large batch starts with a small process to find out how many that is.
_TARGET_PROCESS_SECONDS = 120
_INITIAL_CELLS = 32

_WITHDRAWN_REASON = "what its batch's process did later put the result in doubt, and it has not yet run again"


def execute(
    workspace: Workspace, runs: Iterable[Run], make_instrument: InstrumentFactory
) -> Iterator[tuple[Run, Outcome]]:
    """Runs the cells and yields each one's outcome, without storing it."""
    for outcomes in _outcomes_by_process(workspace, [*runs], make_instrument):
        yield from outcomes.items()


def execute_in_order(
    workspace: Workspace, processes: Sequence[list[Run]], waves: Waves
) -> Iterator[Iterator[tuple[Run, Outcome]]]:
    """Runs each list of cells as a process, in waves if all of them can, and yields the outcomes of each in turn."""
    runs = [run for process in processes for run in process]
    is_in_waves = all(map(can_take_turns, processes)) and not _prime(workspace, runs)
    attempts = waves.attempts(processes) if is_in_waves else repeat(None)
    for process, attempt in zip(processes, attempts, strict=False):
        by_process = _outcomes_by_process(workspace, process, waves.make_instrument, first_attempt=attempt)
        yield (item for outcomes in by_process for item in outcomes.items())


def measure_and_store(workspace: Workspace, make_instrument: InstrumentFactory) -> None:
    """Runs the job's remaining cells under an instrument, and stores their records."""
    for key in workspace.settled:
        workspace.count_as_done(key)
    runs = [run for run in workspace.job.runs if run.key not in workspace.settled and workspace.may_run(run)]
    early_results = EarlyResults(workspace, make_instrument)
    groups = group_by_process(runs)
    small = [*filter(_suits_a_wave, groups)]
    for run, outcome in chain.from_iterable(execute_in_order(workspace, small, Waves(workspace, make_instrument))):
        store_outcome(workspace, run, outcome, make_instrument)
    for group in filterfalse(_suits_a_wave, groups):
        first = group[0]
        # Forbidden output may come at the very end, and after a kill an early `ok` could not be withdrawn.
        is_reported_at_once = first.stage == "check" and not ("sanitizer" in first.options or first.patterns.forbid)
        on_partial_results = early_results.update if is_reported_at_once else None
        size = CELLS_PER_PROCESS if is_reported_at_once or len(group) <= 2 * _INITIAL_CELLS else _INITIAL_CELLS
        while chunk := group[:size]:
            started = time.monotonic()
            for outcomes in _outcomes_by_process(workspace, chunk, make_instrument, on_partial_results):
                early_results.finish(outcomes)
            group = group[size:]
            if not is_reported_at_once:
                fitting = int(len(chunk) * _TARGET_PROCESS_SECONDS / (time.monotonic() - started))
                size = min(max(_INITIAL_CELLS, fitting), CELLS_PER_PROCESS)


def store_outcome(workspace: Workspace, run: Run, outcome: Outcome, make_instrument: InstrumentFactory) -> None:
    """Stores a cell's outcome, with the script that repeats it if it went wrong."""
    workspace.store_run(run, outcome, partial(run_script, workspace, run, make_instrument))


class EarlyResults:
    """Stores a batch's checks as the program reports them, so that a kill does not lose a whole process's results."""

    def __init__(self, workspace: Workspace, make_instrument: InstrumentFactory) -> None:
        self._workspace, self._make_instrument = workspace, make_instrument
        self._stored: dict[Run, tuple[str, str | None]] = {}

    def update(self, outcomes: Mapping[Run, Outcome]) -> None:
        """Stores the running process's outcomes so far, and withdraws earlier ones that are no longer among them."""
        for run in [run for run in self._stored if run not in outcomes]:
            self._workspace.store_run(run, Outcome("failed", _WITHDRAWN_REASON), is_final=False)
            del self._stored[run]
        for run, outcome in outcomes.items():
            if self._stored.get(run) != (outcome.status, outcome.reason):
                store_outcome(self._workspace, run, outcome, self._make_instrument)
                self._stored[run] = outcome.status, outcome.reason

    def finish(self, outcomes: Mapping[Run, Outcome]) -> None:
        self.update(outcomes)
        self._stored.clear()


def _suits_a_wave(group: list[Run]) -> bool:
    # A wave's results are known only at its end, and a kill would lose those of a large batch.
    return can_take_turns(group) and len(group) <= 2 * _INITIAL_CELLS


def _outcomes_by_process(
    workspace: Workspace,
    runs: list[Run],
    make_instrument: InstrumentFactory,
    on_partial_results: PartialResultsCallback | None = None,
    first_attempt: Attempt | None = None,
) -> Iterator[dict[Run, Outcome]]:
    if priming_failures := _prime(workspace, runs):
        yield priming_failures
    waiting = deque(group_by_process(run for run in runs if run not in priming_failures))
    while waiting:
        group = waiting.popleft()
        try:
            attempt, first_attempt = first_attempt, None
            attempt = attempt or launch(workspace, group, make_instrument, on_partial_results)
            attempt = _with_retries(workspace, group, make_instrument, attempt)
        except MachineFault as fault:
            yield {run: Outcome("skipped", str(fault)) for run in group}
            continue
        yield attempt.outcomes
        groups = [*([run] for run in attempt.unconfirmed), *_regroup(group, attempt)]
        waiting.extendleft(reversed([again for again in groups if again]))


def _prime(workspace: Workspace, runs: list[Run]) -> dict[Run, Outcome]:
    """Makes the priming runs that this sweep has not made yet. Returns the cells whose priming failed."""
    primes = {run.prime.key: run.prime for run in runs if run.prime}
    due = [prime for prime in primes.values() if _priming_outcome(workspace, prime) is None]
    for prime, outcome in execute(workspace, due, Instrument) if due else ():
        # Only the measured run can tell whether all of its cases are unsupported.
        status = "ok" if outcome.status == "unsupported" else outcome.status
        found = [prime.timeout, status, f"priming: {outcome.reason}", outcome.log]
        workspace.host_cache.note(json.dumps(found), "primed", prime.key)
    outcomes = {run: _priming_outcome(workspace, primes[run.prime.key]) for run in runs if run.prime}
    return {run: outcome for run, outcome in outcomes.items() if outcome and outcome.status != "ok"}


def _priming_outcome(workspace: Workspace, prime: Run) -> Outcome | None:
    if (found := workspace.host_cache.lookup("primed", prime.key)) is None:
        return None
    timeout, status, reason, log = json.loads(found)
    # A stage with more time may succeed where another ran out of it.
    return None if status == "timeout" and prime.timeout > timeout else Outcome(status, reason, log=log)


def _with_retries(
    workspace: Workspace, group: list[Run], make_instrument: InstrumentFactory, attempt: Attempt
) -> Attempt:
    for _ in range(group[0].retries if len(group) == 1 else 0):
        if attempt.outcomes[group[0]].is_retryable:
            attempt = launch(workspace, group, make_instrument)
    return attempt


def _regroup(group: list[Run], attempt: Attempt) -> list[list[Run]]:
    """The groups in which to rerun the cells that an attempt left without an outcome."""
    placed = {*attempt.outcomes, *attempt.unconfirmed}
    left = [run for run in group if run not in placed]
    if left and 0 < len(attempt.unreported) < len(group):
        # The first cell without a report is only a suspect, since a crash can lose buffered lines. It runs alone.
        suspect = attempt.unreported[0]
        return [[suspect], [run for run in left if run is not suspect]]
    if len(left) < len(group):
        return [left]
    # Nothing points at one cell. It may be the first; bisection finds any other, in whatever order they ran.
    middle = (len(left) + 1) // 2
    return [left[:1], left[1:middle], left[middle:]]
