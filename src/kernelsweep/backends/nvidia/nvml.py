"""Asks NVML which GPUs and MIG instances the driver has, and for their readings.

pynvml is imported late, since host jobs never need it. It raises more than NVMLError where it does not match the
driver's library, so every exception is caught.
"""

from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

# NVML's error codes.
_NO_PERMISSION, _DRIVER_NOT_LOADED, _LIBRARY_NOT_FOUND, _FUNCTION_NOT_FOUND, _VERSION_MISMATCH = 4, 9, 12, 13, 18

_INSTALL_DRIVER = (
    "Install the NVIDIA driver, or give the container its GPUs (docker run --gpus all). nvidia-smi must list a GPU"
)
_REMEDIES = {
    _VERSION_MISMATCH: "The driver was updated while it was loaded. Restart the machine",
    _FUNCTION_NOT_FOUND: "Update the driver, and see that no older libnvidia-ml.so is on LD_LIBRARY_PATH",
}


class Device(NamedTuple):
    """One GPU or MIG instance, as NVML describes it."""

    uuid: str
    name: str
    arch: str
    driver: str
    # NVML numbers the devices differently from CUDA.
    nvml_index: int = 0
    # For a MIG instance: its place in the GPU, and its older name, MIG-GPU-UUID/GI/CI.
    mig_index: int | None = None
    mig_path: str = ""


class Problem(NamedTuple):
    """Why a GPU, or all of them, cannot be used."""

    cause: str
    remedy: str


class Gpu(NamedTuple):
    """One physical GPU. Its devices are itself or its MIG instances, or none if it has a problem."""

    uuid: str
    name: str
    devices: list[Device]
    problem: Problem | None = None


class Inventory(NamedTuple):
    """The driver's GPUs in the order of the PCI bus, or why it does not answer."""

    gpus: list[Gpu]
    problem: Problem | None = None
    has_driver: bool = True


@cache
def inventory() -> Inventory:
    try:
        import pynvml

        pynvml.nvmlInit()
        driver, count = _text(pynvml.nvmlSystemGetDriverVersion()), pynvml.nvmlDeviceGetCount()
    except Exception as error:
        code = getattr(error, "value", 0)
        problem = Problem(f"NVIDIA's driver does not answer: {_describe(error)}", _REMEDIES.get(code, _INSTALL_DRIVER))
        return Inventory([], problem, has_driver=code not in (_DRIVER_NOT_LOADED, _LIBRARY_NOT_FOUND))
    gpus = []
    for index in range(count):
        try:
            gpus.append(_gpu(index, driver))
        except Exception as error:
            # CUDA does not count the GPUs that a scheduler or container withholds.
            if (code := getattr(error, "value", 0)) != _NO_PERMISSION:
                remedy = _REMEDIES.get(code, "Restart the machine, or ask its administrator to reset the GPU")
                gpus.append(Gpu("", "", [], Problem(f"GPU {index} does not answer: {_describe(error)}", remedy)))
    return Inventory(gpus)


def query(device: Device, *readings: str, arguments: tuple[int, ...] = (), of_instance: bool = False) -> Any:
    """The first of these readings that NVML has, or None. MIG instances share all but memory and processes."""
    for reading in readings:
        with suppress(Exception):
            handle = _get("HandleByIndex", device.nvml_index)
            if of_instance and device.mig_index is not None:
                handle = _get("MigDeviceHandleByIndex", handle, device.mig_index)
            return _get(reading, handle, *arguments)
    return None


def _gpu(index: int, driver: str) -> Gpu:
    handle = _get("HandleByIndex", index)
    major, minor = _get("CudaComputeCapability", handle)
    whole = Device(_text(_get("UUID", handle)), _text(_get("Name", handle)), f"sm_{major}{minor}", driver, index)
    current_mode, _ = query(whole, "MigMode") or (0, 0)
    if not current_mode:
        return Gpu(whole.uuid, whole.name, [whole])
    places = range(query(whole, "MaxMigDeviceCount") or 0)
    instances = [instance for place in places if (instance := _mig_instance(whole._replace(mig_index=place)))]
    remedy = "Create one with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off"
    problem = None if instances else Problem(f"GPU {index} is in MIG mode, and has no instance for this user", remedy)
    return Gpu(whole.uuid, whole.name, instances, problem)


def _mig_instance(place: Device) -> Device | None:
    """The instance at a place of a GPU, if there is one. Its name has its size, so that sizes never mix."""
    readings = ("UUID", "Name", "GpuInstanceId", "ComputeInstanceId")
    uuid, name, gpu_instance, compute_instance = (query(place, each, of_instance=True) for each in readings)
    if uuid is None or name is None:
        return None
    path = f"MIG-{place.uuid}/{gpu_instance}/{compute_instance}"
    return place._replace(uuid=_text(uuid), name=_text(name), mig_path=path)


def _get(reading: str, *arguments: object) -> Any:
    import pynvml

    return getattr(pynvml, f"nvmlDeviceGet{reading}")(*arguments)


def _text(value: str | bytes) -> str:
    # The package `pynvml`, which has the same module, returns bytes.
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _describe(error: Exception) -> str:
    # pynvml asks the library for some messages, and that may fail too.
    with suppress(Exception):
        return str(error).rstrip(".")
    return type(error).__name__
