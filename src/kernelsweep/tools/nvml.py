"""The GPUs that this process may use."""

import fcntl
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Device(NamedTuple):
    uuid: str
    name: str
    arch: str
    driver: str


@cache
def visible_devices() -> list[Device]:
    import pynvml

    try:
        pynvml.nvmlInit()
        driver = pynvml.nvmlSystemGetDriverVersion()
        devices = []
        for index in range(pynvml.nvmlDeviceGetCount()):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
            uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
            devices.append(Device(uuid, name, f"sm_{major}{minor}", driver))
    except pynvml.NVMLError:
        return []
    return within_selection(devices, os.environ.get("CUDA_VISIBLE_DEVICES"))


def within_selection(devices: Sequence[Device], selection: str | None) -> list[Device]:
    """Applies CUDA_VISIBLE_DEVICES, with indices in PCI order. As in CUDA, a bad entry ends the list."""
    if selection is None:
        return list(devices)
    chosen = []
    for entry in map(str.strip, selection.split(",")):
        if entry.isdecimal():
            matches = list(devices[int(entry) : int(entry) + 1])
        else:
            matches = [device for device in devices if entry and device.uuid.startswith(entry)]
        if len(matches) != 1:
            break
        chosen += matches
    return chosen


@contextmanager
def reserve(device: Device) -> Iterator[None]:
    """Waits until no other sweep on this machine measures on the device. A kill releases the lock."""
    path = Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir(), f"kernelsweep-{device.uuid}")
    try:
        # In a sticky folder, O_CREAT is refused on another user's file.
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT)
        os.fchmod(descriptor, 0o444)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
