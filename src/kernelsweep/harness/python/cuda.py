"""Calls into the CUDA driver and kernelsweep's tracer, for what no array library offers."""

import ctypes
import os
from collections.abc import Callable
from functools import cache

# CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE
_MOST_PERSISTING_BYTES = 108


def reset_persisting_l2() -> None:
    """Resets the L2 lines that a kernel has marked as persisting, which would outlast any flush."""
    if _lines_can_persist():
        _call("cuCtxResetPersistingL2Cache")


@cache
def tracer_switch() -> Callable[[bool], object] | None:
    """The function that pauses kernelsweep's tracer, or None if that is not in this process."""
    return _tracer_function("kernelsweep_pause_tracer")


def finish_trace() -> None:
    """Makes the tracer write its last records, for a process that will end without running exit handlers."""
    if finish := _tracer_function("kernelsweep_finish_trace"):
        finish()


def _tracer_function(name: str) -> Callable[..., object] | None:
    try:
        library = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"], os.RTLD_NOLOAD)
    except (KeyError, OSError):
        return None
    return getattr(library, name, None)


@cache
def _lines_can_persist() -> bool:
    device, size = ctypes.c_int(), ctypes.c_int()
    _call("cuCtxGetDevice", ctypes.byref(device))
    _call("cuDeviceGetAttribute", ctypes.byref(size), _MOST_PERSISTING_BYTES, device)
    return size.value > 0


def _call(name: str, *arguments: object) -> None:
    if code := getattr(_driver(), name)(*arguments):
        raise RuntimeError(f"CUDA: {name} failed with error {code}")


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
