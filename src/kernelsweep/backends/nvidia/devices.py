"""Lists the NVIDIA GPUs that are visible, through NVML, or says why there are none.

pynvml is imported late, since host jobs never need it.
"""

import os
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from kernelsweep.model.builds_and_runs import GpuModel


class Device(NamedTuple):
    """One physical GPU, as NVML describes it."""

    uuid: str
    name: str
    arch: str
    driver: str
    # NVML numbers the devices differently from CUDA.
    nvml_index: int = 0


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
