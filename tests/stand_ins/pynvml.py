"""Stands in for NVML by replaying an H100's readings. The file that $NVML_REPLAY names says which stretch.

It may also give the GPUs other names or another driver, MIG instances, and errors, which follow nvml.h and pynvml.
"""

import csv
import json
import os
import time
from functools import partial
from pathlib import Path

with (Path(__file__).parents[1] / "data" / "nvml_readings.csv").open() as file:
    _READINGS = [{name: json.loads(value) for name, value in row.items()} for row in csv.DictReader(file)]
_STARTED = time.monotonic()


_NOT_SUPPORTED, _NOT_FOUND, _FUNCTION_NOT_FOUND = 3, 6, 13
_MESSAGES = {
    3: "Not Supported",
    4: "Insufficient Permissions",
    6: "Not Found",
    12: "NVML Shared Library Not Found",
    13: "Function Not Found",
    15: "GPU is lost",
    18: "RM has detected an NVML/RM version mismatch.",
}


class NVMLError(Exception):
    def __init__(self, value):
        super().__init__(_MESSAGES[value])
        self.value = value


class NVMLLibraryMismatchError(Exception):
    """Not an NVMLError, as in pynvml."""


def _replay():
    return json.loads(Path(os.environ["NVML_REPLAY"]).read_text())


def _reading(index, name):
    """Each process plays the stretch from its start, and then holds its last reading."""
    stretch = _replay()["stretches"][index]
    if stretch is None:
        raise NVMLError(_NOT_SUPPORTED)
    now = min(stretch[0] + time.monotonic() - _STARTED, stretch[1])
    return next(row[name] for row in reversed(_READINGS) if row["seconds"] <= now)


def _of_gpu(field, index, default=None):
    return _replay().get(field, {}).get(str(index), default)


def _handle(index):
    if error := _of_gpu("lost", index):
        raise NVMLError(error)
    return index


def _instance(index, place):
    """A MIG instance's handle is its description."""
    if not (instance := _of_gpu("instances", index)[place]):
        raise NVMLError(_NOT_FOUND)
    return instance


def _name(handle):
    if isinstance(handle, dict):
        return handle["name"]
    return _of_gpu("names", handle, _replay().get("name", "NVIDIA H100 80GB HBM3"))


def _processes(handle):
    return [None] * (handle["processes"] if isinstance(handle, dict) else _reading(handle, "processes"))


def _call(name, *arguments):
    error = _replay().get("errors", {}).get(name)
    if error == _FUNCTION_NOT_FOUND and name == "nvmlDeviceGetComputeRunningProcesses":
        raise NVMLLibraryMismatchError("Unversioned function called and the pyNVML version does not match")
    if error:
        raise NVMLError(error)
    return _ANSWERS[name](*arguments)


_ANSWERS = {
    "nvmlInit": lambda: None,
    "nvmlSystemGetDriverVersion": lambda: _replay().get("driver", "580.178.04"),
    "nvmlDeviceGetCount": lambda: len(_replay()["uuids"]),
    "nvmlDeviceGetHandleByIndex": _handle,
    "nvmlDeviceGetUUID": lambda it: it["uuid"] if isinstance(it, dict) else _replay()["uuids"][it],
    "nvmlDeviceGetName": _name,
    "nvmlDeviceGetCudaComputeCapability": lambda _: (9, 0),
    "nvmlDeviceGetClockInfo": lambda index, clock: _reading(index, {1: "sm_clock", 2: "memory_clock"}[clock]),
    "nvmlDeviceGetMaxClockInfo": lambda index, _: _reading(index, "max_sm_clock"),
    "nvmlDeviceGetTemperature": lambda index, _: _reading(index, "temperature"),
    "nvmlDeviceGetPowerUsage": lambda index: _reading(index, "power"),
    "nvmlDeviceGetCurrentClocksThrottleReasons": lambda index: _reading(index, "event_reasons"),
    "nvmlDeviceGetComputeRunningProcesses": _processes,
    "nvmlDeviceGetComputeRunningProcesses_v2": _processes,
    "nvmlDeviceGetMigMode": lambda index: [int(_of_gpu("instances", index) is not None)] * 2,
    "nvmlDeviceGetMaxMigDeviceCount": lambda index: len(_of_gpu("instances", index, ())),
    "nvmlDeviceGetMigDeviceHandleByIndex": _instance,
    "nvmlDeviceGetGpuInstanceId": lambda instance: instance["id"],
    "nvmlDeviceGetComputeInstanceId": lambda _: 0,
}
globals().update({name: partial(_call, name) for name in _ANSWERS})
