"""NVIDIA GPUs through NVML: which are visible, their state around a measurement, and exclusive use of them.

pynvml is imported late, since host jobs never need it.
"""

import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.model.builds_and_runs import GpuModel
from kernelsweep.store.locks import try_lock

# NVML's clock event reasons, less the power cap (0x4), which is normal under load, and those that mean idle or set.
_THROTTLED = 0xE8
# Default application clocks go as low as 37% of the highest, and idle clocks are under 25%.
_IDLE_CLOCK_FRACTION = 1 / 3

# NVML's constants for two clock types and a temperature sensor.
_SM_CLOCK, _MEMORY_CLOCK, _CORE_SENSOR = 1, 2, 0


class Device(NamedTuple):
    """One physical GPU, as NVML describes it."""

    uuid: str
    name: str
    arch: str
    driver: str
    # NVML numbers the devices differently from CUDA.
    nvml_index: int = 0


class GpuState(NamedTuple):
    """One reading of a GPU's clocks, temperature, power, throttling and processes.

    A field is None where it is unsupported, as under MIG or in a container.
    """

    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    throttle_reasons: int | None = None
    processes: int | None = None
    highest_sm_clock_mhz: int | None = None


@cache
def visible_devices() -> list[Device]:
    import pynvml

    try:
        return filter_visible_devices(_all_devices(), os.environ.get("CUDA_VISIBLE_DEVICES"))
    except pynvml.NVMLError:
        return []


@cache
def devices_for(gpu: GpuModel) -> list[Device]:
    """The visible devices that match the GPU model and have the same name as the first of them.

    `H100` also matches the slower PCIe card, and their times must not mix.
    """
    matching = [device for device in visible_devices() if gpu.matches(device.name)]
    return [device for device in matching if device.name == matching[0].name]


def why_no_device() -> tuple[str, str]:
    """Why no GPU is visible: the cause and the remedy."""
    import pynvml

    try:
        count = len(_all_devices())
    except pynvml.NVMLError as error:
        remedy = "Install the NVIDIA driver, or give the container its GPUs (docker run --gpus all)"
        if "mismatch" in str(error):
            remedy = "The driver was updated while it was loaded. Restart the machine"
        return f"NVIDIA's driver does not answer: {error}", f"{remedy}. nvidia-smi must list a GPU"
    if count:
        selection = os.environ.get("CUDA_VISIBLE_DEVICES")
        return f"CUDA_VISIBLE_DEVICES='{selection}' hides every GPU", "Unset it, or give it an index or a GPU's UUID"
    return "the driver has no GPU", "On a cluster, run this in a job that has one: srun --gpus 1 kernelsweep doctor"


def _all_devices() -> list[Device]:
    import pynvml

    pynvml.nvmlInit()
    driver, devices = pynvml.nvmlSystemGetDriverVersion(), []
    for index in range(pynvml.nvmlDeviceGetCount()):
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
        uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
        devices.append(Device(uuid, name, f"sm_{major}{minor}", driver, index))
    return devices


def filter_visible_devices(devices: Sequence[Device], selection: str | None) -> list[Device]:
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


def read_state(device: Device) -> GpuState:
    milliwatts, processes = _query(device, "PowerUsage"), _query(device, "ComputeRunningProcesses")
    return GpuState(
        sm_clock_mhz=_query(device, "ClockInfo", _SM_CLOCK),
        memory_clock_mhz=_query(device, "ClockInfo", _MEMORY_CLOCK),
        temperature_c=_query(device, "Temperature", _CORE_SENSOR),
        power_w=None if milliwatts is None else milliwatts / 1000,
        # The older name of the query, which every driver has.
        throttle_reasons=_query(device, "CurrentClocksThrottleReasons"),
        processes=None if processes is None else len(processes),
        highest_sm_clock_mhz=_query_once(device, "MaxClockInfo", _SM_CLOCK),
    )


def _query(device: Device, reading: str, *arguments: int) -> Any:
    import pynvml

    try:
        return getattr(pynvml, f"nvmlDeviceGet{reading}")(
            pynvml.nvmlDeviceGetHandleByIndex(device.nvml_index), *arguments
        )
    except pynvml.NVMLError:
        return None


# The highest clock takes a hundred times as long to read as the others, and never changes.
_query_once = cache(_query)


def reasons_to_wait(states: Sequence[GpuState], max_temperature: float) -> list[str]:
    """Why the GPUs are not ready for a measurement, from readings taken while no program of ours runs."""
    signs = {
        "hot": any((state.temperature_c or 0) > max_temperature for state in states),
        "throttled": any((state.throttle_reasons or 0) & _THROTTLED for state in states),
        "shared with other processes": any(state.processes for state in states),
    }
    return [reason for reason, applies in signs.items() if applies]


def conditions(before: Sequence[GpuState], later: Sequence[GpuState], max_temperature: float) -> dict[str, Any]:
    """Summarises the GPU readings around one process, and lists what may have disturbed its time.

    `before` has a state for each GPU. In `later`, `processes` counts other people's only.
    """
    start, peak = _peak(before), _peak([*before, *later])
    # Heat that the kernel itself makes is part of its speed, so only heat from before counts.
    causes = reasons_to_wait([peak._replace(temperature_c=start.temperature_c)], max_temperature)
    if peak.sm_clock_mhz and peak.sm_clock_mhz < _IDLE_CLOCK_FRACTION * (peak.highest_sm_clock_mhz or 0):
        causes.append("at idle clocks")
    return {
        "start_sm_clock_mhz": start.sm_clock_mhz,
        "start_temperature_c": start.temperature_c,
        **{name: getattr(peak, name) for name in GpuState._fields if name not in ("processes", "highest_sm_clock_mhz")},
        "other_processes": peak.processes,
        "disturbances": causes,
    }


def _peak(states: Sequence[GpuState]) -> GpuState:
    known = ([value for value in readings if value is not None] for readings in zip(*states, strict=True))
    peaks = {
        name: (reduce(or_, values) if name == "throttle_reasons" else max(values)) if values else None
        for name, values in zip(GpuState._fields, known, strict=True)
    }
    return GpuState(**peaks)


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
