"""Monitors the GPU during a measurement: waits until it is quiet, and polls its state while the process runs."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psutil

from kernelsweep.backends.nvidia.devices import Device
from kernelsweep.backends.nvidia.gpu_state_and_throttling import GpuState, conditions, read_state, reasons_to_wait
from kernelsweep.host.forked_process import count_forked, wait_for_exits
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.store import layout

# A short program has a CUDA context for little more than 0.1 s.
_POLL_SECONDS = 0.05


@contextmanager
def monitor_gpu(workspace: Workspace, run: Run) -> Iterator[dict[str, Any]]:
    """Waits for a quiet GPU, then polls it until the `with` block ends.

    Yields a dict of evidence, which is filled in at the end.
    """
    wait_for_exits()
    evidence: dict[str, Any] = {}
    devices = workspace.devices_of(run)
    if not devices or run.stage == "check":
        yield evidence
        return
    before, during_and_after, has_ended = _wait_until_quiet(workspace, devices), list[GpuState](), threading.Event()

    def poll() -> None:
        while not has_ended.wait(_POLL_SECONDS):
            during_and_after.extend(map(_state_without_our_processes, devices))

    poller = threading.Thread(target=poll, daemon=True)
    poller.start()
    try:
        yield evidence
    finally:
        has_ended.set()
        poller.join()
    during_and_after.extend(map(_state_without_our_processes if count_forked(0) else read_state, devices))
    # Without any reading, the GPU must not be recorded as undisturbed.
    if any(state != GpuState() for state in during_and_after):
        evidence["conditions"] = conditions(before, during_and_after, workspace.job.quiet.max_temperature)


def _wait_until_quiet(workspace: Workspace, devices: Sequence[Device]) -> list[GpuState]:
    quiet, deadline = workspace.job.quiet, time.monotonic() + workspace.job.quiet.max_wait
    # If another user of the GPU stays, the sweep waits once, not before every process.
    gave_up = workspace.root / layout.JOBS / f"gave-up-on-{devices[0].uuid}"
    announced = False
    while reasons := reasons_to_wait(states := [*map(read_state, devices)], quiet.max_temperature):
        if gave_up.exists() or time.monotonic() >= deadline:
            gave_up.touch()
            return states
        if not announced:
            print(f"waiting up to {quiet.max_wait:g} s: the GPU is {' and '.join(reasons)}", flush=True)
            announced = True
        time.sleep(_POLL_SECONDS)
    gave_up.unlink(missing_ok=True)
    return states


def _state_without_our_processes(device: Device) -> GpuState:
    """The GPU's state, with only other programs counted in `processes`.

    NVML's process ids may be those outside a container, so ours are subtracted by count and not by id.
    """
    state = read_state(device)
    if state.processes is None or state.processes <= 1:
        return state._replace(processes=state.processes and 0)
    ours = count_forked(at_least=state.processes) or len(psutil.Process().children(recursive=True))
    # Read before and after counting ours, since one of ours may start or end in between.
    return state._replace(processes=max(0, min(state.processes, read_state(device).processes or 0) - ours))
