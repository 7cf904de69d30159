"""Stands in for NVML by replaying an H100's readings. The file that $NVML_REPLAY names says which stretch.

It may also give the GPUs another name or driver.
"""

import csv
import json
import os
import time
from pathlib import Path

with (Path(__file__).parents[1] / "data" / "nvml_readings.csv").open() as file:
    _READINGS = [{name: json.loads(value) for name, value in row.items()} for row in csv.DictReader(file)]
_STARTED = time.monotonic()


class NVMLError(Exception):
    pass


def _replay():
    return json.loads(Path(os.environ["NVML_REPLAY"]).read_text())


def _reading(index, name):
    """Each process plays the stretch from its start, and then holds its last reading."""
    stretch = _replay()["stretches"][index]
    if stretch is None:
        raise NVMLError("not supported")
    now = min(stretch[0] + time.monotonic() - _STARTED, stretch[1])
    return next(row[name] for row in reversed(_READINGS) if row["seconds"] <= now)


_ANSWERS = {
    "nvmlInit": lambda: None,
    "nvmlSystemGetDriverVersion": lambda: _replay().get("driver", "580.178.04"),
    "nvmlDeviceGetCount": lambda: len(_replay()["uuids"]),
    "nvmlDeviceGetHandleByIndex": lambda index: index,
    "nvmlDeviceGetUUID": lambda index: _replay()["uuids"][index],
    "nvmlDeviceGetName": lambda _: _replay().get("name", "NVIDIA H100 80GB HBM3"),
    "nvmlDeviceGetCudaComputeCapability": lambda _: (9, 0),
    "nvmlDeviceGetClockInfo": lambda index, clock: _reading(index, {1: "sm_clock", 2: "memory_clock"}[clock]),
    "nvmlDeviceGetMaxClockInfo": lambda index, _: _reading(index, "max_sm_clock"),
    "nvmlDeviceGetTemperature": lambda index, _: _reading(index, "temperature"),
    "nvmlDeviceGetPowerUsage": lambda index: _reading(index, "power"),
    "nvmlDeviceGetCurrentClocksThrottleReasons": lambda index: _reading(index, "event_reasons"),
    "nvmlDeviceGetComputeRunningProcesses": lambda index: [None] * _reading(index, "processes"),
}
globals().update(_ANSWERS)
