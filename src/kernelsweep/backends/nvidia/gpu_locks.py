"""Chooses free GPUs for a job, and locks them against kernelsweep's other jobs on this machine."""

import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kernelsweep.backends.nvidia.devices import Device
from kernelsweep.backends.nvidia.gpu_state_and_throttling import read_state
from kernelsweep.store.locks import try_lock


@contextmanager
def reserve(devices: Sequence[Device], count: int, on_wait: Callable[[], None] | None = None) -> Iterator[list[Device]]:
    """Waits for `count` of the devices and locks them, preferring those that nobody else computes on.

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
            for device in sorted(devices, key=lambda each: (has_a_choice and read_state(each).processes) or 0):
                descriptor = _open_lock(device)
                held.callback(os.close, descriptor)
                taken += [device] if try_lock(descriptor) else []
                if len(taken) == count:
                    yield sorted(taken, key=devices.index)
                    return
        if on_wait:
            on_wait()
            on_wait = None
        time.sleep(random.uniform(0.05, 0.15))


def _open_lock(device: Device) -> int:
    path = Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir(), f"kernelsweep-{device.uuid}")
    try:
        # In a sticky folder, O_CREAT is refused on another user's file.
        return os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT)
        os.fchmod(descriptor, 0o444)
        return descriptor
