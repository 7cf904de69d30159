"""Runs forked processes in waves: they prepare side by side, then measure one at a time while the others are stopped.

None starts or ends while another measures. Each still has its own CUDA context and memory.
"""

import os
import re
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import psutil

from kernelsweep.backends.instrument import InstrumentFactory
from kernelsweep.backends.nvidia.devices import Device
from kernelsweep.backends.nvidia.gpu_state_and_throttling import free_memory
from kernelsweep.errors import UnusableOutput
from kernelsweep.host.failure_reasons import MachineFault
from kernelsweep.host.forked_process import ForkedProcess, in_order_of_ending
from kernelsweep.host.process import Finished, describe_exit
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.process_outcomes import Attempt
from kernelsweep.runner.run_program import Launch
from kernelsweep.runner.wait_for_quiet_gpu import monitor_gpu

# Much of preparing is waiting for the driver, so there can be more processes than cores.
_PROCESSES_PER_CORE, _MOST_PROCESSES = 2, 32
_FIRST_SIZE = 4
_SHARE_OF_FREE_MEMORY = 0.7
_POLL_SECONDS = 0.05
# cuBLAS and cuDNN report a handle that they could not allocate as not initialised.
_OUT_OF_MEMORY = re.compile(r"out ?of ?memory|MemoryError|MemoryAllocation|ALLOC\w*_FAILED|NOT_INITIALIZED", re.I)


class Waves:
    """Runs one wave after another, and sizes each by the cores and by the memory that the last one took."""

    def __init__(self, workspace: Workspace, make_instrument: InstrumentFactory) -> None:
        self._workspace, self.make_instrument = workspace, make_instrument
        self._largest = min(_MOST_PROCESSES, _PROCESSES_PER_CORE * len(os.sched_getaffinity(0)))
        # Small until it is known how much memory a process takes.
        self.size = min(_FIRST_SIZE, self._largest)

    def recall_size(self, runs: Iterable[Run]) -> bool:
        """Takes the size that an earlier stage of this sweep found for these programs. Returns whether there is one."""
        sizes = [self._workspace.host_cache.lookup("wave size", each) for each in {run.command for run in runs}]
        if is_known := bool(sizes) and all(sizes):
            self.size = min(int(size or 1) for size in sizes)
        return is_known

    def attempts(self, processes: Sequence[Sequence[Run]]) -> Iterator[Attempt | None]:
        """Yields each process's results, in order. None is for one that has not run, and must run by itself."""
        known: dict[int, Attempt | None] = {}
        for number in range(len(processes)):
            while number not in known:
                members = [each for each in range(number, len(processes)) if each not in known][: self.size]
                known |= self._run({each: processes[each] for each in members}) if members[1:] else {number: None}
            yield known.pop(number)

    def _run(self, members: dict[int, Sequence[Run]]) -> dict[int, Attempt | None]:
        """Runs a wave. If memory ran out, later waves are smaller, and only what was found to be wrong is returned."""
        first = next(iter(members.values()))[0]
        with ExitStack() as stack:
            try:
                launches = [stack.enter_context(self._launch(runs)) for runs in members.values()]
                with monitor_gpu(self._workspace, first) as readings, self._sizing(first, len(launches)):
                    forks = [stack.enter_context(launch.fork(takes_turns=True)) for launch in launches]
                    # The tools are asked for their versions now, while there is nothing else to do.
                    self._workspace.versions_of(first)
                    is_prepared = _take_turns(launches, forks)
                endings = [fork.finished() for fork in forks]
                attempts = [each.finish(ending, readings) for each, ending in zip(launches, endings, strict=True)]
            except (MachineFault, UnusableOutput):
                return dict.fromkeys(members)
        if any(map(_ran_out_of_memory, endings)):
            self.size = self._largest = len(members) // 2
            wrong = [any(outcome.status == "wrong" for outcome in each.outcomes.values()) for each in attempts]
            return {number: each for number, each, is_wrong in zip(members, attempts, wrong, strict=True) if is_wrong}
        # It may be the wave's fault, as where each process takes one port or lock. By itself, it has all that it needs.
        is_stuck = [
            not is_ready and _may_be_crowded_out(end) for end, is_ready in zip(endings, is_prepared, strict=True)
        ]
        if any(is_stuck):
            self.size = self._largest = 1
        for command in {runs[0].command for runs in members.values()}:
            self._workspace.host_cache.note(str(self.size), "wave size", command)
        return {
            number: None if stuck else each for number, each, stuck in zip(members, attempts, is_stuck, strict=True)
        }

    def _launch(self, runs: Sequence[Run]) -> Launch:
        return Launch(self._workspace, runs, self.make_instrument, is_in_a_wave=True)

    @contextmanager
    def _sizing(self, run: Run, count: int) -> Iterator[None]:
        """Watches the free memory of the host and the GPUs, and sizes the next wave by the most that this one took."""
        devices, has_ended = self._workspace.devices_of(run), threading.Event()
        readings = [_free_bytes(devices)]

        def poll() -> None:
            while not has_ended.wait(_POLL_SECONDS):
                readings.append(_free_bytes(devices))

        (poller := threading.Thread(target=poll, daemon=True)).start()
        try:
            yield
        finally:
            has_ended.set()
            poller.join()
        shares = [1 - min(free) / free[0] for free in zip(*readings, strict=True) if free[0]]
        fitting = int(count * _SHARE_OF_FREE_MEMORY / max(1e-3, *shares))
        self.size = max(1, min(self._largest, fitting))


def can_take_turns(runs: Sequence[Run]) -> bool:
    """Whether the runs' process can be one of a wave. Nothing is forked under ncu or the sanitizer."""
    first = runs[0]
    return bool(first.preload and first.is_a_call and first.can_be_observed)


def _take_turns(launches: Sequence[Launch], forks: Sequence[ForkedProcess]) -> list[bool]:
    """Lets the processes prepare, measure in their order, and end. Returns whether each got as far as its turn."""
    started, members = time.monotonic(), [*zip(launches, forks, strict=True)]
    for launch, fork in members:
        fork.wait(max(1, started + launch.timeout - time.monotonic()))
    is_prepared = [not fork.has_ended for fork in forks]
    for launch, fork in members:
        fork.resume()
        fork.wait(launch.timeout, launch.shows_progress)
    for fork in forks:
        fork.resume()
    for fork in in_order_of_ending(forks, max(launch.timeout for launch in launches)):
        launches[forks.index(fork)].instrument.read_ahead()
    return is_prepared


def _may_be_crowded_out(ending: Finished) -> bool:
    return ending.timed_out or ending.crash == describe_exit(1)


def _ran_out_of_memory(ending: Finished) -> bool:
    if not ending.crash or ending.timed_out:
        return False
    # Linux's own remedy is SIGKILL.
    return ending.crash == describe_exit(-signal.SIGKILL) or bool(_OUT_OF_MEMORY.search(ending.stderr))


def _free_bytes(devices: Sequence[Device]) -> list[int]:
    return [psutil.virtual_memory().available, *(free_memory(device) or 0 for device in devices)]
