"""Chooses free GPUs for a job, and locks them against kernelsweep's other jobs on this machine."""

import math
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from kernelsweep.backends.nvidia.devices import Device
from kernelsweep.backends.nvidia.gpu_state_and_throttling import read_state, reasons_to_wait
from kernelsweep.store.locks import FileLock, open_for_all_users


@contextmanager
def reserve(
    devices: Sequence[Device], count: int, on_wait: Callable[[], None] | None = None, max_temperature: float = math.inf
) -> Iterator[list[Device]]:
    """Waits for `count` of the devices and locks them, preferring those that are quiet.

    The locks allow one measuring job on a GPU at a time, among all the sweeps on this machine. A kill releases them.
    """
    if not 0 < count <= len(devices):
        yield []
        return
    has_a_choice = len(devices) > count
    while True:
        # All or none, since two jobs that each held some would wait for each other.
        with ExitStack() as held:
            taken: list[Device] = []
            for device in sorted(devices, key=partial(_disturbance, max_temperature)) if has_a_choice else devices:
                descriptor = open_for_all_users(_lock_file(device))
                held.callback(os.close, descriptor)
                taken += [device] if held.enter_context(FileLock(descriptor)).acquire(wait=False) else []
                if len(taken) == count:
                    yield sorted(taken, key=devices.index)
                    return
        if on_wait:
            on_wait()
            on_wait = None
        time.sleep(random.uniform(0.05, 0.15))


def _disturbance(max_temperature: float, device: Device) -> tuple[int, int, float]:
    """Orders GPUs from the best to measure on. Quiet ones tie, so that jobs keep to the same GPU."""
    state = read_state(device)
    excess_heat = max(0, (state.temperature_c or 0) - max_temperature)
    return state.processes or 0, len(reasons_to_wait([state], max_temperature)), excess_heat


def _lock_file(device: Device) -> Path:
    return Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir(), f"kernelsweep-{device.uuid}")
