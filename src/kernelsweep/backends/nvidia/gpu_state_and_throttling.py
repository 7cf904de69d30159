"""Reads a GPU's clocks, temperature, power and throttling from NVML, and judges whether they disturb a measurement."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.nvml import Device, query

# NVML's clock event reasons, less the power cap (0x4), which is normal under load, and those that mean idle or set.
_THROTTLED = 0xE8
# Default application clocks go as low as 37% of the highest, and idle clocks are under 25%.
_IDLE_CLOCK_FRACTION = 1 / 3

# NVML's constants for two clock types and a temperature sensor.
_SM_CLOCK, _MEMORY_CLOCK, _CORE_SENSOR = 1, 2, 0


class GpuState(NamedTuple):
    """One reading of a GPU's clocks, temperature, power, throttling and processes.

    A field is None where it is unsupported, as on a Jetson or in a container.
    """

    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    throttle_reasons: int | None = None
    processes: int | None = None
    highest_sm_clock_mhz: int | None = None


def read_state(device: Device) -> GpuState:
    milliwatts = query(device, "PowerUsage")
    # An older driver has only the older versions of a query.
    processes = query(device, "ComputeRunningProcesses", "ComputeRunningProcesses_v2", of_instance=True)
    return GpuState(
        sm_clock_mhz=query(device, "ClockInfo", arguments=(_SM_CLOCK,)),
        memory_clock_mhz=query(device, "ClockInfo", arguments=(_MEMORY_CLOCK,)),
        temperature_c=query(device, "Temperature", arguments=(_CORE_SENSOR,)),
        power_w=None if milliwatts is None else milliwatts / 1000,
        throttle_reasons=query(device, "CurrentClocksThrottleReasons", "CurrentClocksEventReasons"),
        processes=None if processes is None else len(processes),
        highest_sm_clock_mhz=_query_once(device, "MaxClockInfo", arguments=(_SM_CLOCK,)),
    )


def free_memory(device: Device) -> int | None:
    """The GPU's free memory in bytes."""
    return None if (memory := query(device, "MemoryInfo", of_instance=True)) is None else int(memory.free)


# The highest clock takes a hundred times as long to read as the others, and never changes.
_query_once = cache(query)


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
